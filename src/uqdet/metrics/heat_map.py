"""PDQ's heat map: the chance that a pixel lies within a detection (Hall et al., 2020).

Pixels are inclusive, as in the authors' code: the box (2, 2, 4, 4) covers the columns and rows 2, 3 and 4.
"""

import math
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import scipy

FLOOR = 0.0027
"""A smaller chance is 0."""
REACH = -NormalDist().inv_cdf(FLOOR)
"""Standard deviations outside a side at which the chance falls below FLOOR."""
_NEAR = 3.439
"""The authors' code works out a corner's chance only in a window around the pixels within this Mahalanobis distance,
and takes it as 1 beyond. Published values depend on that: a background pixel there costs log 1e-14, and the window of
a corner outside the image shrinks to one pixel."""
_MAX_CORRELATION = 0.999
_MOST_CELLS, _CELLS_OF_A_SIDE = 2048, 400
"""An axis with more uncertain pixels than the first gets wider cells. The chance changes little within one."""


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
    """The heat map of a box with two independent Gaussian corners.

    `correlation` is that of left with top, and of right with bottom.
    """
    (x1, y1, x2, y2), (width, height) = box, size
    left, top = _corner_sides((x1, y1), std[:2], size)
    right, bottom = _corner_sides((width - 1 - x2, height - 1 - y2), std[2:], size)
    columns = _cells(x1 - REACH * std[0], x2 + REACH * std[2], left, right, width)
    rows = _cells(y1 - REACH * std[1], y2 + REACH * std[3], top, bottom, height)
    u, v = ((edges[:-1] + edges[1:] - 1) / 2 for edges in (columns, rows))
    chance = _corner(left, top, correlation[0], u, v)
    chance *= _corner(right, bottom, correlation[1], width - 1 - u, height - 1 - v)
    chance *= chance >= FLOOR
    return HeatMap(columns, rows, chance)


class _Side(NamedTuple):
    """A side of the box. Pixels count from the image's border behind it."""

    mean: float
    std: float
    first: int
    last: int
    """Its window: the pixels along its axis that lie near its corner."""

    def passed(self, pixel: np.ndarray, shift: np.ndarray, spread: float) -> np.ndarray:
        """`(shifts, pixels + 1)` the chance that the side lies between the border and each pixel's far edge, and in
        the last column, that it lies anywhere before the window's end.

        Given a factor that it shares with another side, it has moved by `shift` and narrowed to `spread`.
        """
        first, last, mean, std = self.first, self.last, self.mean + shift * self.std, spread * self.std
        chance = scipy.special.ndtr((np.append(np.minimum(pixel, last), last) + 1 - mean) / std)
        if first == 0:
            chance[:, :-1] -= scipy.special.ndtr(-mean / std)
        chance[:, :-1] *= pixel >= first
        return chance


def _corner_sides(mean: tuple[float, float], std: list[float], size: list[int]) -> tuple[_Side, _Side]:
    """The two sides that meet in a corner: across, and down."""

    def within_image(pixel: int, axis: int) -> int:
        return min(max(pixel, 0), size[axis] - 1)

    def side(own: int, other: int) -> _Side:
        nearest = (within_image(round(mean[other]), other) - mean[other]) / std[other]
        first = last = math.floor(mean[own])
        if abs(nearest) <= _NEAR:
            radius = std[own] * math.sqrt(_NEAR**2 - nearest**2)
            first, last = math.ceil(mean[own] - radius) - 1, math.floor(mean[own] + radius)
        return _Side(mean[own], std[own], within_image(first, own), within_image(last, own))

    return side(0, 1), side(1, 0)


def _corner(across: _Side, down: _Side, correlation: float, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """The chance that a corner lies before each pixel.

    Correlated sides are independent given a shared normal factor, so their map is a mixture of separable ones.
    """
    shared = min(abs(correlation), _MAX_CORRELATION)
    loading, spread = math.sqrt(shared), math.sqrt(1 - shared)
    factor, weight = _normal_grid(math.ceil(5.5 / (0.7 * spread)) if shared else 0)
    rows = down.passed(v, math.copysign(loading, correlation) * factor, spread) * weight
    chance = rows.T @ across.passed(u, loading * factor, spread)
    # What the window leaves of the distribution goes to the pixels beyond it on both axes.
    beyond = (1 - chance[-1, -1]) * (v > down.last)[:, None] * (u > across.last)
    return (chance[:-1, :-1] + beyond).astype(np.float32).clip(max=1)


@cache
def _normal_grid(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns of points and weights that stand for a standard normal variable."""
    points = np.arange(-steps, steps + 1)[:, None] * 5.5 / max(steps, 1)
    weight = np.exp(-(points**2) / 2)
    return points, weight / weight.sum()


def _cells(start: float, end: float, opening: _Side, closing: _Side, length: int) -> np.ndarray:
    """The edges from `start` to `end`, with one cell for all that lies between the two sides' windows."""
    first = min(max(math.floor(start), 0), length)
    stop = max(min(math.ceil(end) + 1, length), first)
    certain, uncertain = max(opening.last + 1, first), min(length - 1 - closing.last, stop)
    if stop - first - max(uncertain - certain, 0) > _MOST_CELLS:
        grids = (np.linspace(*ends, _CELLS_OF_A_SIDE + 1) for ends in ((first, certain), (uncertain, stop)))
        jumps = [opening.first, length - closing.first]
        return np.unique(np.concatenate([*grids, jumps]).round().clip(first, stop))
    if uncertain <= certain:
        return np.arange(first, stop + 1.0)
    edges = np.arange(first, stop - uncertain + certain + 2.0)
    edges[certain - first + 1 :] += uncertain - certain - 1
    return edges
