"""A ratio of two totals over all frames, such as precision, from the labelled frames of a draw.

Frames count with their inverse probabilities. A regression on the forecast, whose totals are known, takes out the
luck of the draw (a regression estimator; prediction-powered inference is the same idea). The interval is Jeffreys's
for a proportion, on the effective number of detections or objects (as Korn and Graubard count it).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from uqdet.monitoring.audit.draw import Draw, Forecast

_FRAMES_PER_COVARIATE = 10
_MOST_LEVERAGE = 0.9
_CLUMPING = 1.0, 1.4
"""A frame's errors go together, so those of precision and of recall vary this many times as much as foretold."""


@dataclass(frozen=True)
class Ratio:
    """An estimated precision or recall, and what its interval is computed from."""

    value: float
    size: float
    """The number of independent trials that would be as precise. Infinite if every frame was labelled."""
    freedom: float
    """The degrees of freedom of its variance."""
    errors: np.ndarray
    """`(drawn,)` what each frame adds to its error. Their squares add up to its variance."""

    def interval(self, risk: float) -> tuple[float, float]:
        if math.isinf(self.size):
            return self.value, self.value
        size = self.size * (ndtri(risk / 2) / stdtrit(self.freedom, risk / 2)) ** 2
        hits, misses = size * self.value, size * (1 - self.value)
        low, high = betaincinv(hits + 0.5, misses + 0.5, [risk / 2, 1 - risk / 2])
        # Where one outcome was never seen, the bound is the exact one of Clopper and Pearson.
        if not (hits and misses):
            never = 1 - (risk / 2) ** (1 / size)
            low, high = (1 - never, 1) if hits else (0, never)
        return min(float(low), self.value), max(float(high), self.value)


def precision_of(draw: Draw, forecast: Forecast, right: np.ndarray, judged: np.ndarray) -> Ratio | None:
    """Estimate precision from `(drawn,)` counts of accepted detections: the right ones, and all that were judged."""
    return ratio_of(draw, right, judged, forecast.of_precision)


def recall_of(draw: Draw, forecast: Forecast, found: np.ndarray, objects: np.ndarray) -> Ratio | None:
    """Estimate recall from `(drawn,)` counts of objects: those that an accepted detection found, and all."""
    return ratio_of(draw, found, objects, forecast.of_recall)


def ratio_of(draw: Draw, hits: np.ndarray, trials: np.ndarray, covariates: Sequence[np.ndarray]) -> Ratio | None:
    """Estimate the share of trials that are hits, over all frames. None if the drawn frames have no trial.

    `hits` and `trials` are `(drawn,)`, and the covariates `(frames,)`.
    """
    if not trials.any():
        return None
    chance = draw.probability[draw.frames]
    plain, free = 1 / chance, np.sqrt(1 - chance)
    frames = int(np.count_nonzero(trials * free))
    covariates = covariates[: frames // _FRAMES_PER_COVARIATE]
    basis, luck = _regression(draw, covariates)
    weighted = plain[:, None] * np.column_stack([hits, trials])
    totals = weighted.sum(axis=0) - luck @ basis.T @ draw.contrasts(free[:, None] * weighted)
    if totals[1] < plain @ trials / 2:  # the regression would reach far beyond the drawn frames
        basis, luck, totals = basis[:, :0], luck[:0], weighted.sum(axis=0)
    value, total = float(np.clip(totals[0] / totals[1], 0, 1)), totals[1]
    # A fit draws near to the frames that weigh most in it, so their residuals are enlarged.
    own = np.minimum(plain * trials / (plain @ trials), _MOST_LEVERAGE)
    residual = draw.contrasts(free * plain * (hits - value * trials) / (1 - own))
    leverage = np.minimum((basis**2).sum(axis=1), _MOST_LEVERAGE)
    errors = (residual - basis @ (basis.T @ residual)) / np.sqrt(1 - leverage) / total
    errors *= math.sqrt(1 + luck @ luck / len(chance))  # the slopes have errors too
    if draw.is_complete:
        return Ratio(value, math.inf, 1, errors)
    step = (plain - 1) @ (plain * trials) / (plain @ trials) / total or 1 / (draw.probability.min() * total)
    size = _effective_size(value, errors @ errors, step)
    return Ratio(value, size, max(frames - 1 - basis.shape[1], 1), errors)


def _regression(draw: Draw, covariates: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis `(drawn, k)` of the covariates' contrasts, and by how much the draw overstates each of k."""
    chance = draw.probability[draw.frames]
    if not covariates:
        return np.empty((len(chance), 0)), np.empty(0)
    # Each frame's guess at a covariate's total, less the true one.
    excess = np.column_stack([each[draw.frames] / chance - each.sum() / len(chance) for each in covariates])
    basis, spread, turn = np.linalg.svd(draw.contrasts(excess * np.sqrt(1 - chance)[:, None]), full_matrices=False)
    kept = spread > 1e-6 * max(max(np.abs(each).sum() for each in covariates), 1) / len(chance)
    return basis[:, kept], turn[kept] @ excess.sum(axis=0) / spread[kept]


def expected_reach(draw: Draw, forecast: Forecast, risk: float) -> list[float]:
    """Half the width that the intervals of precision and of recall will have, if the forecast is about right."""
    reach, freedom = [], max(len(draw.frames) - 3, 1)
    counts = forecast.accepted, forecast.right + forecast.missed
    for variance, trials, clumping in zip(forecast.variances, counts, _CLUMPING, strict=True):
        total = max(trials.sum(), 1)
        value, error = forecast.right.sum() / total, clumping * (1 / draw.probability - 1) @ variance / total**2
        step = (1 / draw.probability - 1) @ trials / total**2 or 1
        size = math.inf if draw.is_complete else _effective_size(value, error, step)
        low, high = Ratio(value, size, freedom, np.empty(0)).interval(risk)
        reach.append((high - low) / 2)
    return reach


def _effective_size(value: float, variance: float, step: float) -> float:
    """The number of independent trials that would give this variance.

    `step` is how far one typical detection or object moves the value. A rare outcome may be missing from the sample,
    and its variance with it. So one more is taken to have been seen.
    """
    return (value * (1 - value) + step) / (variance + step**2)


def difference(first: Ratio, second: Ratio, risk: float) -> tuple[float, float, float]:
    """`first` less `second` on one draw, and its interval, made from their own two (the method MOVER)."""
    # Against the variances that the intervals stand for, so that an outcome which neither showed stays possible.
    spreads = [max(each.errors @ each.errors, each.value * (1 - each.value) / each.size) for each in (first, second)]
    correlation = first.errors @ second.errors / (math.sqrt(spreads[0] * spreads[1]) or 1)

    def reach(one: float, other: float) -> float:
        return math.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))

    (low, high), (other_low, other_high) = first.interval(risk), second.interval(risk)
    below, above = (
        reach(first.value - low, other_high - second.value),
        reach(high - first.value, second.value - other_low),
    )
    value = first.value - second.value
    return value, max(value - below, -1), min(value + above, 1)
