"""The parts of a calibration. Each is plain data, as its file stores it, and is applied with NumPy alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from uqdet.calibration.features import MATCH_FEATURES, OWN_STD, SIDE_TERMS, DetectionArrays, Features, logit
from uqdet.core.params import OpenShare, Share
from uqdet.core.stored import Stored

PlainMap = Literal["platt", "isotonic"]
PLAIN_MAPS: tuple[PlainMap, ...] = get_args(PlainMap)
ScoreMapName = Literal["learned", PlainMap]
Goal = Literal["precision", "miss_rate", "best_f1"]
ClassName = Annotated[str, Field(min_length=1)]
"""With a length to check, pydantic also refuses text that is not Unicode."""
HUGE = 1e30
"""No fit gives so large a factor, and a damaged file's could overflow."""
_INWARD = np.array([1.0, 1, -1, -1])
_LOG_ROOT_2 = math.log(2) / 2
"""A Laplace distribution's standard deviation is the root of 2 times its scale."""


class _Caching(Stored):
    """A part with cached properties, which a copy drops. None may be a bare array, which would break `==`."""

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copied = super().model_copy(update=update, deep=deep)
        for name in copied.__dict__.keys() - type(self).model_fields.keys():
            del copied.__dict__[name]
        return copied


class ScoreMap(_Caching):
    """Two maps from a raw score to the chance of being right: Platt's, and the isotonic one."""

    slope: float
    intercept: float
    """Platt (1999): sigmoid(slope * logit(score) + intercept)."""
    scores: list[Share] = Field(min_length=1)
    chances: list[Share]
    """Isotonic regression (Zadrozny and Elkan, 2002): the knots of a rising line."""

    @model_validator(mode="after")
    def _knots_pair_up(self) -> Self:
        if len(self.scores) != len(self.chances):
            raise ValueError("scores and chances differ in length.")
        if (np.diff(self.scores) <= 0).any():
            raise ValueError("the scores do not rise.")
        return self

    def isotonic(self, score: np.ndarray) -> np.ndarray:
        return np.interp(score, self._knots.scores, self._knots.chances)

    @cached_property
    def _knots(self) -> "_Knots":
        return _Knots(np.array(self.scores), np.array(self.chances))


@dataclass(frozen=True, eq=False)
class _Knots:
    scores: np.ndarray
    chances: np.ndarray


class ScoreMaps(Stored):
    pooled: ScoreMap
    by_class: dict[str, ScoreMap]
    """The classes that had enough detections for a map of their own."""

    def chance(self, found: DetectionArrays, method: PlainMap) -> np.ndarray:
        if method == "platt":
            maps = [self.by_class.get(name, self.pooled) for name in found.classes]
            slope, intercept = [each.slope for each in maps], [each.intercept for each in maps]
            return sigmoid(found.per_class(slope) * logit(found.score) + found.per_class(intercept))
        chance = self.pooled.isotonic(found.score)
        for number, name in enumerate(found.classes):
            if name in self.by_class:
                rows = found.label == number
                chance[rows] = self.by_class[name].isotonic(found.score[rows])
        return chance


class Term(Stored):
    """The weight of one feature in a `LinearModel`."""

    weight: Annotated[float, Field(gt=-HUGE, lt=HUGE)]
    low: float | None
    high: float | None
    """The range that the fit saw, to which new values are clipped."""

    @property
    def highest(self) -> float:
        """The most that this term can add. Only the logit is stored without a limit, and it lies within ±14."""
        low, high = -14 if self.low is None else self.low, 14 if self.high is None else self.high
        return max(self.weight * low, self.weight * high)


@dataclass(frozen=True, eq=False)
class _Terms:
    """Terms as arrays, in the order of the features' rows."""

    weight: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, terms: dict[str, Term], names: tuple[str, ...]) -> Self:
        listed = [terms.get(name, Term(weight=0, low=0, high=0)) for name in names]
        low = [[-math.inf if term.low is None else term.low] for term in listed]
        high = [[math.inf if term.high is None else term.high] for term in listed]
        return cls(np.array([[term.weight for term in listed]]), np.array(low), np.array(high))

    def total(self, values: np.ndarray) -> np.ndarray:
        """Clip the `(features, m)` values, and return their `(1, m)` weighted sum."""
        raised = np.maximum(values, self.low)
        return np.dot(self.weight, np.minimum(raised, self.high, out=raised))


