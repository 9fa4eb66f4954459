"""Detections as arrays, and the features that the learned models read: of each box, and of its neighbours.

Nothing here needs the image or its size. Calibration files name these features, so a released one never changes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from uqdet.core.boxes import area, box_lengths
from uqdet.metrics.matching import rows_by_key

if TYPE_CHECKING:
    from uqdet.tables.detections import Detections

Features = dict[str, np.ndarray]
"""By name: `(n, 1)` for a detection, or `(n, 4)` for its left, top, right and bottom."""

Neighbours = Literal["all", "stronger"]
"""Which detections of its frame a detection's features read. With "stronger", those with at least its score, so that
cutting the results at any score changes nothing."""

_OVERLAPS = ("stronger", "weaker", "stronger_other", "weaker_other", "inside", "inside_other", "contains")
_OF_DETECTION = ("logit", "logit_over_0", "logit_over_3", "size", "aspect", "support", "mean_disagreement", *_OVERLAPS)
_OF_SIDE = ("length", "vertical", "top", "at_edge", "outermost", "disagreement", "outward", "inward", "agreement")
MATCH_FEATURES = (*_OF_DETECTION, "class_best", "class_mass")
BOX_FEATURES = tuple(factor + name for factor in ("", "disagreement*") for name in (*_OF_DETECTION, *_OF_SIDE))
"""What the neighbours' disagreement says depends on the box and on the neighbours, hence the products."""
OWN_STD = "own_std"
"""A further feature of a detector that gives standard deviations."""

_PAIRS_AT_ONCE = 20_000
"""Arrays of this many pairs stay in the processor's cache."""
_OUTWARD = np.array([-1, -1, 1, 1])
# A detection without neighbours counts as having a faint one whose sides lie a tenth of the box away.
_FAINT, _FAINT_GAP = 0.02, 0.1


@dataclass(frozen=True)
class DetectionArrays:
    """What a calibration reads of `n` detections."""

    boxes: np.ndarray
    """`(n, 4)` xyxy pixels."""
    score: np.ndarray
    frame: np.ndarray
    label: np.ndarray
    """`(n,)` each. Frames are numbered from 0, and labels index `classes`."""
    classes: Sequence[str]
    std: np.ndarray | None = None
    """`(n, 4)` pixels: the detector's own standard deviations."""
    features: Features = field(default_factory=dict)

    @classmethod
    def of(cls, detections: "Detections", min_std: float) -> Self:
        """Frames and classes are numbered in order of name. Standard deviations are raised to `min_std`."""
        rows, variance = detections.rows, detections.box_variance()
        (frame, _), (label, classes) = (rows[column].factorize(sort=True) for column in ("image", "label"))
        std = None if variance is None else np.sqrt(variance.clip(min=min_std**2))
        return cls(detections.boxes, rows["score"].to_numpy(float), frame, label, list(classes), std)

    @property
    def lengths(self) -> np.ndarray:
        return box_lengths(self.boxes)

    def take(self, rows: np.ndarray) -> Self:
        arrays = {name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, **arrays, features={name: values[rows] for name, values in self.features.items()})

    def with_features(
        self,
        rows: np.ndarray,
        counted: np.ndarray | bool = True,
        of_sides: bool = True,
        neighbours: Neighbours = "stronger",
    ) -> Self:
        """The detections at the indices `rows`, with their features.

        Their neighbours are among the detections that the mask `counted` marks, in or outside of `rows`.
        Without `of_sides` it is faster, and serves only for MATCH_FEATURES.
        """
        # Exact copies are one detection, as they are when results are read with labels.
        table = np.ascontiguousarray(np.column_stack([self.frame, self.label, self.boxes, self.score]), float)
        as_bytes = table.view(f"V{table.itemsize * table.shape[1]}")[:, 0]  # which sort far faster than rows
        _, first, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
        original = first[copy_of]
        pool = np.flatnonzero((original == np.arange(len(original))) & counted)
        own = self.take(rows)
        # A neighbour counts if its rank is not behind the detection's.
        rank = np.unique(-self.score, return_inverse=True)[1] if neighbours == "stronger" else np.zeros_like(self.frame)
        odds, log_lengths = logit(own.score), np.log(own.lengths)
        features = {
            "logit": odds,
            "logit_over_0": odds.clip(min=0),
            "logit_over_3": (odds - 3).clip(min=0),
            "size": log_lengths.mean(axis=1),
            "aspect": np.abs(log_lengths[:, 0] - log_lengths[:, 1]),
            "length": log_lengths,
            "vertical": np.broadcast_to([0.0, 1, 0, 1], own.boxes.shape),
            "top": np.broadcast_to([0.0, 1, 0, 0], own.boxes.shape),
            **(_place(self, rows, pool, rank) if of_sides else {}),
            **_classmates(self, rows, pool, rank),
            **_neighbours(self, rows, pool, rank, original, of_sides),
        }
        if own.std is not None:
            features[OWN_STD] = np.log(own.std / own.lengths)
        return replace(
            own, features={name: each[:, None] if each.ndim == 1 else each for name, each in features.items()}
        )


