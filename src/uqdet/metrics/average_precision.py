"""All-point average precision: the area under the precision envelope, as in PASCAL VOC since 2010."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from uqdet.stats.estimate import MIN_FRAMES, UNIT, Estimate, divide, mean_of
from uqdet.stats.resampling import Resamples, running

_BIAS_FACTOR = 3
"""The envelope makes AP too high on few objects. In simulation, resampling reproduces about a third of that."""


def average_precision(
    resamples: Resamples, frame: np.ndarray, score: np.ndarray, correct: np.ndarray, object_frame: np.ndarray
) -> Estimate:
    """The AP of one class. Detections with equal scores enter together, so their order does not matter."""
    return average_precisions(resamples, frame, score, correct[None], np.zeros((1, len(score)), bool), object_frame)[0]


def average_precisions(
    resamples: Resamples,
    frame: np.ndarray,
    score: np.ndarray,
    correct: np.ndarray,
    ignored: np.ndarray,
    object_frame: np.ndarray,
) -> list[Estimate]:
    """The AP of one class under each of several matches. `correct` and `ignored` are `(matches, detections)`.

    Most detections are wrong under every match, and resampling those once is most of the work.
    """
    if not len(object_frame):
        return [Estimate.missing("no objects of this class")] * len(correct)
    # Precision is only read where recall rises, so a detection joins the first right one at or below its score.
    is_ever_right = np.asarray(correct.any(axis=0))
    levels = np.unique(score[is_ever_right])
    rows = np.flatnonzero(score >= levels.min(initial=np.inf))
    step, matches = np.searchsorted(levels, score[rows], "right"), len(correct)

    def area(totals: np.ndarray) -> np.ndarray:
        # In place: this runs thousands of times, and fresh arrays of this size cost more than the arithmetic.
        hits = totals[1 : 1 + matches].copy()
        running(np.add, totals.swapaxes(0, 1))
        seen = totals[:1] - totals[1 + matches :] if len(totals) > 1 + matches else totals[:1]
        precision = np.divide(totals[1 : 1 + matches], np.maximum(seen, 1, out=seen), out=totals[1 : 1 + matches])
        running(np.maximum, precision.swapaxes(0, 1)[::-1])
        return np.asarray(np.einsum("mij,mij->mj", hits, precision))

    columns = [np.ones(len(rows), bool), *correct[:, rows], *(ignored[:, rows] if ignored.any() else ())]
    found = resamples.ranked(area, frame[rows], -step, columns, mass=is_ever_right[rows], narrow=True)
    return [
        allowing_for_bias(
            resamples.estimate(values, object_frame, "no objects of this class", UNIT), values, _BIAS_FACTOR
        )
        for values in divide(found, resamples.total(object_frame))
    ]


def allowing_for_bias(estimate: Estimate, values: np.ndarray, factor: float) -> Estimate:
    """Set the estimate's bias to `factor` times what the bootstrap's `values` show. The jackknife shows none."""
    if not estimate.known or estimate.sequences is not None:
        return estimate
    return replace(estimate, bias=factor * float(np.nanmean(values) - estimate.value))


def mean_ap(aps: Iterable[Estimate]) -> Estimate:
    """The mean over the classes that have objects.

    A resample that loses a rare class keeps that class's AP, so that every resample averages the same classes.
    """
    present = _with_borrowed_spread([ap for ap in aps if ap.draws is not None])
    present = [replace(ap, draws=np.nan_to_num(ap.draws, nan=ap.value)) for ap in present if ap.draws is not None]
    if not present:
        return Estimate.missing("there are no objects")
    sequences = max((ap.sequences for ap in present if ap.sequences is not None), default=None)
    return replace(mean_of(present), frames=max(ap.frames for ap in present), sequences=sequences)


def _with_borrowed_spread(aps: list[Estimate]) -> list[Estimate]:
    """Give a class in a single sequence the spread of one sequence of the other classes, as it shows none itself."""
    lenders = [
        np.nan_to_num(ap.draws - ap.value) * np.sqrt(ap.sequences)
        for ap in aps
        if ap.draws is not None and ap.sequences is not None and ap.sequences > 1
    ]
    if not lenders:
        return aps
    # Rolled, the draws keep their spread, and are independent of those that they came from.
    noise = sum(np.roll(each, shift) for shift, each in enumerate(lenders)) / np.sqrt(len(lenders))
    return [
        replace(ap, draws=ap.value + np.roll(noise, len(lenders) + shift)) if ap.sequences == 1 else ap
        for shift, ap in enumerate(aps)
    ]


def noted_mean_ap(aps: dict[str, Estimate]) -> Estimate:
    """`mean_ap`, with a note that names the absent and the rare classes."""
    mean = mean_ap(aps.values())
    if absent := [name for name, ap in aps.items() if not ap.known]:
        mean = mean.noting(f"left out, having no objects: {', '.join(absent)}")
    if rare := [name for name, ap in aps.items() if ap.known and ap.frames < MIN_FRAMES]:
        mean = mean.noting(f"counted, though in under {MIN_FRAMES} frames: {', '.join(rare)}")
    if lone := [name for name, ap in aps.items() if ap.known and ap.sequences == 1]:
        mean = mean.noting(f"counted, though in a single sequence or block: {', '.join(lone)}")
    return mean
