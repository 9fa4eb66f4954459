"""Time and memory at BDD100K's real size. Run it in the repository, after `dvc repro` on the demo."""

import argparse

import scale_analysis
import scale_data
import scale_pipeline

PARTS = {
    "prepare": scale_data.report,
    "analyses": scale_analysis.report,
    "inference": scale_pipeline.report_inference_memory,
    "idle": scale_pipeline.report_idle_repro,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    for part in parser.parse_args().only:
        PARTS[part]()
