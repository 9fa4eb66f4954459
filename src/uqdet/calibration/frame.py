"""Applying a calibration to one frame's arrays, with NumPy alone."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from uqdet.calibration.calibrated import Calibrated
from uqdet.calibration.features import DetectionArrays
from uqdet.calibration.fitted import FittedCalibration
from uqdet.core.boxes import is_box
from uqdet.core.errors import UqdetError, log_remarks, some
from uqdet.io.labels.classes import resolve
from uqdet.tables.conventions import HIGHEST_FUSED
from uqdet.tables.frame_objects import frame_arrays, is_ultralytics

_CALL = "Give one frame's boxes, scores and classes, supervision's Detections, or one of Ultralytics' Results."


class FrameCalibrator:
    """Checks and calibrates one frame. Threads may share it: it keeps only class look-ups and warnings given."""

    def __init__(self, fitted: FittedCalibration, source: str) -> None:
        self.fitted, self._source, self._needs_std = fitted, source, fitted.needs_std
        self._classes: dict[object, str] = {}
        self._told: set[str] = set()

    def __call__(self, boxes: Any, scores: Any, classes: Any, box_std: Any) -> Calibrated:
        if scores is None and classes is None:
            boxes, scores, classes = self._arrays_of(boxes)
        found = self._checked(boxes, scores, classes, box_std)
        usable = is_box(found.boxes)
        if (odd := len(usable) - np.count_nonzero(usable)) > 0:
            if odd > max(1, len(usable) // 10):
                raise UqdetError(
                    f"boxes: {odd} of {len(usable)} are not finite, or have a negative width or height, such as "
                    f"{found.boxes[usable.argmin()].tolist()}. Give x1, y1, x2, y2 in pixels of the original image."
                )
            self._warn("a box that is not finite, or has a negative width or height, gets NaN. Give x1, y1, x2, y2.")
        if "" in found.classes:
            usable &= found.label != found.classes.index("")
        elif not odd:
            return self.fitted.calibrate(found)
        return _with_nan_rows(self.fitted.calibrate(found.take(usable)), usable, found.boxes)

    def _arrays_of(self, output: Any) -> tuple[Any, Any, Any]:
        """The boxes, scores and classes of a library's object.

        Class names are preferred to ids, which differ between a library's files and its objects.
        """
        if (arrays := frame_arrays(output)) is None:
            raise UqdetError(f"this {type(output).__name__} alone is not a frame. {_CALL}")
        is_named = not all(map(str.isdecimal, self.fitted.classes or ()))
        has_names = is_named and "names" in arrays
        goes_by_id = is_named and not has_names and "labels" in arrays
        if goes_by_id and is_ultralytics(output) and "0" not in self.fitted.class_aliases:
            raise UqdetError(
                f"Ultralytics counts classes from 0, and the results that {self._source} was fitted on did not. "
                "Give the whole `Results`, which names the classes, in place of its `boxes`."
            )
        return arrays.get("boxes"), arrays.get("scores"), arrays.get("names" if has_names else "labels")

    def _checked(self, boxes: Any, scores: Any, classes: Any, box_std: Any) -> DetectionArrays:
        """Validate the frame's arrays. A class that the calibration does not know is named ""."""
        boxes = _numbers(boxes, "boxes")
        if boxes.shape[1:] != (4,) and boxes.shape != (0,):
            raise UqdetError(f"boxes has the shape {boxes.shape}. Give one frame's, as rows of x1, y1, x2, y2.")
        boxes, count = boxes.reshape(-1, 4), len(boxes)
        score, keys = _numbers(scores, "scores"), classes.tolist() if hasattr(classes, "tolist") else classes
        if score.shape != (count,):
            raise UqdetError(f"scores has the shape {score.shape}. Give one score for each of the {count} boxes.")
        if not isinstance(keys, list | tuple) or len(keys) != count:
            raise UqdetError(f"classes must hold one id or name for each of the {count} boxes.")
        # On so few numbers, argmax takes a fraction of the time of max.
        if count and not (score[score.argmin()] >= 0 and score[score.argmax()] <= 1):
            if (bad := ~((score >= 0) & (score <= HIGHEST_FUSED))).any():
                raise UqdetError(f"scores: {score[bad.argmax()]:g} is not from 0 to 1. Give probabilities.")
            self._warn("scores above 1, as box fusion gives them, count as 1.")
            score = score.clip(max=1)
        if count and 0 < boxes.flat[boxes.argmax()] <= 1.01:
            raise UqdetError("boxes: all lie within the first pixel. Give pixels of the image, not fractions.")
        numbers: dict[str, int] = {}
        try:
            of_key = {key: numbers.setdefault(self._class_of(key), len(numbers)) for key in dict.fromkeys(keys)}
        except TypeError:
            raise UqdetError("classes must be a flat list of ids or names.") from None
        label = np.fromiter(map(of_key.__getitem__, keys), int, count)
        std = self._std(box_std, count) if self._needs_std or box_std is not None else None
        return DetectionArrays(boxes, score, np.zeros(count, int), label, list(numbers), std)

    def _std(self, given: Any, count: int) -> np.ndarray:
        if given is None and count:
            raise UqdetError(f"{self._source} scales the detector's own standard deviations. Give them as `box_std`.")
        std = _numbers([] if given is None else given, "box_std")
        if (std.shape != (count, 4) and (count or std.size)) or not ((std >= 0) & (std < math.inf)).all():
            raise UqdetError(f"box_std must be {count} rows of 4 finite numbers, none negative.")
        return np.maximum(std.reshape(-1, 4), self.fitted.min_std)

    def _class_of(self, key: Any) -> str:
        if (name := self._classes.get(key)) is None:
            name = self._classes[key] = self._look_up(key.item() if hasattr(key, "item") else key)
        return name

    def _look_up(self, key: object) -> str:
        """The calibration's class for an id or a name, or "". As in `apply`, text is tried as a name first."""
        fitted, classes = self.fitted, list(self.fitted.classes or ())
        if isinstance(key, bool) or not (isinstance(key, str) or (isinstance(key, int | float) and key % 1 == 0)):
            raise UqdetError(f"classes: {key!r:.40} is neither an id nor a name. Are scores and classes swapped?")
        written = key if isinstance(key, str) else str(int(key))
        name = written if key in classes else fitted.class_aliases.get(written, written)
        if fitted.classes is None:
            return name
        target = resolve(name, classes, {})
        if target.label is None or target.ignore:
            if name == written:  # and not a class that --class-map left out
                ids = [alias for alias in fitted.class_aliases if alias.isdecimal()]
                known = f"{some(classes)}, and " + (f"the ids {some(sorted(ids, key=int))}" if ids else "no ids")
                self._warn(f"the class {key!r} gets NaN, and is not accepted. The calibration knows {known}.")
            return ""
        if fitted.thresholds and target.label not in fitted.thresholds.by_class:
            self._warn(f"the class {target.label} has no threshold, so its `accepted` and `decided` are False.")
        return target.label

    def _warn(self, remark: str) -> None:
        """Log a remark once, and not on every frame."""
        if remark not in self._told:
            self._told.add(remark)
            log_remarks([f"{self._source}: {remark}"])


def _numbers(given: Any, name: str) -> np.ndarray:
    """Copy to a float array, since a service may reuse its buffers. Column order is faster for what follows."""
    if given is None:
        raise UqdetError(f"there are no {name}. {_CALL}")
    try:
        # NumPy takes no tensor that is on a GPU, has a gradient, or is bfloat16.
        return np.array(given.detach().cpu().double().numpy() if hasattr(given, "detach") else given, float, order="F")
    except (TypeError, ValueError, OverflowError):
        raise UqdetError(f"{name} is not an array of numbers. {_CALL}") from None


def _with_nan_rows(some_rows: Calibrated, usable: np.ndarray, boxes: np.ndarray) -> Calibrated:
    """Expand the values of the `usable` rows to all rows, with NaN in the others."""
    arrays: dict[str, Any] = {}
    for name, values in vars(some_rows).items():
        if values is not None:
            arrays[name] = np.full((len(usable), *values.shape[1:]), np.nan)
            arrays[name][usable] = values
    return replace(some_rows, **arrays | {"boxes": boxes})
