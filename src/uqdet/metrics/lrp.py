"""The localisation-recall-precision error (Oksuz et al., 2018), and LaECE₀ and LaACE₀ (Kuzucu et al., 2024).

For one class and an IoU threshold τ, LRP = (Σ_TP (1 - IoU) / (1 - τ) + FP + FN) / (TP + FP + FN). 0 is perfect.
Its parts are `loc`, the mean 1 - IoU of the true positives, `fp`, 1 - precision, and `fn`, 1 - recall.

LaECE₀ and LaACE₀ say how far a score lies from its detection's IoU, matched at a threshold of 0. Both are means over
the classes that have objects and detections, and are meant for detections above their class's LRP-optimal threshold.
"""

from dataclasses import dataclass

import numpy as np

from uqdet.core.boxes import paired_iou
from uqdet.metrics.average_precision import allowing_for_bias, mean_ap
from uqdet.metrics.box_scores import NO_MATCHES
from uqdet.metrics.calibration_error import NO_DETECTIONS, Forecasts, calibration_error, error_when_perfect
from uqdet.metrics.matching import Boxes, Match, Overlaps, assign, pairs_with_one_key, rank_within
from uqdet.stats.estimate import UNIT, Estimate, divide
from uqdet.stats.resampling import Resamples, running

SUFFIXES = ("", "_loc", "_fp", "_fn")
"""The suffixes of the error and its parts, in the order in which the functions here give them."""
_BIAS_FACTOR = 2
"""A minimum over thresholds is too low on few objects. In simulation, resampling reproduces about half of that."""
BINS = 25


@dataclass(frozen=True)
class LrpRows:
    """What LRP needs to know of the detections after matching at τ, with one entry for each."""

    frame: np.ndarray
    label: np.ndarray
    score: np.ndarray
    true: np.ndarray
    false: np.ndarray
    """A detection on a crowd is neither."""
    iou: np.ndarray
    """With its object; 0 without one."""

    def where(self, keep: np.ndarray) -> "LrpRows":
        return LrpRows(**{name: column[keep] for name, column in vars(self).items()})


def lrp(resamples: Resamples, found: LrpRows, object_frame: np.ndarray, tau: float) -> list[Estimate]:
    """One class's LRP error and its three parts, over all of these detections."""
    true, false, overlap = (resamples.total(found.frame, column) for column in (found.true, found.false, found.iou))
    values = _error_and_parts(true, false, overlap, resamples.total(object_frame), tau)
    return _estimates(resamples, values, object_frame)


def optimal_lrp(resamples: Resamples, found: LrpRows, object_frame: np.ndarray, tau: float) -> list[Estimate]:
    """One class's LRP error and its parts at the score threshold with the least error.

    Each resample finds its own threshold.
    """
    if not found.true.any():
        return lrp(resamples, found, object_frame, tau)
    # The error falls only at a true positive, so a detection joins the first one at or below its score.
    step = np.searchsorted(np.unique(found.score[found.true]), found.score, "right")
    found, step, objects = found.where(step > 0), step[step > 0], resamples.total(object_frame)

    def at_the_best(totals: np.ndarray) -> np.ndarray:
        true, false, overlap = (running(np.add, column) for column in totals)
        present = objects[: totals.shape[-1]]
        best = ((overlap - tau * true) / np.maximum(present + false, 1)).argmax(axis=0)
        true, false, overlap = totals[:, best, np.arange(len(best))]
        return _error_and_parts(true, false, overlap, present, tau)

    values = resamples.ranked(at_the_best, found.frame, -step, [found.true, found.false, found.iou], mass=found.true)
    estimates = _estimates(resamples, values, object_frame)
    return [allowing_for_bias(each, own, _BIAS_FACTOR) for each, own in zip(estimates, values, strict=True)]


def optimal_threshold(found: LrpRows, objects: int, tau: float) -> float:
    """The score from which one class has the least error; of equals, the highest. NaN without a true positive.

    Detections with equal scores enter together, as they must under a threshold.
    """
    if not found.true.any():
        return np.nan
    scores, step = np.unique(-found.score, return_inverse=True)
    true, false, overlap = (np.bincount(step, column).cumsum() for column in (found.true, found.false, found.iou))
    # This is (1 - τ)(1 - LRP), in a form that a match at an IoU of τ leaves equal to the last digit.
    return float(-scores[((overlap - tau * true) / (objects + false)).argmax()])


def _error_and_parts(
    true: np.ndarray, false: np.ndarray, overlap: np.ndarray, objects: np.ndarray, tau: float
) -> np.ndarray:
    objects = np.where(objects > 0, objects, np.nan)
    error = ((true - overlap) / (1 - tau) + false + objects - true) / (objects + false)
    # Without a true positive, the authors leave out `fp` as well as `loc`.
    return np.array(
        [error, divide(true - overlap, true), divide(false, (true + false) * (true > 0)), 1 - true / objects]
    )


def _estimates(resamples: Resamples, values: np.ndarray, object_frame: np.ndarray) -> list[Estimate]:
    reason = NO_MATCHES if len(object_frame) else "no objects of this class"
    return [resamples.estimate(each, object_frame, reason, UNIT) for each in values]


def match_at_zero(detections: Boxes, score: np.ndarray, objects: Boxes, crowd_key: np.ndarray) -> Match:
    """COCO's rule at an IoU of 0: a detection takes a free object with its key even if the two do not meet.

    For the same reason, any crowd with its key makes an unmatched detection count neither way.
    """
    keys, rows = np.sort(objects.key), np.flatnonzero(np.isin(detections.key, objects.key))
    own = detections.key[rows]
    rows = rows[rank_within(own, score[rows]) < np.searchsorted(keys, own, "right") - np.searchsorted(keys, own)]
    row, target = np.hstack([np.array(batch) for batch in pairs_with_one_key(detections.key[rows], objects.key)])
    detection = rows[row]
    iou = paired_iou(detections.corners[detection], objects.corners[target])
    order = np.lexsort((-target, -iou, detection, -score[detection]))
    overlaps = Overlaps(detection[order], target[order], iou[order])
    return assign(overlaps, np.where(np.isin(detections.key, crowd_key), 1.0, -1.0), 0)


def laece0(resamples: Resamples, found: LrpRows) -> Estimate:
    """Σ (n_b / N) |mean IoU_b - mean score_b| over BINS. `found` holds only classes with objects."""
    return calibration_error(resamples, _forecasts(found), BINS)


def laece0_when_perfect(found: LrpRows, seed: int, unit: np.ndarray) -> Estimate:
    return error_when_perfect(_forecasts(found), BINS, seed, unit)


def laace0(resamples: Resamples, found: LrpRows) -> Estimate:
    """The mean |IoU - score|. As in the authors' code, a detection that a crowd excuses counts here, with IoU 0."""
    gap, labels = np.abs(found.iou - found.score), np.unique(found.label[found.true | found.false])
    if not len(labels):
        return Estimate.missing(NO_DETECTIONS)
    of_class = (found.label == label for label in labels)
    return mean_ap(resamples.mean(found.frame[rows], gap[rows], NO_DETECTIONS, UNIT) for rows in of_class)


def _forecasts(found: LrpRows) -> Forecasts:
    judged = found.where(found.true | found.false)
    # The authors' bins hold their upper edge, and ours their lower one.
    return Forecasts(judged.frame, np.nextafter(judged.score, 0), judged.iou, judged.label)
