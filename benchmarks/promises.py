"""What `uqdet calibrate` promises with no option but the target, against what new frames reach.

    python benchmarks/promises.py LABELS RESULTS [promises] [shift] [f1] [models]

promises   on video, calibrate on a random half of the sequences and measure on the other half. On independent frames,
           draw half as many with replacement and measure on all, which adds no noise of its own
shift      calibrate on the frames with the larger objects, and measure on the others
f1         the thresholds of --best-f1 from a random half, against the best F1 of the other half
models     the learned models and the conformal boxes against their plain rivals, on independent frames. It is slow

The detections are matched once. Thresholds depend on no learned model, so only `models` fits any.
"""

import argparse
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import uqdet
from uqdet.calibration.applying import with_columns
from uqdet.calibration.conformal import fit_conformal, sequences_of
from uqdet.calibration.features import DetectionArrays
from uqdet.calibration.fitted import FittedCalibration
from uqdet.calibration.parts import Conformal, Goal, Threshold
from uqdet.calibration.thresholds import (
    Outcomes,
    best_f1_threshold,
    fit_thresholds,
    miss_rate_threshold,
    precision_threshold,
)
from uqdet.core.boxes import SIDES, area
from uqdet.metrics.box_errors import BoxErrors
from uqdet.metrics.box_scores import nll
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.params import Statistics

TARGETS: dict[Goal, list[float]] = {"precision": [0.8, 0.9, 0.95, 0.99], "miss_rate": [0.3, 0.2, 0.1]}
LEVEL = 0.9
Halves = Iterable[tuple[np.ndarray, np.ndarray]]
"""The frames to calibrate on, and those to measure on."""


def random_halves(split: MatchedDetections, count: int) -> Halves:
    rng, units = np.random.default_rng(0), split.unit.max() + 1
    for trial in range(count):
        first = (rng.permutation(units) % 2 == trial % 2)[split.unit]
        yield np.flatnonzero(first), np.flatnonzero(~first)


