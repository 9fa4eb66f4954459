"""PDQ's heat map: the chance that a pixel lies within a detection (Hall et al., 2020).

Pixels are inclusive, as in the authors' code: the box (2, 2, 4, 4) covers the columns and rows 2, 3 and 4.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

FLOOR = 0.0027
"""A smaller chance is 0."""
REACH = float(-ndtri(FLOOR))
"""Standard deviations outside a side at which the chance falls below FLOOR."""
_CERTAIN = 3.439
"""Standard deviations inside a side from which the authors' code takes the chance as 1. A background pixel there costs
log 1e-14, several times what the Gaussian's tail would cost, so published values depend on this cut."""
_MAX_CORRELATION = 0.999


class HeatMap(NamedTuple):
    """Cells of pixels with one chance each. The box's certain middle is a single cell, and outside the chance is 0."""

    columns: np.ndarray
    rows: np.ndarray
    """`(cells + 1,)` the first pixel of each cell, and the one after the last."""
    chance: np.ndarray
    """`(row cells, column cells)` float32."""


def plain_heat_map(box: list[float], size: list[int]) -> HeatMap:
    """Of a box without uncertainty: the share of each pixel that it covers. `size` is the image's width and height."""
    edges, shares = [], []
    for start, end, length in zip(box[:2], box[2:], size, strict=True):
        cells = _cells(start, end, 0, 0, length)
        edges.append(cells)
        shares.append(np.minimum(cells[:-1] + 1 - start, 1) * np.minimum(end + 1 - cells[:-1], 1))
    return HeatMap(edges[0], edges[1], (shares[1][:, None] * shares[0]).astype(np.float32))


def gaussian_heat_map(box: list[float], std: list[float], correlation: list[float], size: list[int]) -> HeatMap:
    """Of two independent Gaussian corners. `correlation` is that of left with top, and of right with bottom."""
    (x1, y1, x2, y2), (left, top, right, bottom), (width, height) = box, std, size
    columns, rows = _cells(x1, x2, left, right, width), _cells(y1, y2, top, bottom, height)
    u, v = columns[:-1], rows[:-1]
    first = _Side(u, x1, left), _Side(v, y1, top)
    second = _Side(width - 1 - u, width - 1 - x2, right), _Side(height - 1 - v, height - 1 - y2, bottom)
    if any(correlation):
        chance = _corner(*first, correlation[0]) * _corner(*second, correlation[1])
    else:
        across, down = first[0].passed() * second[0].passed(), first[1].passed() * second[1].passed()
        chance = down.astype(np.float32)[:, None] * across.astype(np.float32)
    chance *= chance >= FLOOR
    return HeatMap(columns, rows, chance)


class _Side(NamedTuple):
    """A side of the box. Pixels count from the image's border behind it."""

    pixel: np.ndarray
    mean: float
    std: float

    def passed(self, shift: np.ndarray | float = 0.0, spread: float = 1.0) -> np.ndarray:
        """The chance that the side lies between the border and each pixel's far edge.

        Given a factor that it shares with another side, it has moved by `shift` and narrowed to `spread`.
        """
        mean, std = self.mean + shift * self.std, spread * self.std
        chance = ndtr((self.pixel + (1 - mean)) / std)
        chance[..., self.pixel > self.mean + _CERTAIN * self.std] = 1
        if self.mean - _CERTAIN * self.std <= 1:
            chance -= ndtr(-mean / std)
        return chance


def _corner(across: _Side, down: _Side, correlation: float) -> np.ndarray:
    """Correlated sides are independent given a shared normal factor, so their map is a mixture of separable ones."""
    shared = min(abs(correlation), _MAX_CORRELATION)
    loading, spread = math.sqrt(shared), math.sqrt(1 - shared)
    steps = math.ceil(5.5 / (0.7 * spread))
    factor = np.linspace(-5.5, 5.5, 2 * steps + 1)[:, None]
    weight = np.exp(-(factor**2) / 2)
    rows = down.passed(math.copysign(loading, correlation) * factor, spread) * (weight / weight.sum())
    return (rows.T @ across.passed(loading * factor, spread)).astype(np.float32)


def _cells(start: float, end: float, start_std: float, end_std: float, length: int) -> np.ndarray:
    first = min(max(math.floor(start - REACH * start_std), 0), length)
    stop = max(min(math.ceil(end + REACH * end_std) + 1, length), first)
    certain = max(math.floor(start + _CERTAIN * start_std) + 1, first)
    uncertain = min(math.ceil(end - _CERTAIN * end_std), stop)
    if uncertain <= certain:
        return np.arange(first, stop + 1.0)
    edges = np.arange(first, stop - uncertain + certain + 2.0)
    edges[certain - first + 1 :] += uncertain - certain - 1
    return edges
