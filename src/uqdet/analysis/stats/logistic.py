"""The small model that asks whether a feature says anything that the score does not."""

import numpy as np

MIN_PER_OUTCOME = 10


def can_fit(outcome: np.ndarray) -> bool:
    return bool(min(outcome.sum(), (~outcome).sum()) >= MIN_PER_OUTCOME)


class Logistic:
    """Ridge logistic regression on standardised `(rows, features)`. New rows are clipped to the range it saw."""

    def __init__(self, features: np.ndarray, outcome: np.ndarray, balanced: bool = False) -> None:
        from sklearn.linear_model import LogisticRegression

        self.low, self.high = features.min(axis=0), features.max(axis=0)
        self.mean, self.spread = features.mean(axis=0), features.std(axis=0).clip(min=1e-9)
        model = LogisticRegression(solver="newton-cholesky", class_weight="balanced" if balanced else None)
        self.model = model.fit(self._standardise(features), outcome)

    def log_odds(self, features: np.ndarray) -> np.ndarray:
        return self._standardise(features) @ self.model.coef_[0] + self.model.intercept_[0]

    def _standardise(self, features: np.ndarray) -> np.ndarray:
        return (features.clip(self.low, self.high) - self.mean) / self.spread


def safe_log(values: np.ndarray) -> np.ndarray:
    return np.log(values.clip(min=1e-12))
