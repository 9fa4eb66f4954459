"""The parts of a calibration. Each is plain data, as its file stores it, and is applied with NumPy alone."""

import math
from typing import Literal, Self, get_args

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from uqdet.calibration.features import DetectionArrays, logit
from uqdet.core.stored import Stored

PlainMap = Literal["platt", "isotonic"]
PLAIN_MAPS: tuple[PlainMap, ...] = get_args(PlainMap)
ScoreMapName = Literal["learned", PlainMap]
Goal = Literal["precision", "miss_rate"]
_INWARD = np.array([1, 1, -1, -1])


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

    def chance(self, score: np.ndarray, method: PlainMap) -> np.ndarray:
        if method == "platt":
            return sigmoid(self.slope * logit(score) + self.intercept)
        return np.interp(score, self.scores, self.chances)


class ScoreMaps(Stored):
    pooled: ScoreMap
    by_class: dict[str, ScoreMap]
    """The classes that had enough detections for a map of their own."""

    def chance(self, found: DetectionArrays, method: PlainMap) -> np.ndarray:
        chance = self.pooled.chance(found.score, method)
        for number, name in enumerate(found.classes):
            if name in self.by_class:
                rows = np.flatnonzero(found.label == number)
                chance[rows] = self.by_class[name].chance(found.score[rows], method)
        return chance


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

    def chance(self, found: DetectionArrays) -> np.ndarray:
        """`(n,)`, from a model of the log odds of being right."""
        return sigmoid(self._predict(found)[:, 0])

    def std(self, found: DetectionArrays) -> np.ndarray:
        """`(n, 4)` pixels, from a model of log(a side's Laplace scale / the box's width or height)."""
        return np.asarray(math.sqrt(2) * np.exp(self._predict(found)) * found.lengths)

    def scaled(self, factor: float) -> "LinearModel":
        """The model whose linear sum is `factor` times as large."""
        return LinearModel(
            intercept=factor * self.intercept,
            terms={name: term.model_copy(update={"weight": factor * term.weight}) for name, term in self.terms.items()},
            by_class={name: factor * offset for name, offset in self.by_class.items()},
        )

    def _predict(self, found: DetectionArrays) -> np.ndarray:
        total = self.intercept + np.array([self.by_class.get(name, 0.0) for name in found.classes])[found.label, None]
        for name, term in self.terms.items():
            total = total + term.weight * np.clip(term_value(found, name), term.low, term.high)
        return total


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

    def units(self, found: DetectionArrays) -> np.ndarray:
        """`(n, 4)` pixels."""
        if self.model:
            return self.model.std(found)
        return found.std if self.unit == "deviation" and found.std is not None else found.lengths

    def boxes(self, found: DetectionArrays) -> tuple[np.ndarray, np.ndarray]:
        """The inner and the outer boxes. An inner box whose sides cross is empty; each side is still a bound."""
        margin = (math.nan if self.quantile is None else self.quantile) * self.units(found) * _INWARD
        return found.boxes + margin, found.boxes - margin


class Threshold(Stored):
    classes: list[str]
    """The promise is for these together."""
    score: float | None
    """Detections from this raw score up are accepted. None if no threshold keeps the promise."""
    best: float | None
    """The best target that these frames can promise. None if they are too few for any."""
    frames: int
    """The number with an object of the classes."""
    precision: float | None
    recall: float | None
    """Pooled over the calibration frames: at `score`, or without one over all detections."""
    near_limit: bool = False
    """The detector may miss more than the target at any threshold, and have been lucky on these frames."""


class Thresholds(Stored):
    goal: Goal
    target: float
    groups: list[Threshold]

    def accepted(self, found: DetectionArrays) -> np.ndarray:
        """`(n,)` 1 or 0, and NaN for a class without a threshold."""
        limits = {name: group.score for group in self.groups for name in group.classes}
        limit = np.array([limits.get(name) for name in found.classes], float)[found.label]
        return np.where(np.isnan(limit), np.nan, found.score >= limit)


class ScoreRange(Stored):
    """The scores that the calibration was fitted on. Nothing is promised below the lowest."""

    lowest: float
    quartile: float


def term_value(found: DetectionArrays, name: str) -> np.ndarray:
    return np.asarray(math.prod(found.features[factor] for factor in name.split("*")))


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))
