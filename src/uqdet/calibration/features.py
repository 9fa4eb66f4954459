"""What a results file says about a detection besides its score: its box, and how its neighbours agree with it.

Nothing here needs the image or its size. Calibration files name these features, so a released one never changes.
"""

import numpy as np
import pandas as pd

from uqdet.calibration.scores import logit
from uqdet.core.boxes import area, box_lengths
from uqdet.metrics.matching import Boxes, intersections
from uqdet.tables.detections import REQUIRED_COLUMNS, Detections

Features = dict[str, np.ndarray]
"""By name: `(n, 1)` for a detection, or `(n, 4)` for its left, top, right and bottom."""

_OVERLAPS = ("stronger", "weaker", "stronger_other", "weaker_other", "inside", "inside_other", "contains")
_OF_DETECTION = ("logit", "logit_over_0", "logit_over_3", "size", "aspect", "support", "mean_disagreement", *_OVERLAPS)
_OF_SIDE = ("length", "vertical", "top", "at_edge", "outermost", "disagreement", "outward", "inward", "agreement")
MATCH_FEATURES = (*_OF_DETECTION, "class_best", "class_mass")
BOX_FEATURES = tuple(factor + name for factor in ("", "disagreement*") for name in (*_OF_DETECTION, *_OF_SIDE))
"""What the neighbours' disagreement says depends on the box and on the neighbours, hence the products."""
OWN_STD = "own_std"
"""A further feature of a detector that gives standard deviations."""

_OUTWARD = np.array([-1, -1, 1, 1])
# A detection without neighbours counts as having a faint one whose sides lie a tenth of the box away.
_FAINT, _FAINT_GAP = 0.02, 0.1


def features_of(detections: Detections, counted: np.ndarray | None = None, std: np.ndarray | None = None) -> Features:
    """Only the `counted` rows (default: all) are anyone's neighbours. The order of the rows does not matter."""
    rows, boxes = detections.rows, detections.boxes
    score, lengths = rows["score"].to_numpy(float), box_lengths(boxes)
    frame, label = pd.factorize(rows["image"])[0], pd.factorize(rows["label"])[0]
    # Exact copies are one detection, as they are when results are read with labels.
    original = rows.groupby(REQUIRED_COLUMNS, sort=False).ngroup().to_numpy()
    is_first = ~pd.Series(original).duplicated().to_numpy()
    pool = np.flatnonzero(is_first if counted is None else is_first & counted)

    odds, log_lengths = logit(score), np.log(lengths)
    features = {
        "logit": odds,
        "logit_over_0": odds.clip(min=0),
        "logit_over_3": (odds - 3).clip(min=0),
        "size": log_lengths.mean(axis=1),
        "aspect": np.abs(log_lengths[:, 0] - log_lengths[:, 1]),
        "length": log_lengths,
        "vertical": np.broadcast_to([0.0, 1, 0, 1], boxes.shape),
        "top": np.broadcast_to([0.0, 1, 0, 0], boxes.shape),
        **_place(boxes, frame, pool),
        **_classmates(score, frame * (label.max(initial=0) + 1) + label, pool),
        **_neighbours(Boxes(boxes, frame), score, label, original, pool),
    }
    if std is not None:
        features[OWN_STD] = np.log(std / lengths)
    return {name: values[:, None] if values.ndim == 1 else values for name, values in features.items()}


def rows_of(features: Features, rows: np.ndarray) -> Features:
    return {name: values[rows] for name, values in features.items()}


def _place(boxes: np.ndarray, frame: np.ndarray, pool: np.ndarray) -> Features:
    """A side that the image's edge cuts is nearly exact. On the right and below, it is a whole number and outermost."""
    reach = np.full((frame.max(initial=0) + 1, 4), -np.inf)
    np.maximum.at(reach, frame[pool], boxes[pool] * _OUTWARD)
    outermost = boxes * _OUTWARD >= reach[frame] - 0.5
    whole = np.abs(boxes - boxes.round()) < 1e-3
    return {"outermost": 1.0 * outermost, "at_edge": 1.0 * np.hstack([boxes[:, :2] < 1, (outermost & whole)[:, 2:]])}


def _classmates(score: np.ndarray, frame_and_class: np.ndarray, pool: np.ndarray) -> Features:
    """The highest score and the sum of scores of the detection's class in its frame."""
    distinct, group = np.unique(frame_and_class, return_inverse=True)
    best = np.zeros(len(distinct))
    np.maximum.at(best, group[pool], score[pool])
    mass = np.bincount(group[pool], score[pool], len(distinct))
    return {"class_best": np.maximum(best[group], score), "class_mass": np.log1p(mass[group])}


def _neighbours(boxes: Boxes, score: np.ndarray, label: np.ndarray, original: np.ndarray, pool: np.ndarray) -> Features:
    """Where a detector is unsure of a side, weaker boxes survive NMS around the object, and differ in that side."""
    corners, count = boxes.corners, len(score)
    areas, lengths = area(corners), box_lengths(corners)
    largest = {name: np.zeros(count) for name in _OVERLAPS}
    support, trust = np.zeros(count), np.full(count, _FAINT)
    sums = {name: np.zeros((count, 4)) for name in ("disagreement", "outward", "inward", "agreement")}
    for own, neighbour, shared in intersections(boxes, Boxes(corners[pool], boxes.key[pool])):
        apart = original[own] != original[pool[neighbour]]
        own, other, shared = own[apart], pool[neighbour[apart]], shared[apart]
        iou = shared / (areas[own] + areas[other] - shared)
        same, stronger = label[own] == label[other], score[other] > score[own]
        for name, values in {
            "stronger": iou * (same & stronger),
            "weaker": iou * (same & ~stronger),
            "stronger_other": iou * (~same & stronger),
            "weaker_other": iou * score[other] * (~same & ~stronger),
            "inside": shared / areas[own] * score[other] * same,
            "inside_other": shared / areas[own] * score[other] * ~same,
            "contains": shared / areas[other] * score[other] * same,
        }.items():
            np.maximum.at(largest[name], own, values)
        gap = ((corners[other] - corners[own]) * _OUTWARD / lengths[own]).clip(-1, 1)
        ratio = score[other] / score[own].clip(min=1e-6)
        closeness, pull = iou**2 * np.sqrt(score[other]), (iou * same * np.sqrt(ratio))[:, None]
        support += np.bincount(own, iou * same * ratio, count)
        trust += np.bincount(own, closeness, count)
        for name, values in {
            "disagreement": closeness[:, None] * np.log((np.abs(gap) + 0.02) / _FAINT_GAP),
            "outward": pull * gap.clip(min=0),
            "inward": pull * (-gap).clip(min=0),
            "agreement": (iou > 0.1)[:, None] * np.exp(-np.abs(gap) / 0.03),
        }.items():
            sums[name] += np.column_stack([np.bincount(own, side, count) for side in values.T])
    disagreement = sums["disagreement"] / trust[:, None]
    return largest | {
        "support": np.log1p(support),
        "disagreement": disagreement,
        "mean_disagreement": disagreement.mean(axis=1),
        "outward": np.sqrt(sums["outward"]),
        "inward": np.sqrt(sums["inward"]),
        "agreement": np.log1p(sums["agreement"]),
    }
