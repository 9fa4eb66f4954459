"""Fitting thresholds on the raw score that come with a promise about new frames."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from uqdet.calibration.parts import Goal, Threshold, Thresholds
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.estimate import MIN_FRAMES

CONFIDENCE = 0.9
"""The share of calibration sets that should keep a promise of precision."""
FRAMES_FOR_OWN_THRESHOLD = 50
_FIRST_ACCEPTED = 30


def fit_thresholds(split: MatchedDetections, goal: Goal, target: float, classes: Sequence[str] = ()) -> Thresholds:
    """A threshold for each of `classes`. Without any, for each class with enough frames, and for the rest together.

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


def fit_threshold(split: MatchedDetections, classes: list[str], goal: Goal, target: float) -> Threshold:
    """One threshold for these classes together."""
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


def miss_rate_threshold(found_at: np.ndarray, frame: np.ndarray, target: float) -> tuple[float | None, float]:
    """The highest threshold that bounds the expected share of a frame's objects missed, and the lowest such bound.

    Conformal risk control (Angelopoulos et al., 2024): (sum of the frames' losses + 1) / (frames + 1) <= target.
    Both arrays have one entry per object. `found_at` is the score of its detection, or -inf.
    """
    _, position, counts = np.unique(frame, return_inverse=True, return_counts=True)
    scores, step = np.unique(found_at, return_inverse=True)
    weight = np.bincount(step, 1 / counts[position], len(scores))
    bound = (weight.cumsum() - weight + 1) / (len(counts) + 1)
    usable = np.isfinite(scores)
    allowed = scores[usable & (bound <= target + 1e-12)]
    return float(allowed.max()) if len(allowed) else None, float(bound[usable].min(initial=1))


def may_miss_more(found_at: np.ndarray, frame: np.ndarray, target: float) -> bool:
    """Whether the share missed at any score may lie above `target`. Risk control takes it to lie below."""
    losses = pd.Series(np.isinf(found_at)).groupby(frame).mean()
    error = losses.std() / math.sqrt(len(losses))
    return not losses.mean() + stdtrit(len(losses) - 1, 0.95) * error <= target


def precision_threshold(
    score: np.ndarray, correct: np.ndarray, frame: np.ndarray, frames: int, target: float
) -> float | None:
    """The lowest threshold whose pooled precision is at least `target`, with about CONFIDENCE.

    Learn then Test (Angelopoulos et al., 2021), from the top down to the first failure. Each test is a one-sided
    t-test on the frames' wrong - (1 - target) * accepted, since detections of one frame are not independent.
    """
    order = np.argsort(-score, kind="stable")
    score, frame, excess = score[order], frame[order], ~correct[order] - (1 - target)
    of_frame = pd.Series(excess).groupby(frame).cumsum().to_numpy()
    total, squares = excess.cumsum(), (of_frame**2 - (of_frame - excess) ** 2).cumsum()
    variance = (squares - total**2 / frames).clip(min=0) / max(frames - 1, 1)
    passes = total + stdtrit(frames - 1, CONFIDENCE) * np.sqrt(frames * variance) <= 0
    # Equal scores are accepted together.
    tested = np.diff(score, append=-np.inf) < 0
    tested &= np.arange(1, len(score) + 1) >= fewest_accepted(target)
    tested &= (~pd.Series(frame).duplicated()).cumsum().to_numpy() >= MIN_FRAMES
    passed = score[tested][np.logical_and.accumulate(passes[tested])]
    return float(passed[-1]) if len(passed) else None


def best_precision(score: np.ndarray, correct: np.ndarray, frame: np.ndarray, frames: int) -> float | None:
    """The highest target, in hundredths, that gets a threshold."""
    targets = (hundredths / 100 for hundredths in range(99, 0, -1))
    return next(
        (each for each in targets if precision_threshold(score, correct, frame, frames, each) is not None), None
    )


def fewest_accepted(target: float) -> int:
    """The fewest accepted detections that are tested for this precision.

    A t-test passes any run without a wrong detection, but 30 right ones are no evidence of a precision of 0.99.
    """
    return max(_FIRST_ACCEPTED, math.ceil(math.log(1 - CONFIDENCE) / math.log(target)))
