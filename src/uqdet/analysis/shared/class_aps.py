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
    for number, name in enumerate(split.classes):
        rows = np.flatnonzero(counted & (split.label == number))
        object_frame = split.object_frame[(split.object_label == number) & objects]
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
