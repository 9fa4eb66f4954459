"""The one-frame call and `uqdet apply`, against `apply` in a checkout of release 0.2.0 (commit 384122a).

Each release fits its own calibration on the given COCO files, with a precision of 0.8. The two take turns, each in a
new process with one thread. The earlier release has no loaded calibrator, so its time for a frame includes opening the
calibration file. For `apply`, the results are repeated under new image ids.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path
from statistics import median

_FIT = "import sys, uqdet; uqdet.calibrate(*sys.argv[1:3], precision=0.8, out=sys.argv[3])"
_COMMAND = "from uqdet.cli.main import main; main()"
_FRAMES = """
import json, logging, sys, time
import numpy as np
import uqdet

logging.disable()
calibration, results, most = sys.argv[1:]
frames = {}
for result in json.load(open(results)):
    frames.setdefault(result["image_id"], []).append(result)
frames = list(frames.values())[: int(most)]
if hasattr(uqdet, "Calibrator"):
    arrays = [[np.array([each[key] for each in frame]) for key in ("bbox", "score", "category_id")] for frame in frames]
    frames = 20 * [(np.hstack([box[:, :2], box[:, :2] + box[:, 2:]]), *rest) for box, *rest in arrays]
    work = uqdet.Calibrator.load(calibration)
else:
    frames, work = [(calibration, frame) for frame in frames], uqdet.apply
work(*frames[0])
start = time.perf_counter()
for frame in frames:
    work(*frame)
print((time.perf_counter() - start) / len(frames))
"""


def run(checkout: Path, code: str, *words: object) -> tuple[str, float, float]:
    """What the code prints, its seconds, and its peak memory in GB."""
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    environment = os.environ | threads | {"PYTHONPATH": str(checkout / "src")}
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile("w+") as said:
        command, start = [sys.executable, "-c", code, *map(str, words)], time.perf_counter()
        process = subprocess.Popen(command, cwd=empty, env=environment, stdout=said, stderr=said)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        said.seek(0)
        if status:
            sys.exit(f"{checkout} failed: {said.read()}")
        return said.read(), seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def write_repeated(results: Path, detections: int, out: Path) -> None:
    given = json.loads(results.read_text())
    step = 1 + max(result["image_id"] for result in given)
    copies = (each | {"image_id": each["image_id"] + turn * step} for turn in count() for each in given)
    with out.open("w") as file:
        file.writelines(("," if row else "[") + json.dumps(each) for row, each in enumerate(islice(copies, detections)))
        file.write("]")


def show(title: str, unit: str, before: list[float], now: list[float]) -> None:
    ratios = sorted(old / new for old, new in zip(before, now, strict=True))
    print(
        f"{title}: {median(before):.3g} {unit} before, {median(now):.3g} {unit} now, "
        f"{median(before) / median(now):.1f}x ({ratios[0]:.1f} to {ratios[-1]:.1f} in {len(ratios)} repeats)",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, meaning in {"before": "the checkout", "labels": "COCO labels", "results": "COCO results"}.items():
        parser.add_argument(name, type=lambda text: Path(text).resolve(), help=meaning)
    parser.add_argument("--frames", type=int, default=200, help="how many frames the call's mean is over; 0 skips it")
    parser.add_argument("--detections", type=int, default=2_000_000, help="how many `apply` gets; 0 skips it")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, turns = Path(name), range(given.repeats)
        releases = {folder / "before.json": given.before, folder / "now.json": Path(__file__).resolve().parents[1]}
        for calibration, checkout in releases.items():
            run(checkout, _FIT, given.labels, given.results, calibration)
            fitted = json.loads(calibration.read_text())
            parts = {key: fitted[key] for key in ("match_model", "box_model")} | {"unit": fitted["conformal"]["model"]}
            print(f"learned {calibration.stem}: {', '.join(key for key, model in parts.items() if model) or 'nothing'}")

        def in_turns(
            code: str, before: list[object], after: list[object]
        ) -> list[tuple[tuple[str, float, float], ...]]:
            runs = [[run(checkout, code, *before, file, *after) for file, checkout in releases.items()] for _ in turns]
            return list(zip(*runs, strict=True))

        if given.frames:
            runs = in_turns(_FRAMES, [], [given.results, given.frames])
            show("one frame", "ms", *([1000 * float(said) for said, _, _ in each] for each in runs))
        if given.detections:
            write_repeated(given.results, given.detections, folder / "many.json")
            runs = in_turns(_COMMAND, ["apply"], [folder / "many.json", "--out", "applied.json"])
            show(f"apply on {given.detections:,} detections", "s", *([run[1] for run in each] for each in runs))
            show("its peak memory", "GB", *([run[2] for run in each] for each in runs))


if __name__ == "__main__":
    main()
