"""The fitted calibration of one model, its JSON file, and applying it to new detections."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import PositiveFloat, ValidationError

from uqdet.calibration.alarm import Alarm
from uqdet.calibration.boxes import Conformal, box_lengths
from uqdet.calibration.scores import ScoreCalibration
from uqdet.calibration.stored import Stored
from uqdet.core.boxes import CORNERS, SIDES
from uqdet.core.errors import UqdetError
from uqdet.core.files import require_format_version, write_json
from uqdet.data.detections.table import Detections, Provenance

FORMAT = "uqdet.calibration"
FORMAT_VERSION = 1


class FittedCalibration(Stored):
    """A part is None where the frames were too few to fit it, or the detector lacks what it calibrates."""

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

    def require_same_model(self, provenance: Provenance) -> None:
        if self.model_hash and provenance.model_hash and self.model_hash != provenance.model_hash:
            raise UqdetError(
                f"the calibration was fitted for another model ({self.variant}). Give the one made with this model."
            )

    def apply(self, detections: Detections) -> Detections:
        """Add these columns, null where their part is None:

        calibrated_score, calibrated_score_isotonic   the chance of being right; the first is Platt's
        calibrated_std_<side>                         pixels; only if the detections have box variances
        inner_x1 ... inner_y2, outer_x1 ... outer_y2  conformal boxes
        """
        self.require_same_model(detections.provenance)
        rows, boxes, variance = detections.rows, detections.boxes, detections.box_variance()
        score, unknown = rows["score"].to_numpy(float), np.full(len(rows), np.nan)
        columns = {
            "calibrated_score": self.scores.apply(score, rows["label"], "platt") if self.scores else unknown,
            "calibrated_score_isotonic": self.scores.apply(score, rows["label"], "isotonic")
            if self.scores
            else unknown,
        }
        units = box_lengths(boxes)
        if variance is not None:
            std = np.sqrt(variance.clip(min=self.min_std**2))
            scaled = std * (self.box_scale or np.nan)
            columns |= {f"calibrated_std_{side}": scaled[:, index] for index, side in enumerate(SIDES)}
            units = std if self.conformal.unit == "deviation" else units
        elif self.conformal.unit == "deviation":
            raise UqdetError(
                "the calibration scales boxes by their standard deviations, and these predictions have none. "
                f"Predict as it was fitted: method {self.method}, {self.passes} passes."
            )
        for name, corners in zip(("inner", "outer"), self.conformal.boxes(boxes, units), strict=True):
            columns |= {f"{name}_{corner}": corners[:, index] for index, corner in enumerate(CORNERS)}
        return replace(detections, rows=rows.assign(**columns))


def save_calibration(calibration: FittedCalibration, path: Path) -> None:
    write_json(path, {"format": FORMAT, "format_version": FORMAT_VERSION, **calibration.model_dump(mode="json")})


def is_calibration(path: Path) -> bool:
    """Judged by its start, since another tool's predictions may be a large JSON file too."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(200)


def load_calibration(path: Path | str) -> FittedCalibration:
    path = Path(path)
    advice = "Give a file from data/calibration, which the `repairs` stage writes."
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
        raise UqdetError(
            f"{path} is damaged at {'.'.join(map(str, problem['loc']))}: {problem['msg']}. {advice}"
        ) from None
