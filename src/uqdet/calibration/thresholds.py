"""Fitting thresholds on the raw score: for a promised precision or miss rate on new frames, or for the best F1."""

import math
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy

from uqdet.calibration.bounds import CONFIDENCE, MIN_UNITS, RISK, Units, highest_cut, upper_bound
from uqdet.calibration.parts import Goal, Threshold, Thresholds
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.resampling import count_frames, frames_by_key

ENOUGH_FOR_OWN_THRESHOLD = 50
"""A class needs objects in this many frames for a promise of its own, and this many objects for its own best F1."""
_FIRST_START = 30
_STRIDE = 1.04
"""Each test for a precision accepts this many times the detections of the one before."""


@dataclass(frozen=True)
class Outcomes:
    """Which labelled detections were right, and at which score each object was found. Thresholds need no more."""

    score: np.ndarray
    correct: np.ndarray
    frame: np.ndarray
    label: np.ndarray
    """`(detections,)` each, from the highest score down, and without the ignored ones. Labels index `classes`."""
    found_at: np.ndarray
    object_frame: np.ndarray
    object_label: np.ndarray
    """`(objects,)` each. `found_at` is the score of an object's detection, or -inf."""
    unit: np.ndarray
    """`(frames,)` each frame's sequence, or its own number if the frames are independent."""
    classes: Sequence[str]

    @classmethod
    def of(cls, split: MatchedDetections) -> Self:
        rows, match = np.flatnonzero(~split.match.ignored), split.match
        rows = rows[np.argsort(-split.score[rows])]
        found_at = np.full(len(split.objects), -np.inf)
        found_at[match.object[match.correct]] = split.score[match.correct]
        detections = split.score[rows], match.correct[rows], split.frame[rows], split.label[rows]
        return cls(*detections, found_at, split.object_frame, split.object_label, split.unit, split.classes)

    def take(self, rows: np.ndarray, objects: np.ndarray) -> "Outcomes":
        detections = self.score[rows], self.correct[rows], self.frame[rows], self.label[rows]
        of_objects = self.found_at[objects], self.object_frame[objects], self.object_label[objects]
        return Outcomes(*detections, *of_objects, self.unit, self.classes)

    def of_classes(self, names: Collection[str]) -> "Outcomes":
        wanted = np.array([name in names for name in self.classes])
        return self.take(np.flatnonzero(wanted[self.label]), np.flatnonzero(wanted[self.object_label]))

    @property
    def counts(self) -> np.ndarray:
        """The numbers of detections that a threshold can accept. Equal scores are accepted together."""
        return np.flatnonzero(np.diff(self.score, append=-np.inf) < 0) + 1

    def precision_and_recall(self, threshold: float) -> tuple[float | None, float | None]:
        accepted, objects = self.correct[self.score >= threshold], len(self.found_at)
        return float(accepted.mean()) if len(accepted) else None, float(accepted.sum() / objects) if objects else None


def fit_thresholds(
    everything: Outcomes, goal: Goal, target: float | None, classes: Sequence[str] = (), per_image: bool = False
) -> Thresholds:
    """Fit a threshold for each of `classes`.

    Without `classes`, each class with enough objects gets its own, and the rest share one.
    """
    groups = []
    for names in [[name] for name in classes] or _groups(everything, goal, target if per_image else None):
        outcomes, best, near_limit = everything.of_classes(set(names)), None, False
        if target is None:
            is_rare = not classes and len(outcomes.found_at) < ENOUGH_FOR_OWN_THRESHOLD
            score = best_f1_threshold(everything if is_rare else outcomes)
        elif goal == "precision":
            score, best = precision_threshold(outcomes, target)
        elif per_image:
            score, best = per_image_threshold(outcomes, target)
            near_limit = score is not None and may_miss_more(outcomes, target)
        else:
            score, best = miss_rate_threshold(outcomes, target)
        precision, recall = outcomes.precision_and_recall(score or 0)
        group = Threshold(
            classes=names,
            score=score,
            best=best,
            frames=count_frames(outcomes.object_frame),
            precision=precision,
            recall=recall,
            near_limit=near_limit,
        )
        groups.append(group)
    confidence = None if target is None or per_image else CONFIDENCE
    return Thresholds(goal=goal, target=target, groups=groups, confidence=confidence)


