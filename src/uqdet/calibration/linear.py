"""A linear model on named features, stored as plain numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.stored import Stored

_MAX_CLASSES = 100
_MIN_ROWS_OF_CLASS = 20


class Term(Stored):
    weight: float
    low: float | None
    high: float | None
    """The range that the fit saw, to which new values are clipped."""


class LinearModel(Stored):
    intercept: float
    terms: dict[str, Term]
    """By the name of a feature, or `a*b` for the product of two."""
    by_class: dict[str, float] = {}
    """Added to the intercept."""

    def predict(self, features: dict[str, np.ndarray], label: np.ndarray) -> np.ndarray:
        """`(n, 1)`, or `(n, 4)` if any feature is."""
        total = self.intercept + pd.Series(label).map(self.by_class).fillna(0).to_numpy(float)[:, None]
        for name, term in self.terms.items():
            total = total + term.weight * np.clip(_value(features, name), term.low, term.high)
        return total

    def scaled(self, factor: float) -> "LinearModel":
        """The model that predicts `factor` times as much."""
        return LinearModel(
            intercept=factor * self.intercept,
            terms={name: term.model_copy(update={"weight": factor * term.weight}) for name, term in self.terms.items()},
            by_class={name: factor * offset for name, offset in self.by_class.items()},
        )


def fit_linear(
    estimator: Any,
    names: Sequence[str],
    features: dict[str, np.ndarray],
    target: np.ndarray,
    label: np.ndarray | None = None,
) -> LinearModel:
    """Fit one of scikit-learn's penalised linear models to an `(n, 1)` or `(n, 4)` target, on standardised features.

    With `label`, the commonest classes get an offset each, which the penalty pulls towards 0.
    """
    values = np.column_stack([np.broadcast_to(_value(features, name), target.shape).ravel() for name in names])
    mean, spread = values.mean(axis=0), values.std(axis=0)
    spread = np.where(spread < 1e-9, 1, spread)
    classes = [] if label is None else _common(label)
    offsets = [np.repeat(label == name, target.shape[1]) for name in classes]
    estimator.fit(np.column_stack([(values - mean) / spread, *offsets]), target.ravel())
    weights, by_class = np.split(np.ravel(estimator.coef_), [len(names)])
    weights = weights / spread
    terms = {
        # A score below any that was seen must go on lowering the result.
        name: Term(weight=weight, low=None if name == "logit" else low, high=high)
        for name, weight, low, high in zip(names, weights, values.min(axis=0), values.max(axis=0), strict=True)
    }
    intercept = float(np.ravel(estimator.intercept_)[0] - weights @ mean)
    return LinearModel(intercept=intercept, terms=terms, by_class=dict(zip(classes, by_class, strict=True)))


def _value(features: dict[str, np.ndarray], name: str) -> np.ndarray:
    return np.asarray(math.prod(features[factor] for factor in name.split("*")))


def _common(label: np.ndarray) -> Sequence[str]:
    counts = pd.Series(label).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return sorted(counts[counts >= _MIN_ROWS_OF_CLASS].index[:_MAX_CLASSES])
