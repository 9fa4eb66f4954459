"""All-point average precision: the area under the precision envelope, as in PASCAL VOC since 2010."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from uqdet.analysis.matching import Match
from uqdet.analysis.split import Split
from uqdet.analysis.stats.estimate import UNIT, Estimate, divide, mean_of
from uqdet.analysis.stats.resampling import Resamples, cell_by_frame, count_frames

_THRESHOLDS_AT_ONCE = 256


def average_precision(
    resamples: Resamples, frame: np.ndarray, score: np.ndarray, correct: np.ndarray, object_frame: np.ndarray
) -> Estimate:
    """Of one class. Detections with equal scores enter together, so their order does not matter."""
    weights = resamples.weights
    thresholds = np.unique(score[correct])
    step = np.searchsorted(thresholds, score, "right") - 1
    frame, step, correct = frame[step >= 0], step[step >= 0], correct[step >= 0]
    shape = len(thresholds), len(weights)
    hits, misses = cell_by_frame(frame, step, shape, correct), cell_by_frame(frame, step, shape, ~correct)

    # Raise the threshold block by block, carrying the counts at or above it and the best precision so far.
    right, wrong = resamples.total(frame, correct), resamples.total(frame, ~correct)
    envelope, area = np.zeros_like(right), np.zeros_like(right)
    for start in range(0, len(thresholds), _THRESHOLDS_AT_ONCE):
        block = slice(start, start + _THRESHOLDS_AT_ONCE)
        for hit, miss in zip(hits[block] @ weights, misses[block] @ weights, strict=True):
            np.maximum(envelope, right / np.maximum(right + wrong, 1), out=envelope)
            area += hit * envelope
            right -= hit
            wrong -= miss
    values = divide(area, resamples.total(object_frame))
    return Estimate.of(values, count_frames(object_frame), "no objects of this class", UNIT)


def class_aps(
    split: Split, match: Match, detections: np.ndarray | bool = True, objects: np.ndarray | bool = True
) -> dict[str, Estimate]:
    """AP by class, of the detections and objects that the two masks keep."""
    counted, correct = ~match.ignored & detections, match.correct
    aps = {}
    for number, name in enumerate(split.classes):
        rows = np.flatnonzero(counted & (split.label == number))
        object_frame = split.object_frame[(split.object_label == number) & objects]
        aps[name] = average_precision(
            split.resamples, split.frame[rows], split.score[rows], correct[rows], object_frame
        )
    return aps


def mean_ap(aps: Iterable[Estimate]) -> Estimate:
    """The mean over the classes that have objects.

    A resample that loses a rare class keeps that class's AP, so that every resample averages the same classes.
    """
    present = [replace(ap, draws=np.nan_to_num(ap.draws, nan=ap.value)) for ap in aps if ap.draws is not None]
    if not present:
        return Estimate.missing("there are no objects")
    return replace(mean_of(present), frames=max(ap.frames for ap in present))