def logit(score: np.ndarray) -> np.ndarray:
    inside = score.clip(1e-6, 1 - 1e-6)
    return np.log(inside) - np.log1p(-inside)


def _over_group(
    total: np.ufunc, values: np.ndarray, group: np.ndarray, rank: np.ndarray, rows: np.ndarray, pool: np.ndarray
) -> np.ndarray:
    """For each of `rows`, the sum or the maximum of `values` over those of `pool` in its group, up to its own rank."""
    key = group * (rank.max(initial=0) + 1) + rank
    pool = pool[np.argsort(key[pool], kind="stable")]
    running, step = values[pool], 1
    # Each round doubles the number of earlier entries of its group that an entry has taken in.
    while len(later := step + np.flatnonzero(group[pool[step:]] == group[pool[:-step]])):
        running[later] = total(running[later], running[later - step])
        step *= 2
    last = np.searchsorted(key[pool], key[rows], "right") - 1
    has_any = np.append(group[pool], -1)[last] == group[rows]
    result = values[rows]
    result[has_any] = running[last[has_any]]
    return result


def _place(found: DetectionArrays, rows: np.ndarray, pool: np.ndarray, rank: np.ndarray) -> Features:
    """Whether each side is its frame's outermost, and whether it lies at the image's edge, where it is nearly exact.

    The image's size is unknown, so on the right and below an outermost whole number is taken for the edge.
    """
    boxes, reach = found.boxes[rows], _over_group(np.maximum, found.boxes * _OUTWARD, found.frame, rank, rows, pool)
    outermost = boxes * _OUTWARD >= reach - 0.5
    whole = np.abs(boxes - boxes.round()) < 1e-3
    return {"outermost": 1.0 * outermost, "at_edge": 1.0 * np.hstack([boxes[:, :2] < 1, (outermost & whole)[:, 2:]])}


def _classmates(found: DetectionArrays, rows: np.ndarray, pool: np.ndarray, rank: np.ndarray) -> Features:
    """The highest score and the sum of scores of the detection's class in its frame."""
    group = found.frame * len(found.classes) + found.label
    best, mass = (_over_group(total, found.score, group, rank, rows, pool) for total in (np.maximum, np.add))
    return {"class_best": np.maximum(best, found.score[rows]), "class_mass": np.log1p(mass)}


