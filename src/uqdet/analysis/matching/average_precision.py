"""Average precision of a split, class by class, and COCO's AP."""

from dataclasses import replace

import numpy as np

from uqdet.metrics.average_precision import average_precision, average_precisions, mean_ap, noted_mean_ap
from uqdet.metrics.coco_precision import MOST_DETECTIONS, THRESHOLDS, coco_precision
from uqdet.metrics.matched import MatchedDetections, detection_slices, object_slices
from uqdet.metrics.matching import Match
from uqdet.stats.estimate import Estimate, mean_of

# Name: which thresholds, and which of COCO's area ranges.
COCO_METRICS = {
    "coco_ap": (slice(None), 0),
    "coco_ap50": (slice(0, 1), 0),
    "coco_ap75": (slice(5, 6), 0),
    "coco_ap_small": (slice(None), 1),
    "coco_ap_medium": (slice(None), 2),
    "coco_ap_large": (slice(None), 3),
}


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


def slice_maps(split: MatchedDetections) -> dict[str, Estimate]:
    """mAP by size, frame attribute and occlusion."""
    match, own_slices, maps = split.match, detection_slices(split), {}
    for name, objects in object_slices(split).items():
        # A match belongs where its object does. A false detection has no occlusion, and counts in both slices.
        detections = np.where(match.correct, objects[match.object], own_slices.get(name, True))
        maps[name] = mean_ap(class_aps(split, match, detections, objects).values())
    return maps


def weighted_ap(split: MatchedDetections, aps: dict[str, Estimate]) -> Estimate:
    """The mean AP with each class weighted by its objects, so that rare classes cannot hide what was learned."""
    if split.objects.empty:
        return Estimate.missing("there are no objects")
    return Estimate(float(np.array([ap.value for ap in aps.values()])[split.object_label].mean()))


def coco_metrics(split: MatchedDetections) -> dict[str, Estimate]:
    """COCO's APs with the values of pycocotools. Their intervals take the spread of the all-point AP."""
    present = np.unique(split.object_label)
    if not len(present):
        return dict.fromkeys(COCO_METRICS, Estimate.missing("there are no objects"))
    precision, all_point = coco_precision(split), _all_point_maps(split) if split.statistics.resamples else []
    metrics = {}
    for name, (thresholds, size) in COCO_METRICS.items():
        values = precision[size, thresholds]
        defined = values[~np.isnan(values)]
        if not len(defined):
            metrics[name] = Estimate.missing("there are no objects of this size")
        elif size or not all_point:
            metrics[name] = Estimate(float(defined.mean()))
        else:
            metrics[name] = replace(mean_of(all_point[thresholds]), value=float(defined.mean()))
    note = _own_limit(split, present)
    return {name: each.noting(note) if each.known else each for name, each in metrics.items()}


def _own_limit(split: MatchedDetections, present: np.ndarray) -> str:
    rows = np.isin(split.label, present)
    counts = np.bincount(split.frame[rows] * len(split.classes) + split.label[rows])
    if not (counts > MOST_DETECTIONS).any():
        return ""
    return f"COCO's AP reads only a frame's best {MOST_DETECTIONS} detections of a class, and some frames have more"


def _all_point_maps(split: MatchedDetections) -> list[Estimate]:
    """The all-point mAP at each of COCO's thresholds, from one pass over the resamples.

    That at 0.5 is not shared with `split_map`: this pass bins the scores differently, so the interval of the mAP would
    change with `accuracy.coco`.
    """
    flags = [(match.correct, match.ignored) for match in map(split.match_at, THRESHOLDS)]
    correct, ignored = (np.array(each) for each in zip(*flags, strict=True))
    by_class = [
        average_precisions(
            split.resamples,
            split.frame[rows],
            split.score[rows],
            correct[:, rows],
            ignored[:, rows],
            split.object_frame[own],
        )
        for rows, own in zip(split.rows_by_class, split.objects_by_class, strict=True)
    ]
    return [mean_ap(aps) for aps in zip(*by_class, strict=True)]
