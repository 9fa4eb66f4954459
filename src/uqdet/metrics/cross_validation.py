"""How well a logistic model tells two kinds of rows apart, on frames that it was not fitted on."""

import numpy as np

from uqdet.stats.estimate import UNIT, Estimate, divide
from uqdet.stats.logistic import Logistic, can_fit
from uqdet.stats.resampling import Resamples, count_frames

_VALUES_AT_ONCE = 2_000_000


def cross_validated_auroc(
    resamples: Resamples, frame: np.ndarray, fold: np.ndarray, features: np.ndarray, positive: np.ndarray, reason: str
) -> Estimate:
    """Each row is predicted by a fit on the other folds. `reason` says that a fit has too few rows of one kind.

    Every resample is fitted anew: what a weak feature gains is mostly the luck of its fitted weight.
    """
    held_out = [fold == number for number in np.unique(fold)]
    if not held_out or not all(can_fit(positive[~held]) for held in held_out):
        return Estimate.missing(reason)
    # Balanced, or each fold's intercept would mirror the share of positives that it left out.
    models = [Logistic(features[~held], positive[~held], balanced=True) for held in held_out]
    batches = -(-len(frame) * resamples.weights.shape[1] // _VALUES_AT_ONCE)
    values = []
    for frame_weights in np.array_split(resamples.weights, batches, axis=1):
        weights = frame_weights[frame]
        odds = np.empty_like(weights)
        for model, held in zip(models, held_out, strict=True):
            odds[held] = model.refitted_log_odds(weights[~held], features[held])
        values += [_weighted_auroc(*column, positive) for column in zip(odds.T, weights.T, strict=True)]
    frames = min(count_frames(frame[positive]), count_frames(frame[~positive]))
    return Estimate.of(np.array(values), frames, reason, UNIT)


def _weighted_auroc(key: np.ndarray, weights: np.ndarray, positive: np.ndarray) -> np.ndarray:
    cell = np.unique(key, return_inverse=True)[1]
    high, low = np.bincount(cell, weights * positive), np.bincount(cell, weights * ~positive)
    return divide(high @ (low.cumsum() - low / 2), high.sum() * low.sum())
