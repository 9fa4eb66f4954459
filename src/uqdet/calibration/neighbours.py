"""Comparing each detection with its neighbours, the other detections of its frame, for the learned models' features.

Detections run along the last axis, since NumPy is several times slower over a last axis of four. `packed`, `of_frame`
and `of_pairs` use only operations that `tracing.Symbol` has, so the ONNX graph is made from the same code.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

Neighbours = Literal["all", "stronger"]
"""Which detections of its frame a detection's features read. With "stronger", those with at least its score, so that
cutting the results at any score changes nothing."""

OVERLAPS = ("stronger", "weaker", "stronger_other", "weaker_other", "inside", "inside_other", "contains")
USUAL_GAP = 0.1
"""The disagreement of two boxes on a side is 0 where they differ by about this share of the box."""
_OUTWARD = np.array([[-1.0], [-1], [1], [1]])
_PAIRS_AT_ONCE = 2**16


class Table(NamedTuple):
    """Named views of the rows of a `packed` array. `outward`, `lengths` and `opposite` have a row for each side."""

    outward: np.ndarray
    """-x1, -y1, x2, y2: a side that lies further out is larger."""
    lengths: np.ndarray
    area: np.ndarray
    score: np.ndarray
    label: np.ndarray
    original: np.ndarray
    """A number that only a detection and its exact copies share."""
    strength: np.ndarray
    """The score, or -1 for a detection that counts as nobody's neighbour."""
    opposite: np.ndarray
    """-x2, -y2, x1, y1. Another box overlaps this one if all of its `outward` are larger."""

    @classmethod
    def of(cls, rows: np.ndarray) -> "Table":
        return cls(rows[:4], rows[4:8], rows[8:9], rows[9:10], rows[10:11], rows[11:12], rows[12:13], rows[13:])


_ROWS_OF_PAIRS = 12
"""`of_pairs` reads no `strength` and no `opposite`."""


class Totals(NamedTuple):
    """`(rows, n)` each: what `of_frame` gives, and what `of_pairs` gives, totalled over each detection's pairs."""

    of_frame: np.ndarray
    largest: np.ndarray
    summed: np.ndarray


def packed(
    corners: np.ndarray, score: np.ndarray, label: np.ndarray, original: np.ndarray, counted: np.ndarray
) -> np.ndarray:
    """Stack a `Table` into one array, so that one `take` selects detections. `corners` is `(4, n)`, others `(1, n)`."""
    outward = corners * _OUTWARD
    extent, inward = outward[:2] + outward[2:], -outward
    lengths, area = np.maximum(extent, 1.0), np.maximum(extent[:1] * extent[1:], 1e-30)
    strength = np.where(counted, score, -1.0)
    return np.concatenate([outward, lengths, lengths, area, score, label, original, strength, inward[2:], inward[:2]])


def of_frame(own: Table, other: Table, neighbours: Neighbours, of_sides: bool) -> tuple[np.ndarray, np.ndarray]:
    """Compare detections with those of their frame, which run along the last axis.

    Returns the highest score and the sum of scores in each detection's class, and with `of_sides` whether another box
    passes each of its sides; and which of the others it reads.
    """
    reads = other.strength >= (own.score if neighbours == "stronger" else 0 * own.score)
    classmates = (reads & (own.label == other.label)) * other.score
    rows = [np.maximum.reduce(classmates, -1), np.add.reduce(classmates, -1)]
    if of_sides:
        rows.append(np.logical_or.reduce((other.outward - 0.5 > own.outward) & reads, -1))
    return np.concatenate(rows), reads


def of_pairs(own: Table, other: Table, of_sides: bool) -> tuple[np.ndarray, np.ndarray]:
    """How much two boxes overlap, and how far their sides differ. All is 0 for boxes that do not meet, and for copies.

    Where a detector is unsure of a side, several boxes survive NMS around the object, and differ in that side.
    Returns the rows of OVERLAPS, of which a detection takes the largest, and the rows that it sums: support,
    closeness, four of disagreement, and with `of_sides` four each of outward, inward and agreement.
    """
    common = np.minimum(own.outward, other.outward)
    extent = np.maximum(common[:2] + common[2:], 0.0)
    shared = extent[:1] * extent[1:] * (own.original != other.original)
    iou = shared / np.maximum(own.area + other.area - shared, 1e-30)
    same, stronger = (own.label == other.label).astype(float), (other.score > own.score).astype(float)
    same_iou, weighted = iou * same, shared * other.score
    other_iou, inside = iou - same_iou, weighted / own.area
    stronger_same, stronger_other, inside_same = same_iou * stronger, other_iou * stronger, inside * same
    weaker_other, contains = (other_iou - stronger_other) * other.score, weighted / other.area * same
    overlaps = [stronger_same, same_iou - stronger_same, stronger_other, weaker_other]
    overlaps += [inside_same, inside - inside_same, contains]

    ratio, closeness = other.score / np.maximum(own.score, 1e-6), iou * iou * np.sqrt(other.score)
    gap = (other.outward - own.outward) / own.lengths
    distance = np.minimum(np.abs(gap), 1.0)
    summed = [same_iou * ratio, closeness, closeness * np.log((distance + 0.02) / USUAL_GAP)]
    if of_sides:
        pulled = same_iou * np.sqrt(ratio) * distance
        outward = pulled * (gap > 0.0)
        summed += [outward, pulled - outward, (iou > 0.1) * np.exp(distance / -0.03)]
    return np.concatenate(overlaps), np.concatenate(summed)


