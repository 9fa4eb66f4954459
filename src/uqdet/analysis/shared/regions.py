"""The two kinds of ignore region, for the metrics whose authors' code knows only COCO's crowds."""

import numpy as np
import pandas as pd

from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.core.boxes import CORNERS
from uqdet.core.labels import ANY_CLASS
from uqdet.metrics.matching import Boxes, share_inside


def crowds(split: MatchedDetections) -> tuple[Boxes, np.ndarray]:
    """The ignore regions of one class each, keyed by frame, and their classes."""
    boxes = split.labels.boxes
    return _keyed(split, boxes[boxes["ignore"].astype(bool) & (boxes["label"] != ANY_CLASS)])


def objects_and_crowds(split: MatchedDetections) -> tuple[Boxes, np.ndarray]:
    """Every box that has a class, in the labels' order and keyed by frame, and their classes."""
    return _keyed(split, split.labels.boxes[split.labels.boxes["label"] != ANY_CLASS])


def excused(split: MatchedDetections) -> np.ndarray:
    """Whether each detection lies half within a region that is ignored for every class."""
    regions, _ = _keyed(split, split.labels.boxes[split.labels.boxes["label"] == ANY_CLASS])
    return share_inside(Boxes(split.boxes, split.frame), regions) >= 0.5


def _keyed(split: MatchedDetections, boxes: pd.DataFrame) -> tuple[Boxes, np.ndarray]:
    label = pd.Index(split.classes, dtype="str").get_indexer(boxes["label"])
    return Boxes(boxes[CORNERS].to_numpy(float), split.images.get_indexer(boxes["image"])), label