def _groups(outcomes: Outcomes, goal: Goal, rate_per_image: float | None) -> list[list[str]]:
    """The classes that share a threshold. This goes by the labels alone: going by results would void the promise."""
    label, frame, count = outcomes.object_label, outcomes.object_frame, len(outcomes.classes)
    seen = np.bincount(label, minlength=count) if goal == "best_f1" else frames_by_key(label, frame, count)
    units = frames_by_key(label, outcomes.unit[frame], count)
    alone = (seen >= ENOUGH_FOR_OWN_THRESHOLD) & (units >= (2 / rate_per_image if rate_per_image else MIN_UNITS))
    names = np.array(outcomes.classes, object)
    return [group for group in (*([name] for name in names[alone]), list(names[~alone])) if group]


def best_f1_threshold(outcomes: Outcomes) -> float | None:
    """None if no detection is right."""
    if not outcomes.correct.any():
        return None
    counts = outcomes.counts
    f1 = 2 * outcomes.correct.cumsum()[counts - 1] / (counts + len(outcomes.found_at))
    return float(outcomes.score[counts[f1.argmax()] - 1])


def precision_threshold(outcomes: Outcomes, target: float) -> tuple[float | None, float | None]:
    """The lowest threshold that keeps a pooled precision of `target`, and the best target that gets a threshold.

    As in Learn then Test (Angelopoulos et al., 2021), the search starts from several thresholds, so that a few
    confident mistakes do not end it. These starts share a risk, which makes up for picking the best among them.
    """
    if not outcomes.correct.any():
        return None, None
    counts, units = outcomes.counts, Units.of(outcomes.frame, outcomes.unit)

    def least_precision(count: int, risk: float = RISK) -> float:
        return 1 - upper_bound(~outcomes.correct[:count], units.take(slice(count)), risk)

    # Further down than there are objects, every detection more is a wrong one more.
    last = min(counts[-1], len(outcomes.found_at))
    doubling = last / 2.0 ** np.arange(max(int(math.log2(last / _FIRST_START)), 0) + 1)
    starts = np.unique(np.searchsorted(counts, doubling))
    risk = min(RISK, (1 - CONFIDENCE - RISK) / len(starts))
    bounds = np.array([least_precision(count, risk) for count in counts[starts]])
    best = math.floor(100 * bounds.max()) / 100 or None
    if not len(passed := starts[bounds >= target]):
        return None, best

    def fails(count: int) -> bool:
        return least_precision(count) < target

    # Stop at the first failure: further down, the bound may pass again by luck.
    good = ahead = int(passed[-1])
    while ahead < len(counts) and (ahead == good or not fails(counts[ahead])):
        good, ahead = ahead, int(np.searchsorted(counts, _STRIDE * counts[ahead]))
    end = bisect_left(counts, True, lo=good + 1, hi=ahead, key=fails)
    return float(outcomes.score[counts[end - 1] - 1]), best


def miss_rate_threshold(outcomes: Outcomes, target: float) -> tuple[float | None, float | None]:
    """The highest threshold that keeps a pooled miss rate of `target`, and the best target that gets a threshold."""
    units = Units.of(outcomes.object_frame, outcomes.unit)
    best = math.ceil(100 * upper_bound(np.isinf(outcomes.found_at), units)) / 100
    return highest_cut(outcomes.found_at, units, target), best if best < 1 else None


def per_image_threshold(outcomes: Outcomes, target: float) -> tuple[float | None, float | None]:
    """The highest threshold that bounds the expected share of a frame's objects missed, and the lowest such bound.

    Conformal risk control (Angelopoulos et al., 2024): (sum of the units' losses + 1) / (units + 1) <= target.
    """
    if not outcomes.correct.any():
        return None, None
    scores, step = np.unique(outcomes.found_at, return_inverse=True)
    weight = np.bincount(step, _weights(outcomes), len(scores))
    bound = (weight.cumsum() - weight + 1) / (count_frames(outcomes.unit[outcomes.object_frame]) + 1)
    usable = np.isfinite(scores)
    allowed = scores[usable & (bound <= target + 1e-12)]
    return float(allowed.max()) if len(allowed) else None, float(bound[usable].min())


def may_miss_more(outcomes: Outcomes, target: float) -> bool:
    """Whether the share missed at any score may lie above `target`. Risk control takes it to lie below."""
    missed = pd.Series(_weights(outcomes) * np.isinf(outcomes.found_at))
    losses = missed.groupby(outcomes.unit[outcomes.object_frame]).sum()
    return not losses.mean() + scipy.special.stdtrit(len(losses) - 1, 0.95) * losses.sem() <= target


def _weights(outcomes: Outcomes) -> np.ndarray:
    """`(objects,)` weights. Each unit divides 1 among its frames that have objects, and each frame among those."""
    frame, unit = outcomes.object_frame, outcomes.unit
    return np.asarray(1 / (np.bincount(frame)[frame] * np.bincount(unit[np.unique(frame)])[unit[frame]]))
