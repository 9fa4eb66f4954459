"""Average precision of a split, class by class."""

import numpy as np

from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.metrics.average_precision import average_precision, noted_mean_ap
from uqdet.metrics.matching import Match
from uqdet.stats.estimate import Estimate


def class_aps(
    split: MatchedDetections, match: Match, detections: np.ndarray | bool = True, objects: np.ndarray | bool = True
) -> dict[str, Estimate]:
    """AP by class, of the detections and objects that the two masks keep."""
    counted, correct = ~match.ignored & detections, match.correct
    aps = {}
    kept = np.broadcast_to(objects, split.object_label.shape)
    for name, own, own_objects in zip(split.classes, split.rows_by_class, split.objects_by_class, strict=True):
        rows, object_frame = own[counted[own]], split.object_frame[own_objects[kept[own_objects]]]
        aps[name] = average_precision(
            split.resamples, split.frame[rows], split.score[rows], correct[rows], object_frame
        )
    return aps


def split_map(split: MatchedDetections) -> Estimate:
    return noted_mean_ap(class_aps(split, split.match))


def weighted_ap(split: MatchedDetections, aps: dict[str, Estimate]) -> Estimate:
    """The mean AP with each class weighted by its objects, so that rare classes cannot hide what was learned."""
    if split.objects.empty:
        return Estimate.missing("there are no objects")
    return Estimate(float(np.array([ap.value for ap in aps.values()])[split.object_label].mean()))
