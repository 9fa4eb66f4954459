"""The calibration to deploy: from all labelled frames, with learned models and thresholds. Nothing is scored here."""

import math
from collections.abc import Sequence

import numpy as np

from uqdet.analysis.matching.fit_calibration import CalibrationSettings, fit_calibration, fit_conformal
from uqdet.analysis.matching.run import Run, build_run
from uqdet.analysis.matching.trials import match_trial, side_trial, split_features
from uqdet.analysis.params import Calibration, Regression, Repairs
from uqdet.calibration.boxes import Conformal, fewest_frames
from uqdet.calibration.features import Features, rows_of
from uqdet.calibration.file import FittedCalibration, ScoreRange
from uqdet.calibration.learned import MIN_FRAMES_TO_LEARN, side_std
from uqdet.calibration.thresholds import (
    Goal,
    Threshold,
    Thresholds,
    best_precision,
    may_miss_more,
    miss_rate_threshold,
    precision_threshold,
)
from uqdet.metrics.box_errors import BoxErrors
from uqdet.metrics.matched import MatchedDetections

FRAMES_FOR_OWN_THRESHOLD = 50


def fit_for_deployment(split: MatchedDetections, level: float, class_aliases: dict[str, str]) -> FittedCalibration:
    """Every detection counts, whatever its score, so that the promises cover all that `apply` will be given."""
    settings = CalibrationSettings(Repairs(conformal_level=level), Calibration(min_score=0), Regression(min_score=0))
    # Calibrators and scales set no quantile, so one set of frames serves as both halves.
    plain = fit_calibration(Run({"test": split}, split, split, {}, class_aliases=class_aliases), settings)
    features, errors = split_features(split), BoxErrors.of(split)
    matches, sides = match_trial(split, features), side_trial(errors, features)
    learned: dict[str, object] = {
        "match_model": matches and matches.model,
        "box_model": sides and sides.model,
        "box_family": "laplace" if sides and sides.model else plain.box_family,
        "conformal": _learned_conformal(errors, features, level) or plain.conformal,
        "score_range": ScoreRange(lowest=split.score.min(), quartile=np.quantile(split.score, 0.25)),
    }
    if plain.alarm.bins is not None:
        # The alarm's bins are a fitted model, so its reference must come from other frames.
        learned["alarm"] = fit_calibration(build_run(split, val=split), settings).alarm
    return plain.model_copy(update=learned)


def fit_thresholds(split: MatchedDetections, goal: Goal, target: float, classes: Sequence[str] = ()) -> Thresholds:
    """One for each of `classes`. Without any, one for each class with enough frames, and one for the rest together.

    The groups depend on the labels alone: choosing them by their results would void the promise.
    """
    groups = [[name] for name in classes]
    if not groups:
        needed = max(FRAMES_FOR_OWN_THRESHOLD, math.ceil(2 / target) if goal == "miss_rate" else 0)
        frames = split.objects.groupby("label")["image"].nunique()
        groups = [[name] for name in split.classes if frames.get(name, 0) >= needed]
        if rest := [name for name in split.classes if frames.get(name, 0) < needed]:
            groups.append(rest)
    return Thresholds(goal=goal, target=target, groups=[fit_threshold(split, group, goal, target) for group in groups])


def _learned_conformal(errors: BoxErrors, features: Features, level: float) -> Conformal | None:
    """Half of the frames choose and fit the unit, and the other half give the quantile. None if they are too few."""
    split = errors.split
    images = split.shuffled(split.images[np.unique(errors.frame)], "half")
    if len(images) // 2 < max(MIN_FRAMES_TO_LEARN, 2 * fewest_frames(level)):
        return None
    fits = split.images.isin(images[::2])[errors.frame]
    fit, cal = (BoxErrors(split, errors.rows[half], errors.objects[half]) for half in (fits, ~fits))
    trial = side_trial(fit, features)
    if trial is None or trial.model is None:
        return fit_conformal(cal, cal.std(floor=Regression().min_std), level)
    label = split.detections.rows["label"].to_numpy(object)[cal.rows]
    # In full proportion to the standard deviation, a few unsure boxes would get very wide gaps. Its geometric mean with
    # the box's size keeps the same promise with narrower ones.
    model = trial.model.scaled(0.5)
    units = side_std(model, rows_of(features, cal.rows), label, cal.lengths)
    return fit_conformal(cal, units, level).model_copy(update={"unit": "model", "model": model})


def fit_threshold(split: MatchedDetections, classes: list[str], goal: Goal, target: float) -> Threshold:
    """For these classes together."""
    numbers, match = [split.classes.index(name) for name in classes], split.match
    rows = np.isin(split.label, numbers) & ~match.ignored
    score, correct, frame = split.score[rows], match.correct[rows], split.frame[rows]
    found_at = np.full(len(split.objects), -np.inf)
    found_at[match.object[match.correct]] = split.score[match.correct]
    objects = np.isin(split.object_label, numbers)
    found_at, object_frame = found_at[objects], split.object_frame[objects]
    best: float | None
    if goal == "precision":
        limit = precision_threshold(score, correct, frame, len(split.images), target)
        best = best_precision(score, correct, frame, len(split.images))
    else:
        limit, best = miss_rate_threshold(found_at, object_frame, target)
    accepted = correct[score >= (limit or 0)]
    return Threshold(
        classes=classes,
        score=limit,
        best=best if objects.any() else None,
        frames=len(np.unique(object_frame)),
        precision=float(accepted.mean()) if len(accepted) else None,
        recall=float(accepted.sum() / objects.sum()) if objects.any() else None,
        near_limit=goal == "miss_rate" and limit is not None and may_miss_more(found_at, object_frame, target),
    )
