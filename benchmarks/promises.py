"""What `uqdet calibrate` promises, against what new frames reach.

    python benchmarks/promises.py LABELS RESULTS [boxes] [promises] [drawn]

boxes      five-fold cross-validation by frame of the scores and the standard deviations, against the plain rivals
promises   calibrate on a random half of the frames and measure on the other; then with a shift, and as on video
drawn      take the frames as the whole population, draw half as many with replacement, and measure the thresholds on
           the population, which has no sampling noise of its own
"""

import argparse
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import uqdet
from uqdet.analysis.params import Statistics
from uqdet.calibration.applying import with_columns
from uqdet.calibration.conformal import fit_conformal
from uqdet.calibration.features import DetectionArrays
from uqdet.calibration.fitted import FittedCalibration
from uqdet.calibration.parts import Conformal
from uqdet.calibration.thresholds import fit_threshold
from uqdet.core.boxes import CORNERS, SIDES, area
from uqdet.metrics.box_errors import BoxErrors
from uqdet.metrics.box_scores import nll
from uqdet.metrics.matched import MatchedDetections

TARGETS = [("precision", 0.9), ("precision", 0.8), ("miss_rate", 0.3), ("miss_rate", 0.2), ("miss_rate", 0.1)]
VIDEO_SCENES = 20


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
    return fit_conformal(matches, errors.residual, 0.9)


def reached(fit: MatchedDetections, new: MatchedDetections) -> Iterator[tuple[str, float]]:
    fitted, errors = calibrated(fit), BoxErrors.of(new)
    # Half of the frames give the rival as large a quantile set, and so the same coverage. It could use them all.
    rivals = {
        name: fitted.model_copy(update={"conformal": by_size(own)})
        for name, own in (("by size, half", fit.select(fit.images[::2])), ("by size, all", fit))
    }
    for name, each in ({"calibrate": fitted} | rivals).items():
        rows = with_columns(each, new.detections).rows.iloc[errors.rows]
        inner, outer = (rows[[f"{box}_{corner}" for corner in CORNERS]].to_numpy() for box in ("inner", "outer"))
        truth = new.object_boxes[errors.objects]
        inside = ((truth - inner) * (truth - outer) <= 0).all(axis=1)
        yield f"boxes at 0.9, {name}: coverage", pd.Series(inside).groupby(errors.frame).mean().mean()
        yield f"boxes at 0.9, {name}: gap, px", np.abs(inner - outer).mean()
        yield f"boxes at 0.9, {name}: gap / box", (np.abs(inner - outer) / errors.lengths).mean()
    yield from thresholds_reached(fit, new)


def thresholds_reached(fit: MatchedDetections, new: MatchedDetections) -> Iterator[tuple[str, float]]:
    """NaN where the promise was refused."""
    commonest = pd.concat([fit.objects, new.objects])["label"].mode()[0]
    for goal, target in TARGETS:
        for name, classes in ((commonest, [commonest]), ("other classes", set(fit.classes) - {commonest})):
            threshold = fit_threshold(fit, list(classes), goal, target)
            value = of_threshold(new, goal, threshold.score, list(classes))
            yield f"{goal} {target}, {name}", value
            if goal == "precision":
                yield f"{goal} {target}, {name}: kept", np.nan if np.isnan(value) else float(value >= target)
            elif target == 0.1:
                yield f"{goal} {target}, {name}: warned", np.nan if np.isnan(value) else float(threshold.near_limit)


def of_threshold(new: MatchedDetections, goal: str, limit: float | None, classes: list[str]) -> float:
    if limit is None:
        return np.nan
    accepted = (new.score >= limit) & new.detections.rows["label"].isin(classes).to_numpy() & ~new.match.ignored
    if goal == "precision":
        return new.match.correct[accepted].mean() if accepted.any() else np.nan
    missed = ~np.isin(np.arange(len(new.objects)), new.match.object[accepted])
    objects = new.objects.assign(missed=missed)
    return objects[objects["label"].isin(classes)].groupby("image")["missed"].mean().mean()


def repeated(split: MatchedDetections, images: Iterable[str]) -> MatchedDetections:
    """These frames, each as often as it is named."""
    copies = pd.DataFrame({"image": list(images)}, dtype="str")
    copies["copy"] = copies["image"] + "-" + copies.index.astype("str")

    def copied(table: pd.DataFrame) -> pd.DataFrame:
        return copies.merge(table, on="image").drop(columns="image").rename(columns={"copy": "image"})

    labels = replace(split.labels, frames=copied(split.labels.frames), boxes=copied(split.labels.boxes))
    found = replace(split.detections, frames=copied(split.detections.frames), rows=copied(split.detections.rows))
    return MatchedDetections("repeated", found, labels, split.statistics)


def show(title: str, trials: list[dict[str, float]]) -> None:
    table = pd.DataFrame(trials)
    summary = {
        "given": table.notna().mean(),
        "mean": table.mean(),
        "5%": table.quantile(0.05),
        "95%": table.quantile(0.95),
    }
    print(f"\n{title}, {len(trials)} times\n{pd.DataFrame(summary).round(3).to_string()}", flush=True)


def drawn(split: MatchedDetections, count: int) -> None:
    draws = np.random.default_rng(0).choice(split.images, (count, len(split.images) // 2))
    show("drawn", [dict(thresholds_reached(repeated(split, images), split)) for images in draws])


def resplit(split: MatchedDetections, splits: int) -> None:
    half = len(split.images) // 2
    size = pd.Series(area(split.object_boxes)).groupby(split.object_frame).median().reindex(range(len(split.images)))
    for case, count in (("like frames", splits), ("shift", splits // 4), ("video", splits // 4)):
        trials = []
        for seed in range(count):
            rng = np.random.default_rng(seed)
            # The shift: calibrated on the frames with the larger objects, give or take a factor of e in area.
            key = -np.log(size.fillna(1)) + rng.normal(size=len(size)) if case == "shift" else rng.random(len(size))
            images = split.images[np.argsort(np.asarray(key))]
            fit = split.select(images[:half])
            if case == "video":
                fit = repeated(split, images[:VIDEO_SCENES].repeat(half // VIDEO_SCENES))
            trials.append(dict(reached(fit, split.select(images[half:]))))
        show(case, trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels")
    parser.add_argument("results")
    parser.add_argument("parts", nargs="*", default=["boxes", "promises", "drawn"])
    parser.add_argument("--splits", type=int, default=200)
    arguments = parser.parse_args()
    logging.getLogger("uqdet").setLevel(logging.ERROR)
    labels = uqdet.read_labels(arguments.labels)
    split = MatchedDetections("all", uqdet.read_predictions(arguments.results, labels), labels, Statistics())
    if "boxes" in arguments.parts:
        cross_validate(split, repeats=5)
    if "promises" in arguments.parts:
        resplit(split, arguments.splits)
    if "drawn" in arguments.parts:
        drawn(split, arguments.splits)


if __name__ == "__main__":
    main()
