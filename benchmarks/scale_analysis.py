"""Time and memory of the analyses on one simulated variant with every kind of variance.

Run `python benchmarks/scale_analysis.py`. Each stage runs in a process of its own, from files, as in the pipeline.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from uqdet.analysis.analyses import ANALYSES

STAGES = [name for name, analysis in ANALYSES.items() if not analysis.needs_study]
CLASSES = ("car", "person", "truck", "bus", "bike", "rider", "motor", "train")
VARIANTS = {"combined": {"dropout": "subnets", "rate": "dropout.p", "head": "laplace"}}


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_gb: float


def measure(frames: int, shifted: int, detections: int = 100) -> dict[str, Cost]:
    """The cost of each stage, and of "all", at 1,000 resamples. `val` has as many frames as `test`, up to 3,000."""
    sizes = {"test": frames, "shifted": shifted, "val": min(frames, 3000)}
    with tempfile.TemporaryDirectory() as folder:
        _child(folder, "--write", json.dumps([sizes, detections]))
        costs = {stage: _child(folder, "--stage", stage) for stage in STAGES}
    costs["all"] = Cost(
        sum(cost.cpu_seconds for cost in costs.values()),
        sum(cost.wall_seconds for cost in costs.values()),
        max(cost.peak_gb for cost in costs.values()),
    )
    return costs


def bootstrap_speed(frames: int = 3000) -> dict[str, Cost]:
    """A study of the thesis's size: as many val and test frames, and a third as many shifted ones."""
    return measure(frames, frames // 3)


def growth(small: int = 3200, large: int = 32_000) -> dict[int, dict[str, Cost]]:
    """At two numbers of test frames, each with a tenth as many shifted ones."""
    return {frames: measure(frames, frames // 10) for frames in (small, large)}


def report(scale: float = 1.0) -> None:
    """Print both benchmarks, at this share of their full size."""
    frames, small, large = (round(scale * size) for size in (3000, 3200, 32_000))
    speed = bootstrap_speed(frames)
    _print(f"1,000 resamples of {frames:,} frames with 100 detections each (target: under 60 s)", speed)
    costs = growth(small, large)
    for size, each in costs.items():
        _print(f"{size:,} frames (target: under 4 GB)", each)
    before, after = costs[small]["all"], costs[large]["all"]
    time_growth, memory_growth = after.cpu_seconds / before.cpu_seconds, after.peak_gb / before.peak_gb
    print(f"Ten times the frames: {time_growth:.1f}x the time, {memory_growth:.1f}x the memory (target: at most 12x)")


def _print(title: str, costs: dict[str, Cost]) -> None:
    print(f"{title}\n  {'stage':12} {'CPU s':>7} {'wall s':>7} {'peak GB':>8}")
    for stage, cost in costs.items():
        print(f"  {stage:12} {cost.cpu_seconds:7.1f} {cost.wall_seconds:7.1f} {cost.peak_gb:8.2f}", flush=True)


def _child(folder: str, *arguments: str) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, str(Path(__file__).resolve()), *arguments], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak_bytes / 1e9)


def _write(sizes: dict[str, int], detections: int) -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from tests.analysis.simulate import simulate
    from uqdet.study.stages.models import PipelineModel
    from uqdet.study.stages.paths import split_file
    from uqdet.tables.detections_file import save_detections
    from uqdet.tables.labels import save_labels

    for split, frames in sizes.items():
        # This difficulty gives about 20 objects per 100 detections; BDD100K by day has 14 a frame.
        options = {"difficulty": 2.0 if split == "shifted" else 1.8, "dropout": "subnets", "head": "laplace"}
        labels, found = simulate(frames, detections, split=split, classes=CLASSES, name="combined", **options)
        save_labels(labels, split_file(split))
        save_detections(found, PipelineModel("combined").predictions_file(split))


def _run_stage(stage: str) -> None:
    from uqdet.core.params import Params

    values = {name: {} for name in (*STAGES, "statistics", "names", "studies")} | {"variants": VARIANTS}
    from uqdet.study.stages.entry import run_stage

    run_stage(stage, Params(values))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="share of the full size")
    parser.add_argument("--write", help=argparse.SUPPRESS)
    parser.add_argument("--stage", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        _write(*json.loads(options.write))
    elif options.stage:
        _run_stage(options.stage)
    else:
        report(options.scale)
