"""Which detection found which object, by COCO's rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uqdet.core.boxes import area

_PAIRS_AT_ONCE = 500_000
UNMATCHED = -1


def pairs_with_one_key(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of (index in `first`, index in `second`), in that order. No row of `first` spans two batches."""
    order = np.argsort(second, kind="stable")
    keys = second[order]
    rows = np.flatnonzero(np.isin(first, keys))
    start = np.searchsorted(keys, first[rows], "left")
    count = np.searchsorted(keys, first[rows], "right") - start
    cuts = np.searchsorted(count.cumsum(), np.arange(_PAIRS_AT_ONCE, count.sum(), _PAIRS_AT_ONCE))
    for batch in np.split(np.arange(len(count)), cuts):
        size = count[batch]
        left = np.repeat(rows[batch], size)
        yield left, order[np.arange(len(left)) + np.repeat(start[batch] - (size.cumsum() - size), size)]


def among_best(key: np.ndarray, score: np.ndarray, most: int) -> np.ndarray:
    """Whether each row is one of the `most` with the highest scores among those with its key."""
    keys, kept = np.sort(key), np.ones(len(key), bool)
    crowded = np.isin(key, keys[most:][keys[most:] == keys[: max(len(keys) - most, 0)]])
    kept[crowded] = rank_within(key[crowded], score[crowded]) < most
    return kept


def rank_within(key: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Each row's place among those with its key: 0 for the highest score, and of equals for the first."""
    order = np.lexsort((-score, key))
    rank = np.empty(len(key), int)
    rank[order] = np.arange(len(key)) - np.searchsorted(key[order], key[order])
    return rank


def rows_by_key(key: np.ndarray, count: int) -> list[np.ndarray]:
    """For each key from 0 to `count` - 1, its rows in rising order. One sort serves a thousand classes."""
    order = np.argsort(key.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.bincount(key, minlength=count).cumsum()[:-1]) if count else []


@dataclass(frozen=True)
class Boxes:
    """`(n, 4)` xyxy pixels. Only boxes with the same `(n,)` key, such as frame and class, can meet."""

    corners: np.ndarray
    key: np.ndarray


@dataclass(frozen=True)
class Overlaps:
    """Pairs of a detection and an object that overlap, with their IoU."""

    detection: np.ndarray
    object: np.ndarray
    iou: np.ndarray


@dataclass(frozen=True)
class Match:
    """Which object each detection found, with one entry for each detection."""

    object: np.ndarray
    """The index of its object, or UNMATCHED."""
    iou: np.ndarray
    """With that object; 0 without one."""
    ignored: np.ndarray
    """Unmatched and excused, as by an ignore region, so it counts neither way."""

    @cached_property
    def correct(self) -> np.ndarray:
        return self.object != UNMATCHED


def find_overlaps(detections: Boxes, score: np.ndarray, objects: Boxes, min_iou: float) -> Overlaps:
    """The pairs with at least `min_iou`, in the order in which they get to match."""
    parts = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    detection_area, object_area = area(detections.corners), area(objects.corners)
    for detection, target, shared in intersections(detections, objects):
        iou = shared / (detection_area[detection] + object_area[target] - shared)
        close = iou >= min_iou
        parts.append((detection[close], target[close], iou[close]))
    detection, target, iou = (np.concatenate(column) for column in zip(*parts, strict=True))
    # As complex numbers, two keys take one sort, which is quick since a detection's pairs are adjacent already.
    # It runs over the pairs in reverse, so that of equal overlaps the later object comes first.
    order = len(iou) - 1 - np.argsort((detection - 1j * iou)[::-1], kind="stable")
    order = order[np.argsort(-score[detection[order]], kind="stable")]
    return Overlaps(detection[order], target[order], iou[order])


def share_inside(detections: Boxes, regions: Boxes) -> np.ndarray:
    """`(detections,)` the largest share of each one's area that lies within one region."""
    share = np.zeros(len(detections.key))
    for detection, _, shared in intersections(detections, regions):
        np.maximum.at(share, detection, shared / area(detections.corners[detection]))
    return share


def assign(overlaps: Overlaps, inside_ignored: np.ndarray, min_iou: float) -> Match:
    """Match detections to objects: from the highest score down, each takes the free object that it overlaps most.

    No detection affects one with a higher score, so one match serves every score threshold.
    """
    eligible = np.flatnonzero(overlaps.iou >= min_iou)
    chosen = eligible[greedy(overlaps.detection[eligible], overlaps.object[eligible])]
    matched, iou = np.full(len(inside_ignored), UNMATCHED), np.zeros(len(inside_ignored))
    matched[overlaps.detection[chosen]] = overlaps.object[chosen]
    iou[overlaps.detection[chosen]] = overlaps.iou[chosen]
    return Match(matched, iou, (matched == UNMATCHED) & (inside_ignored >= min_iou))


def greedy(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The indices of the pairs that are taken if, in their order, each is taken unless one of its members is.

    A pair that is the earliest left of both its members is sure to be taken, so each round takes all of those.
    """
    left, is_taken = np.arange(len(first)), np.zeros(len(first), bool)
    sides = [(members, np.empty(members.max(initial=0) + 1, np.int32)) for members in (first, second)]
    while len(left):
        is_sure, is_free = np.ones(len(left), bool), np.ones(len(left), bool)
        earliest = []
        for members, table in sides:
            own = members[left]
            table[own] = len(first)
            np.minimum.at(table, own, left.astype(np.int32))
            earliest.append(table[own])
            is_sure &= earliest[-1] == left
        is_taken[left[is_sure]] = True
        for pair in earliest:
            is_free &= ~is_taken[pair]
        left = left[is_free]
    return np.flatnonzero(is_taken)


def intersections(first: Boxes, second: Boxes) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Batches of (index in `first`, index in `second`, shared area) for the pairs with one key that intersect."""
    if not len(second.key):  # as with most labels' ignore regions
        yield np.empty(0, int), np.empty(0, int), np.empty(0)
        return
    for left, right in pairs_with_one_key(first.key, second.key):
        shared = np.ones(len(left))
        for start, end in ((0, 2), (1, 3)):
            ends = np.minimum(first.corners[:, end][left], second.corners[:, end][right])
            length = ends - np.maximum(first.corners[:, start][left], second.corners[:, start][right])
            meet = np.flatnonzero(length > 0)
            left, right, shared = left[meet], right[meet], shared[meet] * length[meet]
        yield left, right, shared
