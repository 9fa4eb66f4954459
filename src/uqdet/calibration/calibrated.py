"""What a calibration gives for detections, as arrays: the result of calling a `Calibrator` on a frame."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from uqdet.core.boxes import CORNERS, SIDES, as_bounded_xywh
from uqdet.core.errors import UqdetError

BoxForm = Literal["xyxy", "cxcywh", "cxcyah"]
"""Corners; centre, width and height; centre, aspect (width / height) and height."""
_TO_CENTRE = np.array([[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [-1, 0, 1, 0], [0, -1, 0, 1]])
_SIDE_COLUMNS = {f"calibrated_std_{side}": ("std", place) for place, side in enumerate(SIDES)} | {
    f"{box}_{corner}": (f"{box}_xyxy", place) for box in ("inner", "outer") for place, corner in enumerate(CORNERS)
}


class NotCalibratedError(UqdetError, AttributeError):
    """The calibration lacks the part that gives this array."""


@dataclass(eq=False, repr=False)
class Calibrated:
    """The calibrated values of `n` detections, in their order. Call a `Calibrator` on a frame to get them.

    Every column and JSON field that `apply` adds is an attribute: `calibrated_score`, `calibrated_score_isotonic`,
    `accepted`, `calibrated_std_<side>`, `inner_<corner>` and `outer_<corner>` are `(n,)`; `calibrated_bbox_std`,
    `inner_bbox` and `outer_bbox` are `(n, 4)`. As in JSON, the last two are x, y, width and height; `inner_xyxy` and
    `outer_xyxy` hold their corners. Where `apply` gives null, a number is NaN, and `accepted` and `decided` are False.
    """

    boxes: np.ndarray
    """`(n, 4)` x1, y1, x2, y2, as they were given."""
    calibrated_score: np.ndarray
    calibrated_score_isotonic: np.ndarray
    std: np.ndarray | None
    inner_xyxy: np.ndarray
    outer_xyxy: np.ndarray
    margin: np.ndarray | None
    """By how much each raw score passes its class's threshold. NaN without one, and None without a target."""

    def __len__(self) -> int:
        return len(self.boxes)

    def __repr__(self) -> str:
        return f"<Calibrated: {len(self)} detections with {', '.join(self.columns())}>"

    def __getattr__(self, name: str) -> np.ndarray:
        if name in ("accepted", "decided"):
            return self._margin() >= 0 if name == "accepted" else ~np.isnan(self._margin())
        if name in ("inner_bbox", "outer_bbox"):
            return as_bounded_xywh(self.inner_xyxy if name == "inner_bbox" else self.outer_xyxy)
        if name == "calibrated_bbox_std":
            return self._std()
        if name not in _SIDE_COLUMNS:
            raise AttributeError(f"'Calibrated' object has no attribute {name!r}")
        array, place = _SIDE_COLUMNS[name]
        return (self._std() if array == "std" else getattr(self, array))[:, place]

    def columns(self) -> dict[str, np.ndarray]:
        """The values as the columns of `apply`.

        Returns:
            `(n,)` floats by name. `accepted` is 1, 0 or NaN, and is present only if the calibrator has a target.

        Example:
            >>> out = uqdet.Calibrator.load("calibration.json")([[10, 10, 50, 40]], [0.9], [3])
            >>> record = {name: values[0] for name, values in out.columns().items()}
        """
        names = [name for name, (array, _) in _SIDE_COLUMNS.items() if getattr(self, array) is not None]
        columns = {name: getattr(self, name) for name in ("calibrated_score", "calibrated_score_isotonic", *names)}
        return columns if self.margin is None else columns | {"accepted": np.where(self.decided, self.accepted, np.nan)}

    def measurement(self, form: BoxForm = "xyxy") -> np.ndarray:
        """The boxes in a form that Kalman trackers measure.

        Args:
            form: As in `covariance`.

        Returns:
            `(n, 4)`. For the aspect, a box counts as at least a pixel high.

        Example:
            >>> out = uqdet.Calibrator.load("calibration.json")([[10, 10, 50, 30]], [0.9], [3])
            >>> out.measurement("cxcyah").tolist()
            [[30.0, 20.0, 2.0, 20.0]]
        """
        if form not in get_args(BoxForm):
            raise UqdetError(f"form is {form!r}. Give xyxy, cxcywh or cxcyah.")
        values = self.boxes.copy() if form == "xyxy" else self.boxes @ _TO_CENTRE.T
        if form == "cxcyah":
            values[:, 2] /= values[:, 3].clip(min=1)
        return values

    def covariance(self, form: BoxForm = "xyxy") -> np.ndarray:
        """Each box's covariance, as the measurement noise of a Kalman tracker.

        The four sides err independently, with the calibrated standard deviations. The aspect is linearised at the box.

        Args:
            form: "xyxy" for the corners, "cxcywh" for centre, width and height (as in BoT-SORT), or "cxcyah" for
                centre, aspect (width / height) and height (as in DeepSORT and ByteTrack).

        Returns:
            `(n, 4, 4)`, over the numbers of `measurement(form)`.

        Example:
            >>> out = uqdet.Calibrator.load("calibration.json")([[10, 10, 50, 30]], [0.9], [3])
            >>> out.covariance("cxcyah").shape
            (1, 4, 4)
        """
        values = self.measurement(form)
        # Each column is what one standard deviation of a side does to the measurement.
        effect = (np.eye(4) if form == "xyxy" else _TO_CENTRE) * self._std()[:, None]
        if form == "cxcyah":
            effect[:, 2] = (effect[:, 2] - values[:, 2:3] * effect[:, 3]) / values[:, 3:].clip(min=1)
        return effect @ effect.transpose(0, 2, 1)

    def _margin(self) -> np.ndarray:
        if self.margin is None:
            raise NotCalibratedError(
                "this calibration has no thresholds, so nothing is `accepted`. Fit it with --best-f1, --precision or "
                "--miss-rate."
            )
        return self.margin

    def _std(self) -> np.ndarray:
        if self.std is None:
            raise NotCalibratedError("this calibration holds no standard deviations. Fit it again, on more frames.")
        return self.std