def totals(
    table: np.ndarray, frame: np.ndarray, rows: np.ndarray | None, neighbours: Neighbours, of_sides: bool
) -> Totals:
    """Compute the `Totals` of the `packed` detections at `rows`, or of all. `frame` numbers their frames from 0."""
    if rows is None and 0 < len(frame) ** 2 <= _PAIRS_AT_ONCE and not np.count_nonzero(frame):
        return _totals_of_block(table[:, None], table[:, None], neighbours, of_sides)
    rows = np.arange(len(frame)) if rows is None else rows
    heights = (6, len(OVERLAPS), 18) if of_sides else (2, len(OVERLAPS), 6)
    whole = Totals(*(np.empty((height, len(rows))) for height in heights))
    for places, others in _blocks(frame, rows):
        block = _totals_of_block(table.take(rows[places], 1), table.take(others, 1), neighbours, of_sides)
        for target, values in zip(whole, block, strict=True):
            target[:, places.ravel()] = values
    return whole


def originals(frame: np.ndarray, label: np.ndarray, boxes: np.ndarray, score: np.ndarray) -> np.ndarray:
    """For each detection, the index of the first that is exactly like it.

    Copies do not count as neighbours, since a fit, which reads with labels, never sees them.
    """
    original = np.arange(len(score))
    # One number rules most detections out, so that few are compared in full.
    digest = score + boxes[:, 0] + np.pi * frame
    ordered = digest[digest.argsort()]
    if np.count_nonzero(repeats := ordered[1:] == ordered[:-1]):
        rows, first = np.flatnonzero(np.isin(digest, ordered[1:][repeats])), dict[tuple[float, ...], int]()
        values = np.column_stack([frame[rows], label[rows], boxes[rows], score[rows]]).tolist()
        original[rows] = [first.setdefault(tuple(each), row) for each, row in zip(values, rows.tolist(), strict=True)]
    return original


def _blocks(frame: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Stack frames with equally many detections, so that their pairs are computed together.

    Yields `(frames, k)` places in `rows`, and `(frames, n)` the indices of all detections of those frames. A frame with
    fewer than k of `rows` repeats its last.
    """
    sizes = np.bincount(frame)
    asked = np.bincount(frame[rows], minlength=len(sizes))
    members, places = frame.argsort(kind="stable"), frame[rows].argsort(kind="stable")
    first_member, first_place = sizes.cumsum() - sizes, asked.cumsum() - asked
    for size in np.unique(sizes[asked > 0]).tolist():
        alike = np.flatnonzero((sizes == size) & (asked > 0))
        alike = alike[np.argsort(-asked[alike], kind="stable")]
        while len(alike):
            most, step = asked[alike[0]], max(_PAIRS_AT_ONCE // size, 1)
            stack, alike = np.split(alike[:, None], [max(step // most, 1)])
            alike, others = alike[:, 0], members[first_member[stack] + np.arange(size)]
            own = places[first_place[stack] + np.minimum(np.arange(most), asked[stack] - 1)]
            for start in range(0, most, step):
                yield own[:, start : start + step], others


def _totals_of_block(own: np.ndarray, others: np.ndarray, neighbours: Neighbours, of_sides: bool) -> Totals:
    """The totals of one stack: `own` is `(table, frames, k)`, and `others` is `(table, frames, n)`."""
    (_, frames, asked), size = own.shape, others.shape[2]
    left, right = Table.of(own[..., None]), Table.of(others[:, :, None])
    in_frame, reads = of_frame(left, right, neighbours, of_sides)
    # Its pair with itself adds nothing, and leaves no detection without a pair to total over.
    paired = np.logical_and.reduce(right.outward > left.opposite, keepdims=True) & reads
    paired |= left.original == right.original
    row, other = np.divmod(paired.ravel().nonzero()[0], size)
    if frames > 1:
        other += row // asked * size
    first = Table.of(own[:_ROWS_OF_PAIRS].reshape(_ROWS_OF_PAIRS, -1).take(row, 1))
    second = Table.of(others[:_ROWS_OF_PAIRS].reshape(_ROWS_OF_PAIRS, -1).take(other, 1))
    overlaps, summed = of_pairs(first, second, of_sides)
    starts = row.searchsorted(np.arange(frames * asked))
    largest, summed = np.maximum.reduceat(overlaps, starts, 1), np.add.reduceat(summed, starts, 1)
    return Totals(in_frame.reshape(len(in_frame), -1), largest, summed)
