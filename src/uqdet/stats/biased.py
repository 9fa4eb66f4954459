"""Bias-aware estimates of maxima and of sums of magnitudes.

Noise can only raise these, and it raises a resample again, so a percentile interval may even miss its own estimate.
Here the draws carry the noise alone, and the bias is bounded separately.
"""

import numpy as np

from uqdet.stats.estimate import UNIT, Estimate

SURE = 2.5
"""Standard errors at which a term's sign, or its distance from the maximum, is taken as known."""


def sum_of_magnitudes(terms: np.ndarray, frames: int, least_error: np.ndarray | float = 0.0) -> Estimate:
    """Σ |term|, from `(terms, 1 + resamples)` values. `least_error` is a floor under each term's standard error.

    A term that may be 0 adds up to E|noise| = sqrt(2/π) standard errors of bias; one far from 0 adds none.
    """
    point = terms[:, 0]
    if terms.shape[1] == 1:
        return Estimate(float(np.abs(point).sum()), np.empty(0), frames, UNIT)
    noise = np.nan_to_num(terms[:, 1:] - terms[:, :1])
    error = np.maximum(noise.std(axis=1), least_error)
    bias = np.sqrt(2 / np.pi) * error[np.abs(point) < SURE * error].sum()
    value = float(np.abs(point).sum())
    return Estimate(value, value + np.sign(point) @ noise, frames, UNIT, too_high=float(bias))


def maximum(terms: np.ndarray, value: float, frames: int) -> Estimate:
    """The largest of `(terms, 1 + resamples)` values, a grid on a curve whose exact maximum is `value`.

    The bias is at most the expected largest noise among the terms that may be the true maximum. The draws are those
    of the largest term, so the upper end also makes room for a noisier one that may lie above it in truth.
    """
    if terms.shape[1] == 1:
        return Estimate(value, np.empty(0), frames, UNIT)
    point = terms[:, 0]
    noise = terms[:, 1:] - terms[:, :1]
    filled = np.nan_to_num(noise)
    error, largest = filled.std(axis=1), point.argmax()
    contenders = point >= point.max() - SURE * error.max()
    bias = max(float(filled[contenders].max(axis=0).mean()), 0.0)
    reach = point + SURE * error
    room = float(reach.max() - reach[largest])
    return Estimate(value, value + noise[largest], frames, UNIT, too_high=bias, too_low=room)