def _neighbours(
    found: DetectionArrays, rows: np.ndarray, pool: np.ndarray, rank: np.ndarray, original: np.ndarray, of_sides: bool
) -> Features:
    """How much each detection overlaps its neighbours, and how far their sides differ from its own.

    Where a detector is unsure of a side, several boxes survive NMS around the object, and differ in that side.
    """
    # Sides come first in these arrays, since NumPy is several times slower over a last axis of four.
    outward, lengths = (found.boxes * _OUTWARD).T.copy(), found.lengths.T.copy()
    areas, score, label = area(found.boxes), found.score, found.label
    totals = {name: np.zeros(len(rows)) for name in (*_OVERLAPS, "support", "closeness", "mean_disagreement")}
    if of_sides:
        totals |= {name: np.zeros((4, len(rows))) for name in ("disagreement", "outward", "inward", "agreement")}
    for row, other in _overlapping(found, rows, pool, rank):
        own = rows[row]
        own_sides, other_sides = outward.take(own, 1), outward.take(other, 1)
        common = np.minimum(own_sides, other_sides)
        # Neither a detection nor its copy is its own neighbour.
        shared = (common[0] + common[2]) * (common[1] + common[3]) * (original[own] != other)
        own_area, other_area, own_score, other_score = areas[own], areas[other], score[own], score[other]
        iou, inside = shared / (own_area + other_area - shared), shared / own_area * other_score
        same, stronger = label[own] == label[other], other_score > own_score
        same_iou, ratio = iou * same, other_score / np.maximum(own_score, 1e-6)
        other_iou, closeness = iou - same_iou, iou**2 * np.sqrt(other_score)
        gap = ((other_sides - own_sides) / lengths.take(own, 1)).clip(-1, 1)
        spread = np.abs(gap) + 0.02
        of_pairs = {
            "stronger": same_iou * stronger,
            "weaker": same_iou * ~stronger,
            "stronger_other": other_iou * stronger,
            "weaker_other": other_iou * other_score * ~stronger,
            "inside": inside * same,
            "inside_other": inside * ~same,
            "contains": shared / other_area * other_score * same,
            "support": same_iou * ratio,
            "closeness": closeness,
            "mean_disagreement": closeness * np.log(spread.prod(axis=0) / _FAINT_GAP**4) / 4,
        }
        if of_sides:
            pull = same_iou * np.sqrt(ratio)
            of_pairs |= {
                "disagreement": closeness * np.log(spread / _FAINT_GAP),
                "outward": pull * gap.clip(min=0),
                "inward": pull * (-gap).clip(min=0),
                "agreement": (iou > 0.1) * np.exp(-np.abs(gap) / 0.03),
            }
        starts = np.flatnonzero(np.diff(row, prepend=-1))  # all pairs of a row lie together, in one batch
        for name, values in of_pairs.items():
            totals[name][..., row[starts]] = (np.maximum if name in _OVERLAPS else np.add).reduceat(values, starts, -1)
    weight = _FAINT + totals.pop("closeness")
    totals |= {"support": np.log1p(totals["support"]), "mean_disagreement": totals["mean_disagreement"] / weight}
    if of_sides:
        totals |= {"disagreement": totals["disagreement"] / weight, "agreement": np.log1p(totals["agreement"])}
        totals |= {name: np.sqrt(totals[name]) for name in ("outward", "inward")}
    return {name: values.T for name, values in totals.items()}


def _overlapping(found: DetectionArrays, rows: np.ndarray, pool: np.ndarray, rank: np.ndarray) -> Iterator[np.ndarray]:
    """`(2, pairs)` batches of a place in `rows`, and a detection of `pool` that overlaps that one in its frame."""
    (x1, y1, x2, y2), has_area = found.boxes.T, area(found.boxes) > 0
    places, pool, frames = np.flatnonzero(has_area[rows]), pool[has_area[pool]], found.frame.max(initial=-1) + 1
    batch, size = [], 0
    for mine, theirs in zip(*(rows_by_key(found.frame[each], frames) for each in (rows[places], pool)), strict=True):
        others, step = pool[theirs], max(10 * _PAIRS_AT_ONCE // max(len(theirs), 1), 1)
        for start in range(0, len(mine), step):
            own = rows[part := places[mine[start : start + step]], None]
            meet = (x1[own] < x2[others]) & (x1[others] < x2[own]) & (y1[own] < y2[others]) & (y1[others] < y2[own])
            left, right = np.divmod(np.flatnonzero(meet & (rank[others] <= rank[own])), len(others))
            batch.append([part[left], others[right]])
            if (size := size + len(left)) >= _PAIRS_AT_ONCE:
                yield np.hstack(batch)
                batch, size = [], 0
    if batch:
        yield np.hstack(batch)
