"""The fitted calibration of one model, its JSON file, and applying it to new detections."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import PositiveFloat, ValidationError, model_validator

from uqdet.calibration.boxes import Conformal
from uqdet.calibration.columns import calibrated_columns
from uqdet.calibration.features import BOX_FEATURES, MATCH_FEATURES, OWN_STD
from uqdet.calibration.linear import LinearModel
from uqdet.calibration.promises import promises_of
from uqdet.calibration.scores import ScoreCalibration
from uqdet.calibration.thresholds import Thresholds
from uqdet.core.errors import UqdetError
from uqdet.core.files import require_format_version, write_json
from uqdet.core.stored import Stored
from uqdet.core.variants import BoxFamily, FusionName
from uqdet.monitoring.alarm import Alarm
from uqdet.tables.detections import Detections, Provenance

FORMAT = "uqdet.calibration"
FORMAT_VERSION = 2


class ScoreRange(Stored):
    """Of the results that the learned models saw. They read a detection's neighbours, so the score's cut matters."""

    lowest: float
    quartile: float


class FittedCalibration(Stored):
    """A part is None where the frames were too few to fit it, or the detector lacks what it calibrates.

    The fields after `alarm` are new in version 2.
    """

    variant: str
    model_hash: str | None
    method: str | None
    passes: int
    selection: dict[str, int | float] = {}
    """As in Provenance: the calibration holds for detections that were selected this way."""
    scores: ScoreCalibration | None
    min_std: PositiveFloat
    box_scale: PositiveFloat | None
    conformal: Conformal
    alarm: Alarm
    fusion: FusionName = "nms"
    iou: float | None = None
    """At which a detection counted as right."""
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
    """Of the calibrated standard deviations."""
    match_model: LinearModel | None = None
    box_model: LinearModel | None = None
    """Where they are present, they stand in for `scores` and for the two scales."""
    score_range: ScoreRange | None = None
    thresholds: Thresholds | None = None

    @model_validator(mode="after")
    def _features_are_known(self) -> Self:
        sides = (*BOX_FEATURES, OWN_STD)
        for model, known in (self.match_model, MATCH_FEATURES), (self.box_model, sides), (self.conformal.model, sides):
            if model and (unknown := sorted(model.terms.keys() - known)):
                raise ValueError(f"{unknown[0]} is not a feature.")
        return self

    @property
    def models(self) -> list[LinearModel]:
        return [model for model in (self.match_model, self.box_model, self.conformal.model) if model]

    @property
    def promises(self) -> list[str]:
        """What it promises and what it cannot, in sentences."""
        return promises_of(self)

    def save(self, path: Path) -> None:
        save_calibration(self, path)

    def require_same_model(self, provenance: Provenance) -> None:
        if self.model_hash and provenance.model_hash and self.model_hash != provenance.model_hash:
            raise UqdetError(
                f"the calibration was fitted for another model ({self.variant}). Give the one made with this model."
            )

    def apply(self, detections: Detections) -> Detections:
        """With the columns of `calibrated_columns`."""
        self.require_same_model(detections.provenance)
        return replace(detections, rows=detections.rows.assign(**calibrated_columns(self, detections)))


def save_calibration(calibration: FittedCalibration, path: Path) -> None:
    write_json(path, {"format": FORMAT, "format_version": FORMAT_VERSION, **calibration.model_dump(mode="json")})


def is_calibration(path: Path) -> bool:
    """Judged by its start, since another tool's predictions may be a large JSON file too."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(200)


def load_calibration(path: Path | str) -> FittedCalibration:
    path = Path(path).expanduser()
    advice = "Give a file that `uqdet calibrate` wrote, or one from data/calibration."
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise UqdetError(f"{path} cannot be read: {error.strerror}. {advice}") from None
    except (ValueError, RecursionError):
        raise UqdetError(f"{path} is not JSON, or is cut short. {advice}") from None
    if not isinstance(content, dict) or "format_version" not in content or content.pop("format", None) != FORMAT:
        raise UqdetError(f"{path} is not a calibration file. {advice}")
    require_format_version(path, content.pop("format_version"), FORMAT_VERSION)
    try:
        return FittedCalibration.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "a model"
        raise UqdetError(f"{path} is damaged at {where}: {problem['msg'].rstrip('.')}. {advice}") from None
