"""Thresholds on the raw score that come with a promise about new frames."""

import math
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from uqdet.core.stored import Stored
from uqdet.stats.estimate import MIN_FRAMES

Goal = Literal["precision", "miss_rate"]
CONFIDENCE = 0.9
"""Of the promise of precision."""
_FIRST_ACCEPTED = 30


class Threshold(Stored):
    classes: list[str]
    """The promise is for these together."""
    score: float | None
    """Detections from this raw score up are accepted. None if no threshold keeps the promise."""
    best: float | None
    """The best target that these frames can promise. None if they are too few for any."""
    frames: int
    """Those with an object of the classes."""
    precision: float | None
    recall: float | None
    """Pooled over the calibration frames: at `score`, or without one over all detections."""
    near_limit: bool = False
    """The detector may miss more than the target at any threshold, and have been lucky on these frames."""


class Thresholds(Stored):
    goal: Goal
    target: float
    groups: list[Threshold]

    def accepted(self, score: np.ndarray, label: pd.Series) -> pd.arrays.BooleanArray:
        """Null for a class without a threshold."""
        limits = {name: group.score for group in self.groups if group.score is not None for name in group.classes}
        limit = label.map(limits).to_numpy(float)
        return pd.arrays.BooleanArray(score >= limit, np.isnan(limit))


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
    """A t-test passes any run without a wrong detection, but 30 right ones are no evidence of a precision of 0.99."""
    return max(_FIRST_ACCEPTED, math.ceil(math.log(1 - CONFIDENCE) / math.log(target)))
