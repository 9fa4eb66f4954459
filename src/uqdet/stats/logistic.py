"""The small model that asks whether a feature says anything that the score does not."""

import numpy as np
from scipy.special import expit

MIN_PER_OUTCOME = 10
_NEWTON_STEPS = 30


def can_fit(outcome: np.ndarray) -> bool:
    return bool(min(outcome.sum(), (~outcome).sum()) >= MIN_PER_OUTCOME)


class Logistic:
    """Ridge logistic regression on standardised `(rows, features)`. New rows are clipped to the range it saw."""

    def __init__(self, features: np.ndarray, outcome: np.ndarray, balanced: bool = False) -> None:
        from sklearn.linear_model import LogisticRegression

        self.low, self.high = features.min(axis=0), features.max(axis=0)
        self.mean, self.spread = features.mean(axis=0), features.std(axis=0).clip(min=1e-9)
        model = LogisticRegression(solver="newton-cholesky", class_weight="balanced" if balanced else None)
        self.inputs, self.outcome, self.balanced = self._standardise(features), outcome, balanced
        self.model = model.fit(self.inputs, outcome)

    def log_odds(self, features: np.ndarray) -> np.ndarray:
        return self._standardise(features) @ self.model.coef_[0] + self.model.intercept_[0]

    def refitted_log_odds(self, weights: np.ndarray, features: np.ndarray) -> np.ndarray:
        """`(new rows, fits)`, from one fit for each column of `(rows, fits)` weights.

        Newton's method runs on all at once, since a thousand calls of scikit-learn would take seconds.
        """
        design, outcome = np.column_stack([self.inputs, np.ones(len(self.inputs))]), self.outcome[:, None]
        if self.balanced:
            totals = np.where(outcome, weights[self.outcome].sum(axis=0), weights[~self.outcome].sum(axis=0))
            weights = weights * weights.sum(axis=0) / (2 * totals.clip(min=1))
        size = design.shape[1]
        products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
        ridge = np.append(np.ones(size - 1), 1e-9)
        fits = np.tile(np.append(self.model.coef_[0], self.model.intercept_), (weights.shape[1], 1))
        for _ in range(_NEWTON_STEPS):
            chance = expit(design @ fits.T)
            slope = (weights * (chance - outcome)).T @ design + ridge * fits
            curvature = ((weights * chance * (1 - chance)).T @ products).reshape(-1, size, size) + np.diag(ridge)
            step = np.linalg.solve(curvature, slope[..., None])[..., 0]
            # A full step can overshoot where the two outcomes hardly overlap.
            fits -= step / np.linalg.norm(step, axis=1, keepdims=True).clip(min=1)
            if np.abs(step).max() < 1e-3:
                break
        return self._standardise(features) @ fits[:, :-1].T + fits[:, -1]

    def _standardise(self, features: np.ndarray) -> np.ndarray:
        return (features.clip(self.low, self.high) - self.mean) / self.spread


def safe_log(values: np.ndarray) -> np.ndarray:
    return np.log(values.clip(min=1e-12))
