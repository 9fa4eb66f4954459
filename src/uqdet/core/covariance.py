"""A box's covariance as a row of numbers, in NumPy or torch.

A row holds the variances of left, top, right and bottom. A full covariance adds the six pairs of sides, in the order
of PAIRS. So `row[..., :4]` is always the diagonal, and rows can be summed and averaged.
"""

from itertools import combinations
from typing import Any, TypeVar

import numpy as np

Array = TypeVar("Array", bound=Any)

PAIRS = list(combinations(range(4), 2))
DIAGONAL, FULL = 4, 10
"""The two widths of a row."""
FIRST, SECOND = ([*range(4), *sides] for sides in zip(*PAIRS, strict=True))
"""The two sides of each entry."""

_FROM_XYWH = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1]], float)
_MIRROR = np.array([[0, 0, -1, 0], [0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1]], np.float32)


def products(sides: Array, width: int) -> Array:
    """`(..., width)` the outer product of `(..., 4)` with itself."""
    return sides * sides if width == DIAGONAL else sides[..., FIRST] * sides[..., SECOND]


def to_rows(matrices: Array, width: int = FULL) -> Array:
    return matrices[..., FIRST[:width], SECOND[:width]]


def to_matrices(rows: np.ndarray) -> np.ndarray:
    matrices, width = np.zeros((*rows.shape[:-1], 4, 4), rows.dtype), rows.shape[-1]
    matrices[..., FIRST[:width], SECOND[:width]] = matrices[..., SECOND[:width], FIRST[:width]] = rows
    return matrices


def widened(rows: np.ndarray, width: int) -> np.ndarray:
    """Pad rows of variances to `width` with zeros, so that the sides stay independent."""
    return np.pad(rows, [(0, 0), (0, width - rows.shape[1])])


def mapped(rows: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The covariance after `linear`, one 4x4 matrix or one for each row, has been applied to the sides."""
    return to_rows(linear @ to_matrices(rows) @ np.swapaxes(linear, -1, -2), rows.shape[-1])


def mirrored(rows: np.ndarray) -> np.ndarray:
    """The covariance of the same boxes in the image flipped left to right."""
    return mapped(rows, _MIRROR)


def from_xywh(matrices: np.ndarray) -> np.ndarray:
    """Convert `(n, 4, 4)` covariances over x, y, width and height to full rows over the four sides."""
    return to_rows(_FROM_XYWH @ matrices @ _FROM_XYWH.T)


def to_xywh(matrices: np.ndarray) -> np.ndarray:
    """Convert `(n, 4, 4)` covariances over the four sides to ones over x, y, width and height."""
    inverse = np.linalg.inv(_FROM_XYWH)
    return inverse @ matrices @ inverse.T
