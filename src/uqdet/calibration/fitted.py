"""A calibrator's settings, and the fitted calibration: what its file holds, and how that is applied to arrays."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, PositiveInt, model_validator

from uqdet.calibration.calibrated import Calibrated
from uqdet.calibration.features import BOX_FEATURES, MATCH_FEATURES, OWN_STD, DetectionArrays
from uqdet.calibration.neighbours import Neighbours
from uqdet.calibration.parts import (
    HUGE,
    ClassName,
    Conformal,
    Goal,
    LinearModel,
    ScoreMapName,
    ScoreMaps,
    ScoreRange,
    Thresholds,
)
from uqdet.core.boxes import is_box
from uqdet.core.errors import UqdetError
from uqdet.core.params import OpenShare, Section
from uqdet.core.progress import step
from uqdet.core.stored import Stored
from uqdet.core.variants import BoxFamily, MethodName
from uqdet.monitoring.reference import Alarm
from uqdet.tables.provenance import Form


def _require_attainable(share: float) -> float:
    if not 1e-9 <= share <= 1 - 1e-9:
        raise ValueError(f"{share} is too close to {round(share)} for any number of frames. Give one like 0.1 or 0.9.")
    return share


ScoreMapChoice = Literal["auto", ScoreMapName]
_Rate = Annotated[OpenShare, AfterValidator(_require_attainable)]
_Factor = Annotated[float, Field(gt=0, lt=HUGE)]
_LARGEST_EXPONENT = 600
_ROWS_AT_ONCE = 16_384
NEEDS_STD = "the calibration scales boxes by their standard deviations, and these predictions have none"


class CalibratorSettings(Section):
    """The arguments of `Calibrator`."""

    precision: _Rate | None
    miss_rate: _Rate | None
    classes: list[str]
    level: _Rate
    iou: OpenShare
    score_map: ScoreMapChoice
    min_per_class: PositiveInt
    min_std: Annotated[float, Field(ge=1e-12, le=1e6)]
    per_image: bool
    best_f1: bool

    @property
    def goal(self) -> Goal | None:
        if self.best_f1:
            return "best_f1"
        return "precision" if self.precision else "miss_rate" if self.miss_rate else None

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if self.precision and self.miss_rate:
            raise ValueError("one threshold can promise a precision or a miss rate, not both. Give one of them.")
        if self.best_f1 and (self.precision or self.miss_rate):
            raise ValueError("one threshold can have the best F1 or keep a promise, not both. Give one of them.")
        if self.per_image and not self.miss_rate:
            raise ValueError("only a miss rate can be a mean per image, and none is given. Give a miss rate.")
        if self.classes and not self.goal:
            raise ValueError("a class is given, but no target for it. Give a precision, a miss rate or the best F1.")
        return self


class FittedCalibration(Stored):
    """The content of a calibration file.

    A part is None where the frames were too few to fit it, or the detector lacks what it calibrates. The fields after
    `alarm` are new in version 2, and those from `score_map` on in version 3.
    """

    variant: str
    model_hash: str | None
    method: str | None
    passes: int
    selection: dict[str, int | float] = {}
    """As in Provenance: the calibration holds for detections that were selected this way."""
    scores: ScoreMaps | None
    min_std: _Factor
    box_scale: _Factor | None
    conformal: Conformal
    alarm: Alarm
    fusion: MethodName = "nms"
    iou: float | None = None
    """The overlap at which a detection counted as right."""
    frames: int | None = None
    classes: dict[ClassName, int] | None = None
    """Every class of the labels, and its number of objects."""
    class_aliases: dict[str, ClassName] = {}
    """From an id or another name in the results to the class that it stood for."""
    read_as: dict[str, str] = {}
    """How those results numbered classes and gave boxes, so that `apply` does not read new ones otherwise."""
    size_scale: _Factor | None = None
    """A side's standard deviation as a share of the box's width or height, for a detector that gives none."""
    box_family: BoxFamily | None = None
    """The distribution that the calibrated standard deviations belong to."""
    match_model: LinearModel | None = None
    box_model: LinearModel | None = None
    """The learned models. Where present, they replace `scores`, and `box_scale` or `size_scale`."""
    score_range: ScoreRange | None = None
    thresholds: Thresholds | None = None
    score_map: ScoreMapName
    """What gives `calibrated_score`."""
    neighbours: Neighbours = "all"
    """Which neighbours the learned models read. Every new fit takes "stronger"."""
    sequences: PositiveInt | None = None
    """The number of sequences that the promises rest on. None if the frames were taken as independent."""
    form: Form | None = Form()
    """As in Provenance: the calibration holds for scores and variances of this form."""

    @model_validator(mode="before")
    @classmethod
    def _score_map_before_version_3(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return {"score_map": "learned" if stored.get("match_model") else "platt"} | stored

    @model_validator(mode="after")
    def _models_can_be_applied(self) -> Self:
        sides = (*BOX_FEATURES, OWN_STD)
        for model, known in (self.match_model, MATCH_FEATURES), (self.box_model, sides), (self.conformal.model, sides):
            if model and (unknown := sorted(model.terms.keys() - known)):
                raise ValueError(f"{unknown[0]} is not a feature.")
        if not all(model.highest < _LARGEST_EXPONENT for model in (self.box_model, self.conformal.model) if model):
            raise ValueError("a model of box errors has weights that overflow.")
        if (self.iou is None) != (self.frames is None):
            raise ValueError("iou and frames go together.")
        if (self.score_map == "learned") != (self.match_model is not None):
            raise ValueError("the score map `learned` and a match_model go together.")
        return self

    @property
    def models(self) -> list[LinearModel]:
        return [model for model in (self.match_model, self.box_model, self.conformal.model) if model]

    @property
    def settings_shown(self) -> dict[str, object]:
        """The arguments of `Calibrator` that can be recovered from the fitted parts."""
        shown = {"level": self.conformal.level, "iou": self.iou, "score_map": self.score_map, "min_std": self.min_std}
        settings: dict[str, object] = {key: value for key, value in shown.items() if value is not None}
        if self.thresholds:
            names = [name for group in self.thresholds.groups for name in group.classes]
            is_for_all = set(names) == set(self.classes or ())
            settings |= {"classes": [] if is_for_all else names, "per_image": self.thresholds.per_image}
            settings[self.thresholds.goal] = self.thresholds.goal == "best_f1" or self.thresholds.target
        return settings

    @property
    def needs_std(self) -> bool:
        """Whether it reads the detector's own standard deviations."""
        in_models = any(OWN_STD in model.terms for model in self.models)
        return self.conformal.unit == "deviation" or self.box_scale is not None or in_models

    @property
    def lowest_neighbour(self) -> float:
        """The lowest score that the fit saw. Weaker detections are not read as neighbours, since it knows none such."""
        return self.score_range.lowest if self.score_range else 0.0

    @property
    def reads_weaker(self) -> bool:
        """Whether its models read weaker neighbours, so that a cut changes the values of the detections that stay."""
        return self.neighbours == "all" and bool(self.models)

    def calibrate(self, found: DetectionArrays) -> Calibrated:
        """Calibrate whole frames. They need valid boxes, the labels' class names, and `std` if it `needs_std`."""
        of_sides = bool(self.box_model or self.conformal.model)
        if of_sides or self.match_model:
            found = found.with_features(None, found.score >= self.lowest_neighbour, of_sides, self.neighbours)
        chances = self.chance(found, self.score_map), self.chance(found, "isotonic")
        margin = self.thresholds.margin(found) if self.thresholds else None
        return Calibrated(found.boxes, *chances, self.std(found), *self.conformal.boxes(found), margin)

    def columns(self, found: DetectionArrays) -> dict[str, np.ndarray]:
        """Calibrate any number of frames, in batches, and return `Calibrated.columns`.

        They are NaN where a part could not be fitted, for a class that the labels did not have, and for an odd box.
        """
        found = self._named(self._with_std(found))
        usable = np.flatnonzero(self._knows(found) & is_box(found.boxes))
        columns = {name: np.full(len(found.score), np.nan) for name in self.calibrate(found.take(usable[:0])).columns()}
        with step("applying", "detection", total=len(usable)) as done:
            for rows in _whole_frames(found.frame, usable):
                part = found.take(rows)
                part = replace(part, frame=np.diff(part.frame, prepend=part.frame[0]).astype(bool).cumsum())
                for name, values in self.calibrate(part).columns().items():
                    columns[name][rows] = values
                done.add(len(rows))
        return columns

    def prepared(self, found: DetectionArrays, rows: np.ndarray, of_sides: bool = True) -> DetectionArrays:
        """The detections at `rows` as the parts read them: with the labels' class names, and features if needed."""
        found = self._named(self._with_std(found))
        if not self.models:
            return found.take(rows)
        counted = self._knows(found) & (found.score >= self.lowest_neighbour)
        return found.with_features(rows, counted, of_sides, self.neighbours)

    def chance(self, found: DetectionArrays, score_map: ScoreMapName) -> np.ndarray:
        """`(n,)` the chance that each of the `prepared` detections is right."""
        if score_map != "learned":
            return self.scores.chance(found, score_map) if self.scores else found.score * np.nan
        assert self.match_model is not None
        return self.match_model.chance(found)

    def std(self, found: DetectionArrays) -> np.ndarray | None:
        """`(n, 4)` the calibrated standard deviations of the `prepared` detections, in pixels."""
        if self.box_model:
            return self.box_model.std(found)
        if self.size_scale:
            return self.size_scale * found.lengths
        return None if found.std is None else found.std * (self.box_scale or np.nan)

    def _with_std(self, found: DetectionArrays) -> DetectionArrays:
        """Refuse detections that lack the standard deviations that it reads. An empty set of detections passes."""
        if found.std is not None or not self.needs_std:
            return found
        if len(found.score):
            advice = "Give each detection its `bbox_std`, as the results had that it was fitted on."
            if self.method:
                advice = f"Predict as it was fitted: method {self.method}, {self.passes} passes."
            raise UqdetError(f"{NEEDS_STD}. {advice}")
        return replace(found, std=np.empty((0, 4)))

    def _named(self, found: DetectionArrays) -> DetectionArrays:
        """Replace class ids and aliases by the labels' class names."""
        names = [name if name in (self.classes or ()) else self.class_aliases.get(name, name) for name in found.classes]
        classes, number = np.unique(np.array(names, object), return_inverse=True)
        return replace(found, label=number[found.label], classes=list(classes))

    def _knows(self, found: DetectionArrays) -> np.ndarray:
        """`(n,)` whether the labels had each detection's class."""
        return np.array([self.classes is None or name in self.classes for name in found.classes], bool)[found.label]


def _whole_frames(frame: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """`rows` in batches of whole frames. Frames of one size come together, since `neighbours` stacks those."""
    sizes = np.bincount(own := frame[rows])
    rows = rows[np.argsort(sizes[own] * len(sizes) + own, kind="stable")]
    ends = np.sort(sizes).cumsum()
    cuts = ends[np.searchsorted(ends, np.arange(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))]
    return (batch for batch in np.split(rows, cuts) if len(batch))