class LinearModel(_Caching):
    """A weighted sum of features. It predicts whether a detection is right, or how far off its sides are."""

    intercept: float
    terms: dict[str, Term]
    """By the name of a feature, or `a*b` for the product of two."""
    by_class: dict[str, float] = {}
    """Added to the intercept."""

    def chance(self, found: DetectionArrays) -> np.ndarray:
        """`(n,)`, from a model of the log odds of being right."""
        return sigmoid(self._predict(found, of_sides=False)[0])

    def std(self, found: DetectionArrays) -> np.ndarray:
        """`(n, 4)` pixels, from a model of log(a side's Laplace scale / the box's width or height)."""
        assert found.features is not None
        return np.exp(self._predict(found, of_sides=True) + found.features.log_lengths + _LOG_ROOT_2).T

    @property
    def highest(self) -> float:
        """A bound on the linear sum."""
        return self.intercept + max([0, *self.by_class.values()]) + sum(term.highest for term in self.terms.values())

    def scaled(self, factor: float) -> "LinearModel":
        """The model whose linear sum is `factor` times as large."""
        return LinearModel(
            intercept=factor * self.intercept,
            terms={name: term.model_copy(update={"weight": factor * term.weight}) for name, term in self.terms.items()},
            by_class={name: factor * offset for name, offset in self.by_class.items()},
        )

    def _total(self, features: Features, of_sides: bool) -> np.ndarray:
        """`(1, n)`, or `(4, n)` for a model `of_sides`: the intercept plus the terms."""
        total = self._of_detection.total(features.of_detection) + self.intercept
        if not of_sides:
            return total
        count = len(SIDE_TERMS) - (OWN_STD not in self.terms)
        return total + self._of_side.total(features.side_terms[:count].reshape(count, -1)).reshape(4, -1)

    @cached_property
    def _of_detection(self) -> _Terms:
        return _Terms.of(self.terms, MATCH_FEATURES)

    @cached_property
    def _of_side(self) -> _Terms:
        return _Terms.of(self.terms, SIDE_TERMS if OWN_STD in self.terms else SIDE_TERMS[:-1])

    def _predict(self, found: DetectionArrays, of_sides: bool) -> np.ndarray:
        parts = [self._total(features, of_sides) for features in found.feature_batches()]
        total = parts[0] if len(parts) == 1 else np.hstack(parts)
        if self.by_class:
            total = total + found.per_class([self.by_class.get(name, 0.0) for name in found.classes])
        return total


class Conformal(Stored):
    """The conformal boxes: each side moves in and out by `quantile` times its `unit`."""

    level: OpenShare
    unit: Literal["deviation", "size", "model"]
    """What a side's error is divided by: the detector's standard deviation, the box's width or height, or `model`'s."""
    quantile: Annotated[float, Field(ge=0, lt=HUGE)] | None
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
        """`(n, 4)` each side's `unit`, in pixels."""
        if self.model:
            return self.model.std(found)
        return found.std if self.unit == "deviation" and found.std is not None else found.lengths

    def boxes(self, found: DetectionArrays) -> tuple[np.ndarray, np.ndarray]:
        """The inner and the outer boxes. An inner box whose sides cross is empty; each side is still a bound."""
        margin = (math.nan if self.quantile is None else self.quantile) * self.units(found) * _INWARD
        return found.boxes + margin, found.boxes - margin


class Threshold(Stored):
    """The threshold of one class, or of several that share one."""

    classes: list[ClassName]
    """The promise is for these together."""
    score: Share | None
    """Detections from this raw score up are accepted. None if no threshold keeps the promise."""
    best: float | None
    """The best target that these frames can promise. None if they are too few for any."""
    frames: int
    """The number of frames with an object of the classes."""
    precision: float | None
    recall: float | None
    """Pooled over the calibration frames: at `score`, or without one over all detections."""
    near_limit: bool = False
    """The detector may miss more than the target at any threshold, and have been lucky on these frames."""


class Thresholds(_Caching):
    goal: Goal
    target: OpenShare | None
    """None for the best F1."""
    groups: list[Threshold]
    confidence: OpenShare | None = None
    """The share of calibration sets that keep the target, pooled over detections or objects. Version 2 lacks it."""

    @property
    def per_image(self) -> bool:
        """Whether the target is a mean over images that is kept on average, as every miss rate of version 2 is."""
        return self.goal == "miss_rate" and self.confidence is None

    @cached_property
    def by_class(self) -> dict[str, float]:
        """The threshold of each class that has one."""
        return {name: group.score for group in self.groups if group.score is not None for name in group.classes}

    def margin(self, found: DetectionArrays) -> np.ndarray:
        """`(n,)` each score less its class's threshold, and NaN for a class without one."""
        limits = self.by_class
        return found.score - found.per_class([limits.get(name, math.nan) for name in found.classes])


class ScoreRange(Stored):
    """The scores that the calibration was fitted on. Nothing is promised below the lowest."""

    lowest: Share
    quartile: Share


def term_value(found: DetectionArrays, name: str) -> np.ndarray:
    assert found.features is not None
    return found.features[name]


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0.0, -log_odds))
