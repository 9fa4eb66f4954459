"""Calibration of boxes: a factor on their standard deviations, and conformal inner and outer boxes.

Residuals, standard deviations and units are `(n, 4)` pixels: left, top, right, bottom.
"""

import math
from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from uqdet.calibration.linear import LinearModel
from uqdet.core.stored import Stored
from uqdet.core.variants import BoxFamily
from uqdet.metrics.box_errors import MIN_MATCHES
from uqdet.metrics.families import FAMILIES

_INWARD = np.array([1, 1, -1, -1])


class Conformal(Stored):
    level: float
    unit: Literal["deviation", "size", "model"]
    """What a side's error is divided by: the detector's standard deviation, the box's width or height, or `model`'s."""
    quantile: NonNegativeFloat | None
    """None if `frames` is too few for the level."""
    frames: int
    model: LinearModel | None = None
    """Fitted on other frames than the quantile."""

    @model_validator(mode="after")
    def _has_its_model(self) -> Self:
        if (self.unit == "model") != (self.model is not None):
            raise ValueError("the unit `model` and a model go together.")
        return self

    def boxes(self, boxes: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inner and the outer boxes. An inner box whose sides cross is empty; each side is still a bound."""
        margin = (math.nan if self.quantile is None else self.quantile) * units * _INWARD
        return boxes + margin, boxes - margin

    def chance_range(self, confidence: float) -> tuple[float, float]:
        """The level holds on average over calibration sets. Where one set's coverage may lie.

        This is the beta law for one object a frame (Vovk, 2012). Further objects narrow the spread.
        """
        from scipy.special import betaincinv

        rank = conformal_rank(self.frames, self.level)
        low, high = betaincinv(rank, self.frames + 1 - rank, [(1 - confidence) / 2, (1 + confidence) / 2])
        return float(low), float(high)


def fit_scale(residual: np.ndarray, std: np.ndarray, family: BoxFamily) -> float | None:
    """The maximum-likelihood factor on `std`. None on too few boxes, or if they have no error."""
    if len(residual) < MIN_MATCHES or not residual.any():
        return None
    return FAMILIES[family].fit_std(residual / std)


def nonconformity(residual: np.ndarray, units: np.ndarray) -> np.ndarray:
    """`(n,)` the largest scaled side error."""
    return np.abs(residual / units).max(axis=1)


def conformal_quantile(scores: np.ndarray, frame: np.ndarray, level: float) -> float | None:
    """The quantile of hierarchical conformal prediction (Lee et al., 2023), or None if it is infinite.

    Frames are exchangeable and the objects within a frame are not. So each of n frames shares the weight 1 / (n + 1)
    among its objects, and the frame to come puts its own at infinity.
    """
    _, position, counts = np.unique(frame, return_inverse=True, return_counts=True)
    order = np.argsort(scores)
    reached = (1 / counts[position[order]]).cumsum() >= (len(counts) + 1) * level - 1e-9
    return float(scores[order[reached.argmax()]]) if reached.any() else None


def fewest_frames(level: float) -> int:
    """That give a finite quantile."""
    return math.ceil(level / (1 - level) - 1e-9)


def conformal_rank(count: int, level: float) -> int:
    # The allowance keeps a product that is whole, but for rounding, from going up by one.
    return max(math.ceil((count + 1) * level - 1e-9), 1)
