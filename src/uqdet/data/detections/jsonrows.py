"""What COCO results and Scalabel frames share: a score and optional uncertainty fields on each detection."""

import math
import sys
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.data.detections.table import variance_columns
from uqdet.data.text import number, numbers

_OPTIONAL = ["score_var", *variance_columns("box")]


class JsonRows:
    """Detections, packed as they come so that millions fit."""

    def __init__(self) -> None:
        self.images: list[str] = []
        self.labels: list[str] = []
        self.families: set[str] = set()
        self.has_covariance = False
        self._values = array("d")

    def add(self, image: str, label: str, corners: Sequence[float], item: dict[str, Any]) -> None:
        score_var = math.nan if item.get("score_var") is None else number(item["score_var"], "score_var")
        self._values.extend((*corners, number(item.get("score"), "score"), score_var, *_box_variance(item)))
        self.images.append(sys.intern(image))
        self.labels.append(sys.intern(label))
        if item.get("bbox_covar") and not item.get("bbox_std"):
            self.has_covariance = True
        if item.get("bbox_family"):
            self.families.add(str(item["bbox_family"]))

    def table(self) -> pd.DataFrame:
        names = pd.DataFrame({"image": self.images, "label": self.labels}, dtype="str")
        values = pd.DataFrame(np.array(self._values).reshape(-1, 10), columns=[*CORNERS, "score", *_OPTIONAL])
        return names.join(values.drop(columns=[column for column in _OPTIONAL if values[column].isna().all()]))


def _box_variance(item: dict[str, Any]) -> list[float]:
    """Left, top, right, bottom, in square pixels."""
    if item.get("bbox_std") not in (None, []):
        stds = numbers(item["bbox_std"], 4, "bbox_std")
        if min(stds) < 0:
            raise ValueError("bbox_std is negative; it must be a standard deviation in pixels, not its logarithm")
        return [std * std for std in stds]
    if item.get("bbox_covar") in (None, []):
        return [math.nan] * 4
    if not isinstance(item["bbox_covar"], list) or len(item["bbox_covar"]) != 4:
        raise ValueError("bbox_covar must be a 4x4 matrix")
    # probdet's matrix is over x, y, width and height, as the box is; right = x + width.
    x, y, width, height = (numbers(row, 4, "a row of bbox_covar") for row in item["bbox_covar"])
    return [x[0], y[1], x[0] + x[2] + width[0] + width[2], y[1] + y[3] + height[1] + height[3]]
