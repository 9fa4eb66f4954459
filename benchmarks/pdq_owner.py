"""Run the authors' PDQ on COCO files, and print its values and its CPU time as JSON. `pdq.py` starts this.

    python benchmarks/pdq_owner.py CHECKOUT LABELS RESULTS

It imports nothing of uqdet, so that it runs with the old NumPy and SciPy that their code was written for.
"""

import contextlib
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path


def main(checkout: str, labels: str, results: str) -> None:
    sys.path.insert(0, checkout)  # before this folder, which has a pdq.py too
    import read_files
    from pdq import PDQ

    with contextlib.redirect_stdout(sys.stderr), tempfile.TemporaryDirectory() as folder:
        converted = str(Path(folder) / "results.json")
        read_files.convert_coco_det_to_rvc_det(results, labels, converted)
        truth, classes = read_files.read_COCO_gt(labels, ret_classes=True, bbox_gt=True)
        detections = read_files.read_pbox_json(converted, classes)
    totals, seconds = Counter(), 0.0
    for frame in zip(truth, detections, strict=True):
        start = time.process_time()
        scored = PDQ()._get_image_evals(frame)  # what each worker of PDQ.score calls
        seconds += time.process_time() - start
        totals.update({key: float(value) for key, value in scored.items() if not key.startswith("img_")})
    parts = {"quality": "overall", "spatial": "spatial", "label": "label", "foreground": "fg", "background": "bg"}
    values = {"pdq": totals["overall"] / (totals["TP"] + totals["FP"] + totals["FN"])}
    values |= {f"pdq_{ours}": totals[theirs] / max(totals["TP"], 1) for ours, theirs in parts.items()}
    values |= {f"pdq_{count.lower()}": totals[count] for count in ("TP", "FP", "FN")}
    print(json.dumps({"seconds": seconds, "values": values}))


if __name__ == "__main__":
    main(*sys.argv[1:])