def draws(split: MatchedDetections, count: int) -> Halves:
    rng, frames = np.random.default_rng(0), len(split.images)
    return ((rng.integers(frames, size=frames // 2), np.arange(frames)) for _ in range(count))


def shifted_halves(split: MatchedDetections, count: int) -> Halves:
    """By the size of a frame's objects, give or take a factor of e in area."""
    rng, frames = np.random.default_rng(0), len(split.images)
    size = pd.Series(area(split.object_boxes)).groupby(split.object_frame).median().reindex(range(frames), fill_value=1)
    for _ in range(count):
        order = np.argsort(rng.normal(size=frames) - np.log(size.to_numpy()))
        yield order[: frames // 2], order[frames // 2 :]


def on_frames(split: MatchedDetections, everything: Outcomes, frames: np.ndarray) -> Outcomes:
    """A frame that is named twice counts as two frames."""
    times = np.bincount(frames, minlength=len(split.images))
    first_copy = times.cumsum() - times

    def copies(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.arange(len(frame)).repeat(times[frame])
        return rows, first_copy[frame[rows]] + np.arange(len(rows)) - (times[frame].cumsum() - times[frame])[rows]

    (rows, frame), (objects, object_frame) = copies(everything.frame), copies(everything.object_frame)
    unit = split.sequences.units(split.images[np.sort(frames)])
    return replace(everything.take(rows, objects), frame=frame, object_frame=object_frame, unit=unit)


def outcome(new: Outcomes, goal: Goal, target: float, score: float | None) -> dict[str, float]:
    if score is None:
        return {"granted": 0}
    precision, recall = (np.nan if each is None else each for each in new.precision_and_recall(score))
    is_broken = precision < target if goal == "precision" else 1 - recall > target
    return {"granted": 1, "broken": float(is_broken), "precision": precision, "recall": recall}


def trial(fit: Outcomes, new: Outcomes, commonest: str) -> Iterator[dict[str, object]]:
    """A row for each promise that was asked for, and for the best target that the strictest one's refusal names."""
    measured: dict[tuple[str, ...], Outcomes] = {}

    def row(group: Threshold, goal: Goal, name: str, target: float, score: float | None) -> dict[str, object]:
        if (key := tuple(group.classes)) not in measured:
            measured[key] = new.of_classes(key)
        classes = commonest if key == (commonest,) else "others"
        return {"promise": f"{goal} {name}", "classes": classes, **outcome(measured[key], goal, target, score)}

    for goal, targets in TARGETS.items():
        for target in targets:
            groups = [group for group in fit_thresholds(fit, goal, target).groups if group.recall]
            yield from (row(group, goal, str(target), target, group.score) for group in groups)
        threshold = precision_threshold if goal == "precision" else miss_rate_threshold
        for group in groups:
            if group.score is None and group.best:
                yield row(group, goal, "best", group.best, threshold(fit.of_classes(group.classes), group.best)[0])


def promises(title: str, split: MatchedDetections, halves: Halves) -> None:
    everything, commonest = Outcomes.of(split), split.objects["label"].mode()[0]
    trials = ([on_frames(split, everything, frames) for frames in both] for both in halves)
    table = pd.DataFrame([row for fit, new in trials for row in trial(fit, new, commonest)])
    print(f"\n{title}. Broken, precision and recall are means over the granted promises.")
    print(table.groupby(["promise", "classes"]).mean().round(3).to_string())
    is_best = table["promise"].str.endswith("best")
    for name, rows in {"the targets above": table[~is_best], "the best that a refusal names": table[is_best]}.items():
        print(f"{name}: {rows['broken'].sum():.0f} of {rows['granted'].sum()} broke, {rows['broken'].mean():.1%}")


def boxes_on_video(split: MatchedDetections, halves: Halves) -> None:
    """With fewer than 20 sequences for the quantile, `calibrate` fits no unit for the boxes."""
    errors, covered = BoxErrors.of(split), []
    matches = replace(DetectionArrays.of(split.detections, 0), frame=split.frame).take(errors.rows)
    residual = errors.residual
    for frames, _ in halves:
        fit = np.isin(matches.frame, frames)
        conformal = fit_conformal(matches.take(fit), residual[fit], LEVEL, sequences_of(split, matches.frame[fit]))
        if conformal.quantile is not None:
            covered.append((np.abs(residual) <= conformal.quantile * conformal.units(matches))[~fit].all(axis=1).mean())
    low, high = np.quantile(covered, [0.05, 0.95])
    print(f"boxes at {LEVEL}: granted {len(covered)} times, cover {np.mean(covered):.3f} [{low:.3f}, {high:.3f}]")


def f1_at(outcomes: Outcomes, score: float | None) -> float:
    accepted = outcomes.correct[outcomes.score >= (np.inf if score is None else score)]
    return 2 * accepted.sum() / (len(accepted) + len(outcomes.found_at))


def best_f1(split: MatchedDetections, halves: Halves) -> None:
    everything, means = Outcomes.of(split), []
    for both in halves:
        fit, new = (on_frames(split, everything, frames) for frames in both)
        chosen, by_class = fit_thresholds(fit, "best_f1", None).by_class, []
        for name in split.classes:
            if (own := new.of_classes([name])).correct.any():
                by_class.append([f1_at(own, score) for score in (chosen.get(name), best_f1_threshold(own))])
        means.append(np.mean(by_class, axis=0))
    reached, best = np.transpose(means)
    gap = best - reached
    print(f"\nF1 on the other half, mean over classes: {reached.mean():.3f}, and at its own best {best.mean():.3f}")
    print(
        f"  gap {gap.mean():.4f}, at most {gap.max():.4f}, and within 0.02 in {(gap <= 0.02).mean():.0%} of the splits"
    )


def calibrated(fit: MatchedDetections) -> FittedCalibration:
    return uqdet.calibrate(fit.labels, fit.detections).fitted


def cross_validate(split: MatchedDetections, repeats: int) -> None:
    totals = []
    for seed in range(repeats):
        fold, sides, scores = np.random.default_rng(seed).permutation(len(split.images)) % 5, [], []
        for number in range(5):
            fitted, new = (
                calibrated(split.select(split.images[fold != number])),
                split.select(split.images[fold == number]),
            )
            plain = fitted.model_copy(update={"score_map": "platt", "match_model": None, "box_model": None})
            errors, rows = BoxErrors.of(new), new.judged(0)
            tables = [with_columns(each, new.detections).rows for each in (plain, fitted)]
            stds = [table[[f"calibrated_std_{side}" for side in SIDES]].to_numpy()[errors.rows] for table in tables]
            sides.append(np.column_stack([nll(errors.residual, std, "laplace").mean(axis=1) for std in stds]))
            chance = np.column_stack([table["calibrated_score"].to_numpy()[rows] for table in tables])
            scores.append(-np.log(np.where(new.match.correct[rows, None], chance, 1 - chance)))
        totals.append([*np.vstack(sides).mean(axis=0), *np.vstack(scores).mean(axis=0)])
    size, model, platt, learned = np.transpose(totals)
    gain = size - model
    print(f"box NLL per side: size baseline {size.mean():.3f}, calibrate {model.mean():.3f}")
    print(f"  gain {gain.mean():.3f}, from {gain.min():.3f} to {gain.max():.3f} over {repeats} repeats")
    print(f"log loss of a match: Platt {platt.mean():.3f}, calibrate {learned.mean():.3f}")


def by_size(fit: MatchedDetections) -> Conformal:
    errors = BoxErrors.of(fit)
    matches = replace(DetectionArrays.of(fit.detections, 0), std=None).take(errors.rows)
    return fit_conformal(matches, errors.residual, LEVEL)


def boxes_on_frames(title: str, split: MatchedDetections, halves: Halves) -> None:
    rows = []
    for both in halves:
        fit, new = (split.select(split.images[frames]) for frames in both)
        fitted, errors = calibrated(fit), BoxErrors.of(new)
        matches = fitted.prepared(DetectionArrays.of(new.detections, fitted.min_std), errors.rows)
        # Half of the frames give the rival as large a quantile set, and so the same coverage.
        for name, conformal in {"calibrate": fitted.conformal, "by size": by_size(fit.select(fit.images[::2]))}.items():
            gap = 2 * conformal.quantile * conformal.units(matches)
            inside = pd.Series((2 * np.abs(errors.residual) <= gap).all(axis=1))
            rows.append([name, inside.groupby(errors.frame).mean().mean(), gap.mean(), (gap / errors.lengths).mean()])
    table = pd.DataFrame(rows, columns=["boxes", "coverage", "gap, px", "gap / box"]).groupby("boxes")
    middle = table["coverage"].quantile([0.05, 0.95]).unstack()
    print(f"\nBoxes at {LEVEL}, {title}\n{table.mean().join(middle).round(3).to_string()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels")
    parser.add_argument("results")
    parser.add_argument("parts", nargs="*", default=["promises", "f1"])
    parser.add_argument("--splits", type=int, default=200)
    arguments = parser.parse_args()
    logging.getLogger("uqdet").setLevel(logging.ERROR)
    labels, count = uqdet.read_labels(arguments.labels), arguments.splits
    split = MatchedDetections("all", uqdet.read_predictions(arguments.results, labels), labels, Statistics())
    print(split.sequences.describe(split.images) or f"{len(split.images):,} frames are independent.")
    if "promises" in arguments.parts and split.sequences.independent:
        promises(f"{count} draws of frames, measured on all", split, draws(split, count))
    elif "promises" in arguments.parts:
        promises(f"{count} halves of the sequences, measured on the other", split, random_halves(split, count))
        boxes_on_video(split, random_halves(split, count))
    if "shift" in arguments.parts:
        promises("After a shift", split, shifted_halves(split, count // 4))
    if "f1" in arguments.parts:
        best_f1(split, random_halves(split, count))
    if "models" in arguments.parts:
        cross_validate(split, repeats=5)
        boxes_on_frames("on the other half", split, random_halves(split, count))
        boxes_on_frames("after a shift", split, shifted_halves(split, count // 4))


if __name__ == "__main__":
    main()
