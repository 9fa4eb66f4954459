"""What each wrong detection, and each missed object, comes closest to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.core.boxes import CORNERS
from uqdet.metrics.matching import Boxes, Overlaps, find_overlaps


@dataclass(frozen=True)
class Nearest:
    """One entry per row: the index of what it overlaps most, or -1, and their IoU."""

    index: np.ndarray
    iou: np.ndarray


def overlaps_across_classes(split: MatchedDetections) -> Overlaps:
    return find_overlaps(Boxes(split.boxes, split.frame), split.score, Boxes(split.object_boxes, split.object_frame), 0)


def nearest(own: np.ndarray, other: np.ndarray, iou: np.ndarray, count: int) -> Nearest:
    """From pairs, for each of `count` rows."""
    best = best_of_each(own, iou)
    index, overlap = np.full(count, -1), np.zeros(count)
    index[own[best]], overlap[own[best]] = other[best], iou[best]
    return Nearest(index, overlap)


def best_of_each(group: np.ndarray, value: np.ndarray) -> np.ndarray:
    """The position of each group's highest value; of equals, the first."""
    order = np.argsort(-value, kind="stable")
    return order[np.unique(group[order], return_index=True)[1]]


def match_tables(split: MatchedDetections) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The split's match table, and its missed objects.

    A wrong detection has the `best_iou` and `best_label` of the object that it overlaps most, of any class. A missed
    object has those and the `best_score` of the detection that it overlaps most.
    """
    pairs, match, rows = overlaps_across_classes(split), split.match, split.detections.rows.reset_index(drop=True)
    wrong = ~match.correct & ~match.ignored
    of_detection = nearest(pairs.detection, pairs.object, pairs.iou, len(rows))
    detections = split.match_table().assign(
        best_iou=np.where(wrong, of_detection.iou, np.nan),
        best_label=split.objects["label"].reindex(np.where(wrong, of_detection.index, -1)).array,
    )
    of_object = nearest(pairs.object, pairs.detection, pairs.iou, len(split.objects))
    closest = rows[["label", "score"]].reindex(of_object.index).add_prefix("best_").reset_index(drop=True)
    objects = split.objects[["image", "label", *CORNERS]].assign(best_iou=of_object.iou).join(closest)
    return detections, objects.drop(index=match.object[match.correct]).reset_index(drop=True)
