"""LaECE₀ and LaACE₀ (Kuzucu et al., 2024): how far a score lies from its detection's IoU, matched at a threshold of 0.

Both are means over the classes that have objects and detections. They are meant for detections that passed their
class's LRP-optimal threshold.
"""

import numpy as np

from uqdet.core.boxes import paired_iou
from uqdet.metrics.average_precision import mean_ap
from uqdet.metrics.calibration_error import NO_DETECTIONS, Forecasts, calibration_error, error_when_perfect
from uqdet.metrics.lrp import Outcomes
from uqdet.metrics.matching import Boxes, Match, Overlaps, assign
from uqdet.metrics.pairs import pairs_with_one_key, rank_within
from uqdet.stats.estimate import UNIT, Estimate
from uqdet.stats.resampling import Resamples

BINS = 25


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


def laece0(resamples: Resamples, found: Outcomes) -> Estimate:
    """Σ (n_b / N) |mean IoU_b - mean score_b| over BINS. `found` holds only classes with objects."""
    return calibration_error(resamples, _forecasts(found), BINS)


def laece0_when_perfect(found: Outcomes, seed: int) -> Estimate:
    return error_when_perfect(_forecasts(found), BINS, seed)


def laace0(resamples: Resamples, found: Outcomes) -> Estimate:
    """The mean |IoU - score|. As in the authors' code, a detection that a crowd excuses counts here, with IoU 0."""
    gap, labels = np.abs(found.iou - found.score), np.unique(found.label[found.true | found.false])
    if not len(labels):
        return Estimate.missing(NO_DETECTIONS)
    of_class = (found.label == label for label in labels)
    return mean_ap(resamples.mean(found.frame[rows], gap[rows], NO_DETECTIONS, UNIT) for rows in of_class)


def _forecasts(found: Outcomes) -> Forecasts:
    judged = found.where(found.true | found.false)
    # The authors' bins hold their upper edge, and ours their lower one.
    return Forecasts(judged.frame, np.nextafter(judged.score, 0), judged.iou, judged.label)
