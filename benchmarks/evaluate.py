"""`uqdet evaluate` against pycocotools and hotcoco, each as a new process on the same generated COCO files."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

WIDTH, HEIGHT, OBJECTS, DETECTIONS = 640, 480, 7, 100
_AP = """
truth = COCO("labels.json")
evaluation = COCOeval(truth, truth.loadRes("results.json"), "bbox")
evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
"""
_COMMAND = ["evaluate", "--labels", "labels.json", "--predictions", "results.json", "--out", "evaluation"]
PROGRAMS = {
    "pycocotools": "from pycocotools.coco import COCO; from pycocotools.cocoeval import COCOeval" + _AP,
    "hotcoco": "from hotcoco import COCO, COCOeval" + _AP.replace("loadRes", "load_res"),
    "report": "from uqdet.cli.main import main; main()",
    "numbers": "import uqdet; uqdet.evaluate('labels.json', 'results.json', intervals=False)",
    "accuracy": "import uqdet; uqdet.evaluate('labels.json', 'results.json', intervals=False, analyses=['accuracy'])",
}
"""Of uqdet: the command; every analysis without intervals or report; and only the accuracy, likewise."""


def write_case(folder: Path, images: int, classes: int) -> None:
    """Like COCO's validation set: about seven objects an image, of classes with a long tail, each found a few times."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, classes + 1)

    def boxes(count: int) -> np.ndarray:
        sides = np.exp(rng.uniform(np.log(10), np.log(300), (count, 2)))
        return np.hstack([rng.random((count, 2)) * ([WIDTH, HEIGHT] - sides), sides])

    objects, results = [], []
    for image in range(1, images + 1):
        truth = boxes(count := 1 + rng.poisson(OBJECTS - 1))
        labels = 1 + rng.choice(classes, count + DETECTIONS, p=shares / shares.sum())
        for box, label in zip(truth.round(2).tolist(), labels.tolist(), strict=False):
            objects.append(
                {"image_id": image, "category_id": label, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            )
        source, noise = rng.integers(count, size=DETECTIONS), rng.uniform(0.02, 0.3, DETECTIONS)
        is_near = rng.random(DETECTIONS) < 0.25
        near = np.abs(truth[source] + rng.normal(size=(DETECTIONS, 4)) * noise[:, None] * np.tile(truth[source, 2:], 2))
        found = np.where(is_near[:, None], near, boxes(DETECTIONS)).round(2) + np.array([0, 0, 1, 1])
        scores = np.where(is_near, rng.beta(0.3 / noise, 3), rng.beta(1, 14, DETECTIONS)).round(4)
        own = np.where(is_near, labels[source], labels[count:])
        for box, label, score in zip(found.round(2).tolist(), own.tolist(), scores.tolist(), strict=True):
            results.append({"image_id": image, "category_id": label, "bbox": box, "score": score})
    content = {
        "info": {},
        "images": [
            {"id": n, "file_name": f"{n:012}.jpg", "width": WIDTH, "height": HEIGHT} for n in range(1, images + 1)
        ],
        "categories": [{"id": n, "name": f"class {n}"} for n in range(1, classes + 1)],
        "annotations": [each | {"id": number} for number, each in enumerate(objects, start=1)],
    }
    (folder / "labels.json").write_text(json.dumps(content))
    (folder / "results.json").write_text(json.dumps(results))


def seconds(program: str, folder: Path) -> float:
    # An installed package has its bytecode, so a checkout keeps its own too.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command, start = [sys.executable, "-c", PROGRAMS[program], *_COMMAND], time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5_000)
    parser.add_argument("--classes", type=int, default=80)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_case(Path(folder), options.images, options.classes)
        rounds = [{name: seconds(name, Path(folder)) for name in options.only} for _ in range(options.repeats)]
    print(f"{options.images:,} images, {options.classes} classes; medians of {options.repeats} runs, taken by turns")
    for name in options.only:
        times = [each[name] for each in rounds]
        print(f"{name}: {median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")
    for slow, fast in (("pycocotools", "report"), ("accuracy", "hotcoco")):
        if slow in options.only and fast in options.only:
            print(f"{slow} over {fast}: {median(each[slow] / each[fast] for each in rounds):.2f}")


if __name__ == "__main__":
    main()
