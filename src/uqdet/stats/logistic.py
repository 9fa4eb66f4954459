"""The small model that asks whether a feature says anything that the score does not."""

import numpy as np
import scipy

MIN_PER_OUTCOME = 10
_FROM_ZERO, _FROM_NEARBY = (1000, 1e-7), (30, 1e-3)
"""The most steps of Newton's method, and the step at which it has converged."""


def can_fit(outcome: np.ndarray) -> bool:
    return bool(min(outcome.sum(), (~outcome).sum()) >= MIN_PER_OUTCOME)


def fit_logistic(
    features: np.ndarray, outcome: np.ndarray, weights: np.ndarray, ridge: float, start: np.ndarray | None = None
) -> np.ndarray:
    """`(fits, features + 1)` slopes, then the intercept: one fit for each column of `(rows, fits)` weights.

    Newton's method runs on all at once. A thousand calls of scikit-learn would take seconds, and its import one more.
    """
    design = np.column_stack([features, np.ones(len(features))])
    size = design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    penalty = np.append(np.full(size - 1, ridge), 1e-9)
    fits = np.tile(np.zeros(size) if start is None else start, (weights.shape[1], 1))
    steps, tolerance = _FROM_ZERO if start is None else _FROM_NEARBY
    for _ in range(steps):
        chance = scipy.special.expit(design @ fits.T)
        slope = (weights * (chance - outcome[:, None])).T @ design + penalty * fits
        curvature = ((weights * chance * (1 - chance)).T @ products).reshape(-1, size, size) + np.diag(penalty)
        step = np.linalg.solve(curvature, slope[..., None])[..., 0]
        # A full step can overshoot where the two outcomes hardly overlap.
        fits -= step / np.linalg.norm(step, axis=1, keepdims=True).clip(min=1)
        if np.abs(step).max() < tolerance:
            break
    return fits


class Logistic:
    """Ridge logistic regression on standardised `(rows, features)`. New rows are clipped to the range it saw."""

    def __init__(self, features: np.ndarray, outcome: np.ndarray, balanced: bool = False) -> None:
        self.low, self.high = features.min(axis=0), features.max(axis=0)
        self.mean, self.spread = features.mean(axis=0), features.std(axis=0).clip(min=1e-9)
        self.inputs, self.outcome, self.balanced = self._standardise(features), outcome, balanced
        self.fit = self._fits(np.ones((len(outcome), 1)), None)[0]

    def log_odds(self, features: np.ndarray) -> np.ndarray:
        return self._standardise(features) @ self.fit[:-1] + self.fit[-1]

    def refitted_log_odds(self, weights: np.ndarray, features: np.ndarray) -> np.ndarray:
        """`(new rows, fits)` the log odds of `features` under one new fit for each column of `(rows, fits)` weights."""
        fits = self._fits(weights, self.fit)
        return self._standardise(features) @ fits[:, :-1].T + fits[:, -1]

    def _fits(self, weights: np.ndarray, start: np.ndarray | None) -> np.ndarray:
        if self.balanced:
            sums = weights[self.outcome].sum(axis=0), weights[~self.outcome].sum(axis=0)
            weights = weights * weights.sum(axis=0) / (2 * np.where(self.outcome[:, None], *sums).clip(min=1))
        return fit_logistic(self.inputs, self.outcome, weights, 1.0, start)

    def _standardise(self, features: np.ndarray) -> np.ndarray:
        return (features.clip(self.low, self.high) - self.mean) / self.spread


def safe_log(values: np.ndarray) -> np.ndarray:
    return np.log(values.clip(min=1e-12))
