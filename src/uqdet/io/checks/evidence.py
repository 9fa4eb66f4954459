"""How well a sample of confident detections meets the labelled objects, and when one guess is clearly better."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from uqdet.core.boxes import CORNERS, paired_iou
from uqdet.tables.labels import Labels

HIT, TIGHT = 0.5, 0.75
"""The IoU at which a box meets an object, and one that chance hardly gives."""
_MARGIN = 0.1
_LEVEL = 0.01
_PER_FRAME = 200
_SORTED = 50_000


def outweighs(wins: int, losses: int) -> bool:
    """Whether the wins are three times the losses, and beyond chance by a sign test. It takes at least 7 to 0."""
    return bool(wins and wins >= 3 * losses and scipy.special.bdtrc(wins - 1, wins + losses, 0.5) < _LEVEL)


def confident(rows: pd.DataFrame, labels: Labels, max_pairs: int) -> pd.DataFrame:
    """The best few detections of some frames with objects, by falling score.

    Classes take turns to pick a frame, so that a rare class is seen as well as a common one.
    """
    if len(rows) > (most := max(_SORTED, 2 * len(labels.boxes))):  # sorting them all would take most of the time
        score = np.nan_to_num(rows["score"].to_numpy(float))
        rows = rows.iloc[np.flatnonzero(score >= np.partition(score, -most)[-most])]
    frame, images = pd.factorize(rows["image"])
    count = np.bincount(_objects_of(images, labels)[1], minlength=len(images))
    quota = np.where(count > 0, 2 * count + 5, 0)
    best = np.argsort(-rows["score"].to_numpy(float), kind="stable")
    best = best[_earlier_alike(frame[best]) < quota[frame[best]]]
    turns = np.argsort(_earlier_alike(pd.factorize(rows["label"])[0][best]), kind="stable")
    frames = pd.unique(frame[best[turns]])
    pairs = (np.bincount(frame[best], minlength=len(images)) * count)[frames]
    return rows.iloc[best[np.isin(frame[best], frames[pairs.cumsum() - pairs < max_pairs])]]


def _objects_of(images: pd.Index, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `labels.boxes` with the first objects of each image, by image, and that image's position."""
    frame = images.get_indexer(labels.boxes["image"])
    rows = np.flatnonzero((frame >= 0) & ~labels.boxes["ignore"].to_numpy(bool))
    rows = rows[_earlier_alike(frame[rows]) < _PER_FRAME]
    rows = rows[np.argsort(frame[rows], kind="stable")]
    return rows, frame[rows]


def _earlier_alike(keys: np.ndarray) -> np.ndarray:
    """Count the equal keys before each: `[7, 3, 7, 7]` gives `[0, 0, 1, 2]`.

    It starts faster than pandas' `cumcount`, which matters in a validation loop.
    """
    sizes, counts = np.bincount(keys), np.empty(len(keys), int)
    order = np.argsort(keys.astype(np.min_scalar_type(len(sizes))), kind="stable")
    counts[order] = np.arange(len(keys)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return counts


class Pairs:
    """Every pair of a detection and an object of the same frame, for testing guesses at what the boxes mean."""

    def __init__(self, images: pd.Series, labels: Labels) -> None:
        self.frame, frames = pd.factorize(images)
        self.rows, object_frame = _objects_of(frames, labels)
        objects = labels.boxes.iloc[self.rows]
        self.boxes, self.classes = objects[CORNERS].to_numpy(float), objects["label"].to_numpy(object)
        self._count = np.bincount(object_frame, minlength=len(frames))
        self.findable = int(np.minimum(self._count, np.bincount(self.frame, minlength=len(frames))).sum())
        """The most objects that these detections could find."""

    def indices(self, shift: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The detection and the object of each pair. With `shift`, the objects are those of another frame."""
        frame = (self.frame + shift) % max(len(self._count), 1)
        count, first = self._count[frame], (self._count.cumsum() - self._count)[frame]
        detection = np.repeat(np.arange(len(frame)), count)
        return detection, np.arange(len(detection)) + np.repeat(first - (count.cumsum() - count), count)

    def meet(self, boxes: np.ndarray, shift: int = 0) -> "Meeting":
        detection, target = self.indices(shift)
        overlap = paired_iou(boxes.take(detection, axis=0), self.boxes.take(target, axis=0))
        best, nearest = np.zeros(len(boxes)), np.full(len(boxes), -1)
        np.maximum.at(best, detection, overlap)
        is_best = (overlap == best[detection]) & (overlap >= HIT)
        nearest[detection[is_best]] = target[is_best]
        return Meeting(self, boxes, best, nearest)


@dataclass(frozen=True)
class Meeting:
    """How the boxes under one guess overlap the objects, whatever their class.

    Its methods count objects and not boxes, since several boxes often lie on one object.
    """

    pairs: Pairs
    boxes: np.ndarray
    iou: np.ndarray
    """`(detections,)` with the object that each overlaps most."""
    object: np.ndarray
    """`(detections,)` that object, or -1 below HIT."""

    def found(self, which: np.ndarray | bool = True) -> np.ndarray:
        """The distinct objects that the boxes meet, or that those of the mask `which` do."""
        return np.unique(self.object[(self.object >= 0) & which])

    def wins(self, other: "Meeting") -> np.ndarray:
        """The objects that these boxes overlap clearly better than the other guess's do."""
        return self.found(self.iou > other.iou + _MARGIN)

    @cached_property
    def quality(self) -> float:
        return float(self.iou[self.object >= 0].sum())

    @cached_property
    def is_tight(self) -> bool:
        """Whether the boxes fit at least half of the findable objects tightly."""
        return 2 * len(self.found(self.iou >= TIGHT)) >= max(self.pairs.findable, 1)

    @cached_property
    def finds_objects(self) -> bool:
        """Whether the boxes meet more objects than by luck.

        Any large box in the middle meets many objects, but it meets as many in the wrong frame.
        """
        if self.is_tight or not len(self.found()):
            return self.is_tight
        control = self.pairs.meet(self.boxes, shift=(self.pairs.frame.max() + 1) // 2)
        return outweighs(len(self.wins(control)), len(control.wins(self)))

    def clearly_beats(self, other: "Meeting", share: float = 0.1, few: int = 2) -> bool:
        """Whether this guess fits clearly better than the other.

        It must win on `share` of all objects, or on twice that share of one class's. If its boxes are tight and it
        never loses, `few` wins need no sign test.
        """
        wins, losses = self.wins(other), len(other.wins(self))
        if not losses and self.is_tight and len(self.found((self.iou >= TIGHT) & (other.iou < HIT))) >= few:
            return len(wins) >= share * self.pairs.findable
        if not outweighs(len(wins), losses):
            return False
        of_class = pd.Series(self.pairs.classes[wins]).value_counts()
        totals = pd.Series(self.pairs.classes).value_counts()[of_class.index]
        in_one_class = any(outweighs(count, losses) for count in of_class[of_class >= 2 * share * totals])
        return (len(wins) >= share * self.pairs.findable or in_one_class) and self.finds_objects
