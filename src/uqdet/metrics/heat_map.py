"""PDQ's heat map: the chance that a pixel lies within a detection (Hall et al., 2020).

Pixels are inclusive, as in the authors' code: the box (2, 2, 4, 4) covers the columns and rows 2, 3 and 4.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

FLOOR = 0.0027
"""A smaller chance is 0."""
REACH = float(-ndtri(FLOOR))
"""Standard deviations outside a side at which the chance falls below FLOOR."""
_NEAR = 3.439
"""The authors' code works out a corner's chance only in a window around the pixels within this Mahalanobis distance,
and takes it as 1 beyond. Published values depend on that: a background pixel there costs log 1e-14, and the window of
a corner outside the image shrinks to one pixel."""
_MAX_CORRELATION = 0.999


class HeatMap(NamedTuple):
    """Cells of pixels with one chance each. The box's certain middle is a single cell, and outside the chance is 0."""

    columns: np.ndarray
    rows: np.ndarray
    """`(cells + 1,)` the first pixel of each cell, and the one after the last."""
    chance: np.ndarray
    """`(row cells, column cells)` float32."""


def plain_cells(spans: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One axis of boxes without uncertainty, whose chance at a pixel is the share of it that they cover.

    From `(n, 2)` starts and ends, the `(n, 4)` edges of the first pixel, the middle and the last, and their shares.
    """
    start, end = spans[:, :1], spans[:, 1:]
    first, last = np.floor(start), np.ceil(end)
    edges = np.hstack([first, first + 1, np.maximum(last, first + 1), last + 1])
    shares = np.minimum(edges[:, :3] + 1 - start, 1) * np.minimum(end + 1 - edges[:, :3], 1)
    return edges.clip(0, length[:, None]), shares.clip(min=0)


def gaussian_heat_map(box: list[float], std: list[float], correlation: list[float], size: list[int]) -> HeatMap:
    """Of two independent Gaussian corners. `correlation` is that of left with top, and of right with bottom."""
    (x1, y1, x2, y2), (width, height) = box, size
    left, top = _Side(x1, std[0], width), _Side(y1, std[1], height)
    right, bottom = _Side(width - 1 - x2, std[2], width), _Side(height - 1 - y2, std[3], height)
    columns = _cells(x1 - REACH * std[0], x2 + REACH * std[2], left.window(top)[1], right.window(bottom)[1], width)
    rows = _cells(y1 - REACH * std[1], y2 + REACH * std[3], top.window(left)[1], bottom.window(right)[1], height)
    u, v = columns[:-1], rows[:-1]
    chance = _corner(left, top, correlation[0], u, v)
    chance *= _corner(right, bottom, correlation[1], width - 1 - u, height - 1 - v)
    chance *= chance >= FLOOR
    return HeatMap(columns, rows, chance)


class _Side(NamedTuple):
    """A side of the box. Pixels count from the image's border behind it."""

    mean: float
    std: float
    length: int

    def window(self, other: "_Side") -> tuple[int, int]:
        """The first and the last pixel, along this side's axis, that lie near its corner with `other`."""
        own = self._within_image(math.floor(self.mean))
        nearest = (other._within_image(round(other.mean)) - other.mean) / other.std
        if abs(nearest) > _NEAR:
            return own, own
        radius = self.std * math.sqrt(_NEAR**2 - nearest**2)
        first, last = math.ceil(self.mean - radius) - 1, math.floor(self.mean + radius)
        return self._within_image(first), self._within_image(last)

    def passed(self, pixel: np.ndarray, window: tuple[int, int], shift: np.ndarray, spread: float) -> np.ndarray:
        """`(shifts, pixels + 1)` the chance that the side lies between the border and each pixel's far edge, and in
        the last column, that it lies anywhere before the window's end.

        Given a factor that it shares with another side, it has moved by `shift` and narrowed to `spread`.
        """
        (first, last), mean, std = window, self.mean + shift * self.std, spread * self.std
        chance = ndtr((np.append(np.minimum(pixel, last), last) + 1 - mean) / std)
        if first == 0:
            chance[:, :-1] -= ndtr(-mean / std)
        chance[:, :-1] *= pixel >= first
        return chance

    def _within_image(self, pixel: int) -> int:
        return min(max(pixel, 0), self.length - 1)


def _corner(across: _Side, down: _Side, correlation: float, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Correlated sides are independent given a shared normal factor, so their map is a mixture of separable ones."""
    shared = min(abs(correlation), _MAX_CORRELATION)
    loading, spread = math.sqrt(shared), math.sqrt(1 - shared)
    factor, weight = _normal_grid(math.ceil(5.5 / (0.7 * spread)) if shared else 0)
    horizontal, vertical = across.window(down), down.window(across)
    rows = down.passed(v, vertical, math.copysign(loading, correlation) * factor, spread) * weight
    chance = rows.T @ across.passed(u, horizontal, loading * factor, spread)
    # What the window leaves of the distribution goes to the pixels beyond it on both axes.
    beyond = (1 - chance[-1, -1]) * (v > vertical[1])[:, None] * (u > horizontal[1])
    return (chance[:-1, :-1] + beyond).astype(np.float32).clip(max=1)


@cache
def _normal_grid(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns of points and weights that stand for a standard normal variable."""
    points = np.arange(-steps, steps + 1)[:, None] * 5.5 / max(steps, 1)
    weight = np.exp(-(points**2) / 2)
    return points, weight / weight.sum()


def _cells(start: float, end: float, opened: int, closed: int, length: int) -> np.ndarray:
    """The edges from `start` to `end`, with one cell past `opened` and, from the far border, past `closed`."""
    first = min(max(math.floor(start), 0), length)
    stop = max(min(math.ceil(end) + 1, length), first)
    certain, uncertain = max(opened + 1, first), min(length - 1 - closed, stop)
    if uncertain <= certain:
        return np.arange(first, stop + 1.0)
    edges = np.arange(first, stop - uncertain + certain + 2.0)
    edges[certain - first + 1 :] += uncertain - certain - 1
    return edges
