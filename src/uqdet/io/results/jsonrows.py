"""What COCO results and Scalabel frames share: a score and optional uncertainty fields on each detection."""

import math
import sys
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.covariance import FULL, from_xywh, products
from uqdet.io.results.raw import RawDetections, frames_named
from uqdet.io.text import number, numbers
from uqdet.tables.detections import covariance_columns, stated_family, variance_columns
from uqdet.tables.provenance import Origin

_OPTIONAL = ["score_var", "track_id", *variance_columns("box")]
_CornersOf = Callable[[dict[str, Any]], Sequence[float]]


class JsonRows:
    """Detections, packed as they come so that millions fit."""

    def __init__(self, where: str) -> None:
        self.where = where
        self.images: list[str] = []
        self.labels: list[str] = []
        self.families: set[str] = set()
        self.has_covariance = False
        self._faults: dict[int, str] = {}
        self._values, self._matrices, self._with_matrix = array("d"), array("d"), array("q")

    def add(self, image: str, label: str, corners_of: _CornersOf, item: dict[str, Any]) -> None:
        try:
            box_and_score = [*corners_of(item), number(item.get("score"), "score")]
        except ValueError as error:
            box_and_score, self._faults[len(self.images)], item = [math.nan] * 5, str(error), {}
        score_var = math.nan if item.get("score_var") is None else number(item["score_var"], "score_var")
        self._values.extend((*box_and_score, score_var, _track(item), *_stated_variance(item)))
        if item.get("bbox_covar") not in (None, []):
            self._matrices.extend(_matrix(item["bbox_covar"]))
            self._with_matrix.append(len(self.images))
        self.images.append(sys.intern(image))
        self.labels.append(sys.intern(label))
        if item.get("bbox_covar") and not item.get("bbox_std"):
            self.has_covariance = True
        if item.get("bbox_family"):
            self.families.add(str(item["bbox_family"]))

    def raw(self, origin: Origin, place: Callable[[int], str] | None = None) -> RawDetections:
        where, rows = self.where, self._table()  # so that `place` does not keep the packed values alive
        return RawDetections(
            rows,
            frames_named(self.images),
            where,
            place or (lambda row: f"{where}, detection {row + 1}"),
            origin,
            family=stated_family(self.families, where),
            has_covariance=self.has_covariance,
            faults=self._faults,
        )

    def _table(self) -> pd.DataFrame:
        names = pd.DataFrame({"image": self.images, "label": self.labels}, dtype="str")
        values = pd.DataFrame(np.array(self._values).reshape(-1, 11), columns=[*CORNERS, "score", *_OPTIONAL])
        if self._with_matrix:
            values[covariance_columns("box")] = self._covariances(values[variance_columns("box")].to_numpy())
        return names.join(values.drop(columns=[column for column in _OPTIONAL if values[column].isna().all()]))

    def _covariances(self, stated: np.ndarray) -> np.ndarray:
        rows, given = np.hstack([stated, np.zeros((len(stated), FULL - 4))]), np.array(self._with_matrix)
        rows[given] = stated_covariance(stated[given], np.array(self._matrices).reshape(-1, 4, 4))
        return rows


def stated_covariance(variance: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Convert probdet's matrices over x, y, width and height to full rows over the sides.

    Where the `variance` is known, only their correlations are used.
    """
    own = from_xywh((matrices + matrices.transpose(0, 2, 1)) / 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        rescaled = own * products(np.sqrt(variance / own[:, :4]), FULL)
    rescaled = np.hstack([variance, np.nan_to_num(rescaled[:, 4:], posinf=0, neginf=0)])
    return np.where(np.isnan(variance[:, :1]), own, rescaled)


def _track(item: dict[str, Any]) -> float:
    """The detection's track id, or NaN if it is no number."""
    track = item.get("track_id")
    return float(track) if isinstance(track, int | float) and 0 <= track < 2**53 else math.nan


def _stated_variance(item: dict[str, Any]) -> list[float]:
    """The variance of left, top, right and bottom from `bbox_std`, in square pixels. NaN without that field."""
    if item.get("bbox_std") in (None, []):
        return [math.nan] * 4
    stds = numbers(item["bbox_std"], 4, "bbox_std")
    if min(stds) < 0:
        raise ValueError("bbox_std is negative; it must be a standard deviation in pixels, not its logarithm")
    return [std * std for std in stds]


def _matrix(given: object) -> list[float]:
    if not isinstance(given, list) or len(given) != 4:
        raise ValueError("bbox_covar must be a 4x4 matrix")
    return [value for row in given for value in numbers(row, 4, "a row of bbox_covar")]
