"""The precisions that COCO's AP averages (Lin et al., 2014), equal to those of pycocotools.

It reads the pairs that the split has already found, and so takes a fraction of the time that handing all boxes to
another tool does.
"""

import numpy as np

from uqdet.core.boxes import area
from uqdet.metrics.matched import MatchedDetections
from uqdet.metrics.matching import Overlaps, among_best, greedy

THRESHOLDS = np.linspace(0.5, 0.95, 10)
MOST_DETECTIONS = 100
"""COCO scores at most this many detections of one class in one frame."""
_AREAS = ((0, 1e10), (0, 32**2), (32**2, 96**2), (96**2, 1e10))
"""All, small, medium and large, each with both its ends."""
_RECALLS = np.linspace(0, 1, 101)


def coco_precision(split: MatchedDetections) -> np.ndarray:
    """`(areas, thresholds, classes)` the precision's mean over 101 recalls. NaN for a class without objects there."""
    classes = len(split.classes)
    kept = among_best(split.frame * classes + split.label, split.score, MOST_DETECTIONS)
    order = np.concatenate([rows[kept[rows]] for rows in split.ranked_by_class])
    place = np.full(len(kept), -1)
    place[order] = np.arange(len(order))
    label, in_crowd, detection_area = split.label[order], split.in_crowd[order], area(split.boxes)[order]
    starts, crowded = np.searchsorted(label, np.arange(classes)), np.flatnonzero(in_crowd >= THRESHOLDS[0])
    pairs, object_area = _pairs(split, place)
    result = np.empty((len(_AREAS), len(THRESHOLDS), classes))
    for size, (low, high) in enumerate(_AREAS):
        wanted, counted = ((each >= low) & (each <= high) for each in (object_area, detection_area))
        counted_before = np.append(0, counted.cumsum())
        needed = _hits_needed(np.bincount(split.object_label[wanted[: len(split.objects)]], minlength=classes))
        for number, threshold in enumerate(THRESHOLDS):
            hits, on_others = _match(pairs, wanted, in_crowd, threshold)
            not_false = np.sort(np.concatenate([hits, on_others, crowded[in_crowd[crowded] >= threshold]]))
            not_false = not_false[counted[not_false] & (np.diff(not_false, prepend=-1) > 0)]
            ends = (hits, starts[label[hits]])
            false_before = [counted_before[each] - np.searchsorted(not_false, each) for each in ends]
            result[size, number] = _mean_precision(label[hits], false_before[0] - false_before[1], needed)
    return result


def _pairs(split: MatchedDetections, place: np.ndarray) -> tuple[Overlaps, np.ndarray]:
    """The overlaps of detections, by their `place`, with objects and distractors, and the areas of those.

    A distractor's area is NaN.
    """
    own, other = split.overlaps_from(THRESHOLDS[0]), split.distractor_overlaps
    detection, iou = place[np.append(own.detection, other.detection)], np.append(own.iou, other.iou)
    target = np.append(own.object, other.object + len(split.objects))
    order = np.flatnonzero((detection >= 0) & (iou >= THRESHOLDS[0]))
    order = order[np.lexsort((-target[order], -iou[order], detection[order]))]
    areas = area(split.object_boxes)
    if "area" in split.objects:
        stated = split.objects["area"].to_numpy(float)
        areas = np.where(np.isnan(stated), areas, stated)
    distractors = np.full(other.object.max(initial=-1) + 1, np.nan)
    return Overlaps(detection[order], target[order], iou[order]), np.append(areas, distractors)


def _match(
    pairs: Overlaps, wanted: np.ndarray, in_crowd: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """The detections that find a `wanted` object, in order, and of the rest those that find another."""
    close = np.flatnonzero(pairs.iou >= threshold)
    is_wanted = wanted[pairs.object[close]]
    first, second = close[is_wanted], close[~is_wanted]
    hits = pairs.detection[first[greedy(pairs.detection[first], pairs.object[first])]]
    detection = pairs.detection[second]
    # A detection that fits a crowd better leaves the object free for the next one.
    second = second[~np.isin(detection, hits, kind="table") & (pairs.iou[second] > in_crowd[detection])]
    return hits, pairs.detection[second[greedy(pairs.detection[second], pairs.object[second])]]


def _hits_needed(objects: np.ndarray) -> np.ndarray:
    """`(classes, recalls)` the fewest right detections that reach each recall; 0 for a class without objects."""
    count = objects.clip(min=1)[:, None]
    near = np.rint(_RECALLS * count).astype(int)
    return np.where(objects[:, None] > 0, (near + (near / count < _RECALLS)).clip(min=1), 0)


def _mean_precision(label: np.ndarray, false_before: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """`(classes,)` from the right detections, by class and falling score, and the false ones that rank above each."""
    starts = np.searchsorted(label, np.arange(len(needed) + 1))
    right = np.arange(1, len(label) + 1) - starts[label]
    # Later classes are lowered, so that one running maximum gives the envelope of each.
    envelope = np.maximum.accumulate((right / (right + false_before) - label)[::-1])[::-1] + label
    is_reached = needed <= np.diff(starts)[:, None]
    precision = np.append(envelope, 0)[np.where(is_reached, starts[:-1, None] + needed - 1, -1)]
    return np.where(needed[:, 0] > 0, precision.mean(axis=1), np.nan)
