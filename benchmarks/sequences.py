"""Are the intervals right on video, and as narrow as before on photos?

    python benchmarks/sequences.py DATA

DATA holds the folders kitti-tracking, mot17, voc07 and coco200. Without it, only the simulation runs.
The promises' figures on the same data are in benchmarks/promises.py.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from math import comb, hypot
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.analysis.matching.average_precision import split_map
from uqdet.api.evaluate.run import evaluate
from uqdet.io.read import read
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.params import Statistics
from uqdet.stats.resampling import resamples_of
from uqdet.stats.sequences import find_sequences

VIDEOS = {"kitti-tracking": ("labels.zip", "rrc.zip"), "mot17": ("labels.zip", "yolox_x.zip")}
PHOTOS = {"voc07": ("labels.json", "yolov3.zip"), "coco200": ("labels.json", "faster_rcnn.json")}
LEAST_AGREEING, MOST_CHANGE = 0.85, 0.15


def halves_of(count: int, most: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The first half's videos: in every way if there are no more than `most`, or else at random."""
    if comb(count, count // 2) <= most:
        return map(np.array, combinations(range(count), count // 2))
    return (rng.permutation(count)[: count // 2] for _ in range(most))


def on_video(name: str, labels: Path, results: Path, splits: int) -> list[dict[str, object]]:
    """How often two halves of the videos agree in mAP, within the root of the sum of their squared half-widths."""
    reading = read(labels, results)
    known, found = reading.labels["test"], reading.detections
    unstated = replace(known, frames=known.frames.drop(columns="sequence"))
    by_names = MatchedDetections("test", found, unstated, Statistics())
    print(f"{name}, without the labels' own sequences: {by_names.sequences.describe(by_names.images)}")
    rows = []
    for rule in ("auto", "none"):
        whole = MatchedDetections("test", found, known, Statistics(sequences=rule, resamples=300))
        video = find_sequences(known.frames).numbers(whole.images)
        agree, widths = [], []
        for first in halves_of(video.max() + 1, splits, np.random.default_rng(0)):
            is_first = np.isin(video, first)
            one, other = (split_map(whole.select(whole.images[half])).measured(0.95) for half in (is_first, ~is_first))
            own = [(each.high - each.low) / 2 for each in (one, other)]
            agree.append(abs(one.value - other.value) <= hypot(*own))  # a half without an interval does not agree
            widths += own
        total = split_map(whole).measured(0.95)
        rows.append(
            {
                "data": name,
                "sequences": rule,
                "mAP": str(total),
                "splits": len(agree),
                "median half-width of a half": np.nanmedian(widths),
                "halves agree": np.mean(agree),
            }
        )
    return rows


def on_photos(name: str, labels: Path, results: Path) -> dict[str, object]:
    """Every interval of the accuracy and the calibration, by default and with `--sequences none`."""
    auto, none = (
        evaluate(labels, results, analyses=["accuracy", "calibration"], sequences=rule) for rule in ("auto", "none")
    )
    own, plain = (
        pd.concat(each.tables).set_index(["metric", "group", "split"]).eval("high - low") for each in (auto, none)
    )
    change = (own / plain - 1).abs()
    return {"data": name, "found": auto.sequences, "intervals": change.count(), "largest change": change.max()}


def simulated(videos: int, spread: float, runs: int) -> dict[str, object]:
    """A mean over 600 frames, whose true value is 0. Names alone hint at the videos, and their lengths are lognormal.

    Neighbours correlate at 0.8, and each video has an offset of its own with a standard deviation of `spread`.
    """
    rng, held = np.random.default_rng(videos), {"auto": [], "none": []}
    for run in range(runs):
        lengths = rng.lognormal(0, 0.7, videos)
        video = np.sort(np.append(np.arange(videos), rng.choice(videos, 600 - videos, p=lengths / lengths.sum())))
        values = rng.normal(size=600)
        for frame in np.flatnonzero(np.diff(video) == 0) + 1:
            values[frame] = 0.8 * values[frame - 1] + 0.6 * values[frame]
        values += rng.normal(0, spread, videos)[video]
        frames = pd.DataFrame({"image": [f"clip{own}_{number}" for number, own in enumerate(video)]})
        for rule, hits in held.items():
            unit = find_sequences(frames, rule, lambda values=values: values[:, None]).units(frames["image"])
            low, high, _ = resamples_of(unit, run, 100, 0).mean(np.arange(600), values, "").interval(0.95)
            hits.append(low <= 0 <= high)
    return {"videos": videos, "spread": spread} | {f"covered, {rule}": np.mean(hits) for rule, hits in held.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--splits", type=int, default=100)
    parser.add_argument("--runs", type=int, default=400)
    arguments = parser.parse_args()
    # One video says nothing about others, so there the truth is that video's own mean.
    cases = [(1, 0.0), (3, 0.5), (7, 0.5), (20, 0.5)]
    print(pd.DataFrame([simulated(*case, arguments.runs) for case in cases]).round(3).to_string(index=False))
    if arguments.data is None:
        return
    videos = pd.DataFrame(
        row
        for name, files in VIDEOS.items()
        for row in on_video(name, *(arguments.data / name / file for file in files), arguments.splits)
    )
    print(videos.round(3).to_string(index=False))
    photos = pd.DataFrame(
        on_photos(name, *(arguments.data / name / file for file in files)) for name, files in PHOTOS.items()
    )
    print(photos.round(3).to_string(index=False))
    if videos.query("sequences == 'auto'")["halves agree"].min() < LEAST_AGREEING:
        sys.exit(f"The halves agree in under {LEAST_AGREEING:.0%} of the splits.")
    if not photos["largest change"].le(MOST_CHANGE).all():
        sys.exit(f"An interval on photos changes by over {MOST_CHANGE:.0%}.")


if __name__ == "__main__":
    main()
