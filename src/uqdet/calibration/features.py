"""Detections as arrays, and the features that the learned models read: of each box, and of its neighbours.

Nothing here needs the image or its size. Calibration files name these features, so a released one never changes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from uqdet.calibration.neighbours import OVERLAPS, Neighbours, Table, Totals, originals, packed, totals
from uqdet.core.boxes import box_lengths

if TYPE_CHECKING:
    from uqdet.tables.detections import Detections

OF_DETECTION = ("logit", "logit_over_0", "logit_over_3", "size", "aspect", "support", "mean_disagreement", *OVERLAPS)
OF_SIDE = ("length", "vertical", "top", "at_edge", "outermost", "disagreement", "outward", "inward", "agreement")
MATCH_FEATURES = (*OF_DETECTION, "class_best", "class_mass")
PRODUCTS = tuple(f"disagreement*{name}" for name in (*OF_DETECTION, *OF_SIDE))
"""What the neighbours' disagreement says depends on the box and on the neighbours, hence the products."""
BOX_FEATURES = (*OF_DETECTION, *OF_SIDE, *PRODUCTS)
OWN_STD = "own_std"
"""A further feature of a detector that gives standard deviations."""
SIDE_TERMS = (*PRODUCTS, *OF_SIDE, OWN_STD)

_VERTICAL_AND_TOP = np.array([[0.0], [1], [0], [1], [0], [1], [0], [0]])
_BENDS = np.array([[0.0], [3]])
_ROWS_AT_ONCE = 512
_FAINT = 0.02
"""A detection without neighbours counts as having one with this closeness, whose sides lie the usual gap away."""


@dataclass(frozen=True)
class Features:
    """The features of `n` detections. `features[name]` is `(n, 1)`, or `(n, 4)` for left, top, right and bottom."""

    of_detection: np.ndarray
    """`(MATCH_FEATURES, n)`"""
    of_side: np.ndarray | None
    """`(OF_SIDE, 4, n)`, and then OWN_STD if the detector gives standard deviations."""

    @classmethod
    def of(cls, own: Table, near: Totals, std: np.ndarray | None, of_sides: bool) -> Self:
        """Compute the features, using only operations that `tracing.Symbol` has. `std` is `(4, n)`."""
        odds, length = logit(own.score), np.log(own.lengths)
        width, height, best, mass = length[:1], length[1:2], near.of_frame[:1], near.of_frame[1:2]
        disagreement = near.summed[2:6] / (near.summed[1:2] + _FAINT)
        rows = [odds, np.maximum(odds - _BENDS, 0.0), (width + height) / 2, np.abs(width - height)]
        rows += [np.log1p(near.summed[:1]), np.add.reduce(disagreement, keepdims=True) / 4, near.largest]
        rows += [np.maximum(best, own.score), np.log1p(np.where(mass > 0.0, mass, own.score))]
        if not of_sides:
            return cls(np.concatenate(rows), None)
        # A side at the image's edge is nearly exact. The image's size is unknown, so on the right and below an
        # outermost whole number is taken for the edge.
        passed, far = near.of_frame[2:], own.outward[2:]
        at_edge = [own.outward[:2] > -1.0, (np.abs(far - np.rint(far)) < 1e-3) & (passed[2:] == 0.0)]
        sides = [length, _VERTICAL_AND_TOP + 0.0 * odds, *at_edge, 1.0 - passed, disagreement]
        sides += [np.sqrt(near.summed[6:14]), np.log1p(near.summed[14:])]
        if std is not None:
            sides.append(np.log(std / own.lengths))
        return cls(np.concatenate(rows), np.concatenate(sides).reshape(len(OF_SIDE) + (std is not None), 4, -1))

    def __getitem__(self, name: str) -> np.ndarray:
        if name in MATCH_FEATURES:
            return self.of_detection[MATCH_FEATURES.index(name), :, None]
        assert self.of_side is not None
        factor, _, own = name.rpartition("*")
        return self[factor] * self[own] if factor else self.of_side[(*OF_SIDE, OWN_STD).index(name)].T

    def take(self, rows: np.ndarray | slice) -> "Features":
        return Features(self.of_detection[:, rows], None if self.of_side is None else self.of_side[..., rows])

    @property
    def log_lengths(self) -> np.ndarray:
        """`(4, n)` the feature `length`."""
        assert self.of_side is not None
        return self.of_side[0]

    @cached_property
    def side_terms(self) -> np.ndarray:
        """`(SIDE_TERMS, 4, n)`, without the last if the detector gives no standard deviations."""
        assert self.of_side is not None
        place = OF_SIDE.index("disagreement")
        factor, of_detection = self.of_side[place : place + 1], self.of_detection[: len(OF_DETECTION), None]
        return np.concatenate([factor * of_detection, factor * self.of_side[: len(OF_SIDE)], self.of_side])


@dataclass(frozen=True)
class DetectionArrays:
    """`n` detections as the arrays that a calibration reads."""

    boxes: np.ndarray
    """`(n, 4)` xyxy pixels."""
    score: np.ndarray
    frame: np.ndarray
    label: np.ndarray
    """`(n,)` each. Frames are numbered from 0, and labels index `classes`."""
    classes: Sequence[str]
    std: np.ndarray | None = None
    """`(n, 4)` pixels: the detector's own standard deviations."""
    features: Features | None = None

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

    def per_class(self, values: Sequence[float]) -> np.ndarray:
        """Give each detection its class's value. `values` has one for each of `classes`."""
        return np.array(values, float)[self.label]

    def feature_batches(self) -> Iterable[Features]:
        """The features in batches that are small enough to stay in the processor's cache."""
        assert self.features is not None
        if len(self.score) <= _ROWS_AT_ONCE:
            return [self.features]
        starts = range(0, len(self.score), _ROWS_AT_ONCE)
        return (self.features.take(slice(start, start + _ROWS_AT_ONCE)) for start in starts)

    def take(self, rows: np.ndarray) -> Self:
        arrays = {name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, **arrays, features=self.features and self.features.take(rows))

    def with_features(
        self,
        rows: np.ndarray | None = None,
        counted: np.ndarray | bool = True,
        of_sides: bool = True,
        neighbours: Neighbours = "stronger",
    ) -> "DetectionArrays":
        """The detections at the indices `rows`, or all, with their features.

        Their neighbours are among the detections that the mask `counted` marks, in or outside of `rows`.
        Without `of_sides` it is faster, and serves only for MATCH_FEATURES.
        """
        original = originals(self.frame, self.label, self.boxes, self.score)
        counted = (original == np.arange(len(original))) & counted
        table = packed(
            np.ascontiguousarray(self.boxes.T), self.score[None], self.label[None], original[None], counted[None]
        )
        near = totals(table, self.frame, rows, neighbours, of_sides)
        own, table = (self, table) if rows is None else (self.take(rows), table.take(rows, 1))
        features = Features.of(Table.of(table), near, None if own.std is None else own.std.T, of_sides)
        return DetectionArrays(own.boxes, own.score, own.frame, own.label, own.classes, own.std, features)


def logit(score: np.ndarray) -> np.ndarray:
    inside = np.minimum(np.maximum(score, 1e-6), 1 - 1e-6)
    return np.log(inside) - np.log1p(-inside)
