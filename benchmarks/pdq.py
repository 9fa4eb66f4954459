"""PDQ against the authors' code (github.com/david2611/pdq_evaluation): the values, and the ratio of CPU times.

    python benchmarks/pdq.py CHECKOUT LABELS RESULTS --python OLD_ENVIRONMENT/bin/python

LABELS and RESULTS are COCO files. The standard deviations come from `calibrate` and `apply` on them. The authors' code
needs NumPy below 1.24, SciPy, Matplotlib, tqdm and pycocotools, so `--python` names an interpreter that has them.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from uqdet.analysis.literature import split_pdq
from uqdet.analysis.params import Statistics
from uqdet.api.evaluate.inputs import load_runs

REPEATS = 5


def write_inputs(options: argparse.Namespace, folder: Path) -> tuple[Path, Path]:
    """One pair of files, with each program's fields."""
    calibration, applied = folder / "calibration.json", folder / "applied.json"
    for command in (
        ["calibrate", "--labels", options.labels, "--predictions", options.results, "--out", calibration],
        ["apply", calibration, options.results, "--out", applied],
    ):
        subprocess.run([Path(sys.executable).with_name("uqdet"), *command], check=True, stdout=subprocess.DEVNULL)
    labels = json.loads(options.labels.read_text())
    labels["images"] = labels["images"][: options.frames]
    kept = {image["id"] for image in labels["images"]}
    # Their reader skips an object without a segmentation, even where it goes on to use the box.
    stand_in = {"segmentation": [[0, 0, 2, 0, 2, 2]]}
    labels["annotations"] = [each | stand_in for each in labels["annotations"] if each["image_id"] in kept]
    results = []
    for each in json.loads(applied.read_text()):
        if each["image_id"] in kept and each["score"] >= options.score:
            left, top, right, bottom = std = each["calibrated_bbox_std"]
            corners = [[[left**2, 0], [0, top**2]], [[right**2, 0], [0, bottom**2]]]
            plain = {key: each[key] for key in ("image_id", "category_id", "bbox", "score")}
            results.append(plain if options.plain else plain | {"bbox_std": std, "covars": corners})
    (folder / "labels.json").write_text(json.dumps(labels))
    (folder / "results.json").write_text(json.dumps(results))
    return folder / "labels.json", folder / "results.json"


def ours(labels: Path, results: Path) -> tuple[dict[str, float], float]:
    """The values, and the median CPU seconds. Each repeat starts from freshly read files."""
    times = []
    for _ in range(REPEATS):
        (run,), _ = load_runs(labels, {"test": [results]}, Statistics(resamples=0), fits=False)
        with threadpool_limits(1):
            start = time.process_time()
            scores = split_pdq(run.splits["test"], 0)
            times.append(time.process_time() - start)
    return {name: estimate.value for name, estimate in scores.items()}, statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("checkout", "labels", "results"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--python", default=sys.executable, help="runs the authors' code")
    parser.add_argument("--frames", type=int, help="only the first so many")
    parser.add_argument("--score", type=float, default=0.0, help="only the detections from this score up")
    parser.add_argument("--plain", action="store_true", help="boxes without standard deviations")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = write_inputs(options, Path(folder))
        values, seconds = ours(*files)
        command = [options.python, Path(__file__).with_name("pdq_owner.py"), options.checkout, *files]
        theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    print("| | uqdet | the authors' code |\n|---|---|---|")
    for name, value in values.items():
        print(f"| `{name}` | {value:.6g} | {theirs['values'][name]:.6g} |")
    print(
        f"| CPU seconds | {seconds:.3g} | {theirs['seconds']:.3g} |\n\n{theirs['seconds'] / seconds:.0f} times as fast"
    )


if __name__ == "__main__":
    main()
