"""Average precision of a split, class by class.

COCO's AP (Lin et al., 2014) comes from hotcoco: 101 recall points, ten IoU thresholds, 100 detections a class.
"""

from dataclasses import replace

import hotcoco
import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, as_xywh
from uqdet.metrics.average_precision import average_precision, mean_ap, noted_mean_ap
from uqdet.metrics.matched import MatchedDetections
from uqdet.metrics.matching import Match
from uqdet.stats.estimate import Estimate, mean_of
from uqdet.tables.labels import ANY_CLASS, is_distractor

_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_DETECTIONS_AT_ONCE = 20_000
_EVERYWHERE = (-1e6, -1e6, 3e6, 3e6)
_MOST = 100
"""Detections of one class in one frame that COCO's AP reads."""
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


def weighted_ap(split: MatchedDetections, aps: dict[str, Estimate]) -> Estimate:
    """The mean AP with each class weighted by its objects, so that rare classes cannot hide what was learned."""
    if split.objects.empty:
        return Estimate.missing("there are no objects")
    return Estimate(float(np.array([ap.value for ap in aps.values()])[split.object_label].mean()))


def coco_metrics(split: MatchedDetections) -> dict[str, Estimate]:
    """The values are hotcoco's. Their spread is that of the all-point AP at the same thresholds."""
    present = np.unique(split.object_label)
    if not len(present):
        return dict.fromkeys(COCO_METRICS, Estimate.missing("there are no objects"))
    batches = min(1 + len(split.score) // _DETECTIONS_AT_ONCE, len(present))
    precision = np.concatenate([_precision(split, numbers) for numbers in np.array_split(present, batches)])
    all_point = [
        mean_ap(class_aps(split, split.match_at(iou)).values()) for iou in _THRESHOLDS if split.statistics.resamples
    ]
    metrics = {}
    for name, (thresholds, size) in COCO_METRICS.items():
        values = precision[:, thresholds, :, size]
        defined = values[values >= 0]
        if not len(defined):
            metrics[name] = Estimate.missing("there are no objects of this size")
        elif size or not all_point:
            metrics[name] = Estimate(float(defined.mean()))
        else:
            metrics[name] = replace(mean_of(all_point[thresholds]), value=float(defined.mean()))
    return {name: each.noting(_own_limit(split, present)) if each.known else each for name, each in metrics.items()}


def _own_limit(split: MatchedDetections, present: np.ndarray) -> str:
    rows = np.isin(split.label, present)
    counts = np.bincount(split.frame[rows] * len(split.classes) + split.label[rows])
    if not (counts > _MOST).any():
        return ""
    return f"COCO's AP reads only a frame's best {_MOST} detections of a class, and some frames have more"


def _precision(split: MatchedDetections, numbers: np.ndarray) -> np.ndarray:
    """`(classes, thresholds, recalls, area ranges)`; -1 without objects. A few classes at a time bound the memory."""
    boxes = split.labels.boxes
    label, general = pd.Index(split.classes).get_indexer(boxes["label"]), (boxes["label"] == ANY_CLASS).to_numpy(bool)
    of_class = [np.flatnonzero((label == number) | general) for number in numbers]
    boxes, rows = boxes.iloc[np.concatenate(of_class)], np.flatnonzero(np.isin(split.label, numbers))
    xywh, distractor = as_xywh(boxes[CORNERS].to_numpy(float)), is_distractor(boxes)
    stated = boxes["area"].to_numpy(float) if "area" in boxes else np.full(len(boxes), np.nan)
    # COCO's rule ignores an object outside the range of areas, and a detection that matches it.
    areas = np.where(distractor, -1, np.where(np.isnan(stated), xywh[:, 2] * xywh[:, 3], stated))
    # A crowd over the whole frame excuses a class that the frame was not fully labelled for.
    unverified = rows[split.unverified[rows]]
    frames, classes = np.unique([split.frame[unverified], split.label[unverified]], axis=1)
    truth = hotcoco.COCO.from_arrays(
        images=[{"id": frame + 1, "width": 0, "height": 0} for frame in range(len(split.images))],
        categories=[{"id": number + 1, "name": str(number)} for number in numbers.tolist()],
        image_ids=np.r_[split.images.get_indexer(boxes["image"]), frames] + 1,
        category_ids=np.r_[np.repeat(numbers, [len(own) for own in of_class]), classes] + 1,
        boxes=np.vstack([xywh, np.tile(_EVERYWHERE, (len(frames), 1))]),
        area=np.r_[areas, np.ones(len(frames))],
        iscrowd=np.r_[boxes["ignore"].to_numpy(bool) & ~distractor, np.ones(len(frames), bool)],
    )
    results = np.column_stack(
        [split.frame[rows] + 1, as_xywh(split.boxes[rows]), split.score[rows], split.label[rows] + 1]
    )
    evaluation = hotcoco.COCOeval(truth, truth.load_res(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    accumulated = evaluation.eval
    assert accumulated is not None
    return np.moveaxis(np.asarray(accumulated["precision"])[..., -1], 2, 0)
