"""Calibration of boxes: a factor on their standard deviations, and conformal inner and outer boxes.

Residuals, standard deviations and units are `(n, 4)` pixels: left, top, right, bottom.
"""

import math
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat

from uqdet.calibration.stored import Stored
from uqdet.core.boxes import side_lengths
from uqdet.core.variants import BoxFamily
from uqdet.metrics.families import FAMILIES

MIN_MATCHES = 10
_INWARD = np.array([1, 1, -1, -1])


class Conformal(Stored):
    level: float
    unit: Literal["deviation", "size"]
    """What a side's error is divided by: its predicted standard deviation, or the box's width or height."""
    quantile: NonNegativeFloat | None
    """None if `frames` is too few for the level."""
    frames: int

    def boxes(self, boxes: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inner and the outer boxes. An inner box whose sides cross is empty; each side is still a bound."""
        margin = (math.nan if self.quantile is None else self.quantile) * units * _INWARD
        return boxes + margin, boxes - margin

    def chance_range(self, confidence: float) -> tuple[float, float]:
        """The level holds on average over calibration sets. One set's coverage follows a beta law (Vovk, 2012)."""
        from scipy.special import betaincinv

        rank = conformal_rank(self.frames, self.level)
        low, high = betaincinv(rank, self.frames + 1 - rank, [(1 - confidence) / 2, (1 + confidence) / 2])
        return float(low), float(high)


def box_lengths(boxes: np.ndarray) -> np.ndarray:
    """The width or height that goes with each side; at least a pixel, so that it can be divided by."""
    return side_lengths(boxes).clip(min=1)


def fit_scale(residual: np.ndarray, std: np.ndarray, family: BoxFamily) -> float | None:
    """The maximum-likelihood factor on `std`. None on too few boxes, or if they have no error."""
    if len(residual) < MIN_MATCHES or not residual.any():
        return None
    return FAMILIES[family].fit_std(residual / std)


def nonconformity(residual: np.ndarray, units: np.ndarray) -> np.ndarray:
    """`(n,)` the largest scaled side error."""
    return np.abs(residual / units).max(axis=1)


def conformal_quantile(scores: np.ndarray, frame: np.ndarray, level: float, seed: int) -> float | None:
    """The ⌈(n + 1) level⌉-th smallest of one random score per frame, or None if that exceeds n.

    Frames are exchangeable and the objects within a frame are not, hence one each.
    """
    order = np.random.default_rng(seed).permutation(len(scores))
    chosen = scores[order[np.unique(frame[order], return_index=True)[1]]]
    rank = conformal_rank(len(chosen), level)
    return float(np.sort(chosen)[rank - 1]) if rank <= len(chosen) else None


def conformal_rank(count: int, level: float) -> int:
    # The allowance keeps a product that is whole, but for rounding, from going up by one.
    return max(math.ceil((count + 1) * level - 1e-9), 1)
