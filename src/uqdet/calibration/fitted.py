"""A calibrator's settings, and what it has fitted: the content of a calibration file, and the values that it gives."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt, model_validator

from uqdet.calibration.features import BOX_FEATURES, MATCH_FEATURES, OWN_STD, DetectionArrays, Neighbours
from uqdet.calibration.parts import Conformal, LinearModel, ScoreMapName, ScoreMaps, ScoreRange, Thresholds
from uqdet.core.boxes import CORNERS, SIDES
from uqdet.core.errors import UqdetError
from uqdet.core.params import OpenShare, Section
from uqdet.core.stored import Stored
from uqdet.core.variants import BoxFamily, FusionName
from uqdet.monitoring.reference import Alarm
from uqdet.tables.provenance import Form

ScoreMapChoice = Literal["auto", ScoreMapName]
MIN_PER_CLASS, MIN_STD = 50, 0.01
NEEDS_STD = "the calibration scales boxes by their standard deviations, and these predictions have none"


class CalibratorSettings(Section):
    """The arguments of `Calibrator`."""

    precision: OpenShare | None
    miss_rate: OpenShare | None
    classes: list[str]
    level: OpenShare
    iou: OpenShare
    score_map: ScoreMapChoice
    min_per_class: PositiveInt
    min_std: PositiveFloat

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if self.precision and self.miss_rate:
            raise ValueError("one threshold can promise a precision or a miss rate, not both. Give one of them.")
        if self.classes and not (self.precision or self.miss_rate):
            raise ValueError("a class is given, but no target for it. Give a precision or a miss rate.")
        return self


class FittedCalibration(Stored):
    """A part is None where the frames were too few to fit it, or the detector lacks what it calibrates.

    The fields after `alarm` are new in version 2, and those from `score_map` on in version 3.
    """

    variant: str
    model_hash: str | None
    method: str | None
    passes: int
    selection: dict[str, int | float] = {}
    """As in Provenance: the calibration holds for detections that were selected this way."""
    scores: ScoreMaps | None
    min_std: PositiveFloat
    box_scale: PositiveFloat | None
    conformal: Conformal
    alarm: Alarm
    fusion: FusionName = "nms"
    iou: float | None = None
    """The overlap at which a detection counted as right."""
    frames: int | None = None
    classes: dict[str, int] | None = None
    """Every class of the labels, and its number of objects."""
    class_aliases: dict[str, str] = {}
    """From an id or another name in the results to the class that it stood for."""
    read_as: dict[str, str] = {}
    """How those results numbered classes and gave boxes, so that `apply` does not read new ones otherwise."""
    size_scale: PositiveFloat | None = None
    """A side's standard deviation as a share of the box's width or height, for a detector that gives none."""
    box_family: BoxFamily | None = None
    """The distribution that the calibrated standard deviations belong to."""
    match_model: LinearModel | None = None
    box_model: LinearModel | None = None
    """Where they are present, they stand in for `scores` and for the two scales."""
    score_range: ScoreRange | None = None
    thresholds: Thresholds | None = None
    score_map: ScoreMapName
    """What gives `calibrated_score`."""
    neighbours: Neighbours = "all"
    """Those that the learned models read. Every new fit takes "stronger"."""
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
        if (self.score_map == "learned") != (self.match_model is not None):
            raise ValueError("the score map `learned` and a match_model go together.")
        return self

    @property
    def models(self) -> list[LinearModel]:
        return [model for model in (self.match_model, self.box_model, self.conformal.model) if model]

    @property
    def settings_shown(self) -> dict[str, object]:
        """The arguments of `Calibrator` that these parts show."""
        shown = {"level": self.conformal.level, "iou": self.iou, "score_map": self.score_map, "min_std": self.min_std}
        settings: dict[str, object] = {key: value for key, value in shown.items() if value is not None}
        if self.thresholds:
            names = [name for group in self.thresholds.groups for name in group.classes]
            is_for_all = set(names) == set(self.classes or ())
            settings |= {self.thresholds.goal: self.thresholds.target, "classes": [] if is_for_all else names}
        return settings

    @property
    def needs_std(self) -> bool:
        """Whether it reads the detector's own standard deviations."""
        in_models = any(OWN_STD in model.terms for model in self.models)
        return self.conformal.unit == "deviation" or self.box_scale is not None or in_models

    def columns(self, found: DetectionArrays) -> dict[str, np.ndarray]:
        """`(n,)` floats each. NaN where a part could not be fitted, and for a class that the labels did not have.

        calibrated_score, calibrated_score_isotonic   the chance of being right: by `score_map`, and isotonic
        calibrated_std_<side>                         pixels; absent if neither detector nor calibration has any
        inner_x1 ... inner_y2, outer_x1 ... outer_y2  conformal boxes
        accepted                                      1 or 0; only with thresholds
        """
        found = self.prepared(found, np.arange(len(found.score)))
        columns = {
            "calibrated_score": self.chance(found, self.score_map),
            "calibrated_score_isotonic": self.chance(found, "isotonic"),
        }
        if (std := self.std(found)) is not None:
            columns |= {f"calibrated_std_{side}": values for side, values in zip(SIDES, std.T, strict=True)}
        for name, boxes in zip(("inner", "outer"), self.conformal.boxes(found), strict=True):
            columns |= {f"{name}_{corner}": values for corner, values in zip(CORNERS, boxes.T, strict=True)}
        if self.thresholds:
            columns["accepted"] = self.thresholds.accepted(found)
        known = self._knows(found)
        return {name: np.where(known, values, np.nan) for name, values in columns.items()}

    def prepared(self, found: DetectionArrays, rows: np.ndarray, of_sides: bool = True) -> DetectionArrays:
        """The detections at `rows` as the parts read them: with the labels' class names, and features if needed."""
        if found.std is None and self.needs_std:
            if len(found.score):
                advice = "Give each detection its `bbox_std`, as the results had that it was fitted on."
                if self.method:
                    advice = f"Predict as it was fitted: method {self.method}, {self.passes} passes."
                raise UqdetError(f"{NEEDS_STD}. {advice}")
            found = replace(found, std=np.empty((0, 4)))
        names = [name if name in (self.classes or ()) else self.class_aliases.get(name, name) for name in found.classes]
        classes, number = np.unique(np.array(names, object), return_inverse=True)
        found = replace(found, label=number[found.label], classes=list(classes))
        if not self.models:
            return found.take(rows)
        # Neighbours of a kind that the fit never saw would make a detection look other than it is.
        lowest = self.score_range.lowest if self.score_range else 0
        return found.with_features(rows, self._knows(found) & (found.score >= lowest), of_sides, self.neighbours)

    def chance(self, found: DetectionArrays, score_map: ScoreMapName) -> np.ndarray:
        """`(n,)` the chance that each of the `prepared` detections is right."""
        if score_map != "learned":
            return self.scores.chance(found, score_map) if self.scores else np.full(len(found.score), np.nan)
        assert self.match_model is not None
        return self.match_model.chance(found)

    def std(self, found: DetectionArrays) -> np.ndarray | None:
        """`(n, 4)` the calibrated standard deviations of the `prepared` detections, in pixels."""
        if self.box_model:
            return self.box_model.std(found)
        if self.size_scale:
            return self.size_scale * found.lengths
        return None if found.std is None else found.std * (self.box_scale or np.nan)

    def _knows(self, found: DetectionArrays) -> np.ndarray:
        return np.array([self.classes is None or name in self.classes for name in found.classes], bool)[found.label]
