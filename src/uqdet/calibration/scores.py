"""Maps from a detection's score to its chance of being right."""

from typing import Literal, Self

import numpy as np
import pandas as pd
import scipy  # it loads `optimize`, which is slow to import, on first use
from pydantic import Field, model_validator

from uqdet.core.stored import Stored
from uqdet.stats.logistic import can_fit, fit_logistic

Method = Literal["platt", "isotonic"]
METHODS: tuple[Method, ...] = ("platt", "isotonic")


class ScoreMap(Stored):
    slope: float
    intercept: float
    """Platt (1999): sigmoid(slope * logit(score) + intercept)."""
    scores: list[float] = Field(min_length=1)
    chances: list[float]
    """Isotonic regression (Zadrozny and Elkan, 2002): the knots of a rising line."""

    @model_validator(mode="after")
    def _knots_pair_up(self) -> Self:
        if len(self.scores) != len(self.chances):
            raise ValueError("scores and chances differ in length.")
        return self

    def apply(self, score: np.ndarray, method: Method) -> np.ndarray:
        if method == "platt":
            return np.exp(-np.logaddexp(0, -(self.slope * logit(score) + self.intercept)))
        return np.interp(score, self.scores, self.chances)


class ScoreCalibration(Stored):
    pooled: ScoreMap
    by_class: dict[str, ScoreMap]
    """The classes that had enough detections for a map of their own."""

    def apply(self, score: np.ndarray, label: pd.Series, method: Method) -> np.ndarray:
        calibrated = self.pooled.apply(score, method)
        for name, rows in _rows_by_class(label).items():
            if name in self.by_class:
                calibrated[rows] = self.by_class[name].apply(score[rows], method)
        return calibrated


def fit_scores(score: np.ndarray, label: pd.Series, correct: np.ndarray, min_per_class: int) -> ScoreCalibration | None:
    """A class gets its own map if it has `min_per_class` right and as many wrong detections. None on too few of all."""
    if not can_fit(correct):
        return None
    return ScoreCalibration(
        pooled=_fit_map(score, correct),
        by_class={
            name: _fit_map(score[rows], correct[rows])
            for name, rows in _rows_by_class(label).items()
            if _rarer(correct[rows]) >= min_per_class
        },
    )


def logit(score: np.ndarray) -> np.ndarray:
    inside = score.clip(1e-6, 1 - 1e-6)
    return np.log(inside) - np.log1p(-inside)


def _rows_by_class(label: pd.Series) -> dict[str, np.ndarray]:
    return dict(sorted(label.groupby(label.array).indices.items()))


def _rarer(correct: np.ndarray) -> int:
    return int(min(correct.sum(), (~correct).sum()))


def _fit_map(score: np.ndarray, correct: np.ndarray) -> ScoreMap:
    # The weak penalty keeps the slope finite when the score separates right from wrong perfectly.
    slope, intercept = fit_logistic(logit(score), correct, np.ones((len(score), 1)), ridge=0.01)[0]
    scores, place, counts = np.unique(score, return_inverse=True, return_counts=True)
    rising = scipy.optimize.isotonic_regression(np.bincount(place, correct) / counts, weights=counts)
    knots = np.union1d(rising.blocks[:-1], rising.blocks[1:] - 1)
    return ScoreMap(slope=slope, intercept=intercept, scores=scores[knots].tolist(), chances=rising.x[knots].tolist())
