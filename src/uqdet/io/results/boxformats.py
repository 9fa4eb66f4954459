"""The ways in which four numbers give a box: their order, and the size of the image that they refer to."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.covariance import FULL, products
from uqdet.core.errors import UqdetError
from uqdet.io.results.options import MAX_SIDE, BoxFormat
from uqdet.io.results.raw import RawDetections
from uqdet.tables.detections import VARIANCE_PARTS, covariance_columns

BOX_FORMATS: dict[BoxFormat, str] = {
    "xyxy": "x1, y1, x2, y2",
    "xywh": "x, y, width, height",
    "cxcywh": "centre x, centre y, width, height",
    "yxyx": "y1, x1, y2, x2",
}
Resize = Literal["factor", "stretch", "fit", "letterbox", "padded", "padded-evenly", "swapped"]
_NUMBER = r"(\d+\.?\d*|\.\d+)"


@dataclass(frozen=True)
class Scale:
    """How the image was resized before the boxes were measured on it.

    `factor` multiplies by `x` and `y`. `stretch` makes it `x` by `y` pixels. `fit` keeps its shape, with its long side
    within the larger of the two and its short side within the smaller. `letterbox` centres it in `x` by `y` pixels.

    The other three are fractions that were multiplied by the wrong size. `padded` ones are of a square that extends the
    image to the right or downwards, `padded-evenly` of one around it, and both were multiplied by the image's own size.
    `swapped` ones were multiplied by height and width in place of width and height.
    """

    resize: Resize = "factor"
    x: float = 1
    y: float = 1

    @classmethod
    def parse(cls, text: str) -> "Scale":
        text = str(text).strip().lower()
        scale = ({"pixels": PIXELS, "fractions": FRACTIONS} | {str(each): each for each in MISSCALED}).get(text)
        if match := re.fullmatch(f"{_NUMBER}(?:,{_NUMBER})?", text):
            scale = cls("factor", float(match[1]), float(match[2] or match[1]))
        if match := re.fullmatch(f"(fit:|letterbox:)?{_NUMBER}x{_NUMBER}", text):
            resize: Resize = "stretch" if not match[1] else "fit" if match[1] == "fit:" else "letterbox"
            scale = cls(resize, float(match[2]), float(match[3]))
        if scale is None or not all(1 / MAX_SIDE <= each <= MAX_SIDE for each in (scale.x, scale.y)):
            raise UqdetError(
                f"--box-scale is {text!r:.40}. Give pixels, fractions, a factor such as 0.5, the detector's input size "
                "as 640x640, fit:1333x800 or letterbox:640x640, or padded, padded-evenly or swapped."
            )
        return scale

    def __str__(self) -> str:
        if self in (PIXELS, FRACTIONS):
            return "pixels" if self == PIXELS else "fractions"
        if self in MISSCALED:
            return self.resize
        if self.resize == "factor":
            return f"{self.x:g}" if self.x == self.y else f"{self.x:g},{self.y:g}"
        return f"{self.resize}:{self.x:g}x{self.y:g}".removeprefix("stretch:")

    def factor_and_padding(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each `(n, 4)`, for images of `(n, 2)` width and height: resized = original * factor + padding."""
        target, padding = np.array([self.x, self.y], float), np.zeros(sizes.shape)
        if self.resize == "factor":
            factor = target + padding
        elif self.resize == "stretch":
            factor = target / sizes
        elif self.resize == "swapped":
            factor = sizes[:, ::-1] / sizes
        elif self in MISSCALED:
            factor = sizes / (side := sizes.max(axis=1, keepdims=True))
            if self.resize == "padded-evenly":
                padding = (side - sizes) / 2 * factor
        else:
            ratios = np.sort(target) / np.sort(sizes, axis=1) if self.resize == "fit" else target / sizes
            factor = ratios.min(axis=1, keepdims=True).repeat(2, axis=1)
            if self.resize == "letterbox":
                padding = (target - sizes * factor) / 2
        return np.tile(factor, 2), np.tile(padding, 2)

    def undo(self, boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        factor, padding = self.factor_and_padding(sizes)
        return (boxes - padding) / factor


PIXELS, FRACTIONS = Scale(), Scale("stretch")
MISSCALED = {
    Scale("padded"): "those of an image that was padded to a square, stretched to the image's own size",
    Scale("padded-evenly"): "those of an image that was padded evenly to a square, stretched to the image's own size",
    Scale("swapped"): "those of an image whose width and height were swapped",
}
OF_SQUARE = (Scale("fit"), Scale("letterbox"))
"""Fractions of the square to which an image was padded."""


def to_corners(written: np.ndarray, box_format: BoxFormat) -> np.ndarray:
    first, second = written[:, :2], written[:, 2:]
    if box_format == "xywh":
        return np.hstack([first, first + second])
    if box_format == "cxcywh":
        return np.hstack([first - second / 2, first + second / 2])
    return written[:, [1, 0, 3, 2]] if box_format == "yxyx" else written


def corner_array(rows: pd.DataFrame) -> np.ndarray:
    return rows[CORNERS].to_numpy(float)


def as_written(corners: np.ndarray, raw: RawDetections) -> np.ndarray:
    """`(rows, 4)`, the numbers in the file, from the corners of some of `raw.rows`."""
    boxes = corners - raw.offset
    low, high = boxes[:, :2], boxes[:, 2:]
    if raw.origin.box_format in ("xyxy", "yxyx"):
        return to_corners(boxes, raw.origin.box_format)
    return np.hstack([low if raw.origin.box_format == "xywh" else (low + high) / 2, high - low])


def boxes_as(
    corners: np.ndarray, raw: RawDetections, box_format: BoxFormat, scale: Scale, sizes: np.ndarray
) -> np.ndarray:
    """`(rows, 4)` corners in pixels of the original images, if the file's numbers mean this."""
    if box_format == raw.origin.box_format and scale != FRACTIONS:
        return scale.undo(corners, sizes)
    return scale.undo(to_corners(as_written(corners, raw), box_format), sizes)


def sizes_of(rows: pd.DataFrame, frames: pd.DataFrame) -> np.ndarray:
    """`(rows, 2)` width and height of each row's image; NaN where unknown."""
    return frames[["width", "height"]].to_numpy(float)[pd.Index(frames["image"]).get_indexer(rows["image"])]


def with_boxes_as(raw: RawDetections, box_format: BoxFormat, scale: Scale) -> RawDetections:
    """Convert boxes in this format and scale, and their variances, to pixels of the original images."""
    if (box_format, scale) == (raw.origin.box_format, PIXELS) or raw.rows.empty:
        return raw
    if raw.has_covariance and box_format != "xywh":
        raise UqdetError(
            f"{raw.where}: bbox_covar is over x, y, width and height, and the boxes are {BOX_FORMATS[box_format]}. "
            "Give bbox_std in its place."
        )
    sizes = sizes_of(raw.rows, raw.frames)
    if scale.resize != "factor" and (unknown := np.isnan(sizes).any(axis=1)).any():
        raise UqdetError(
            f"{raw.where}: boxes in {scale} need the size of their image, and that of "
            f"{raw.rows['image'].iloc[int(unknown.argmax())]} is not known. Give --image-size, such as 1280x720, "
            "if all have one size. `apply` and `review` also take the sizes from --images."
        )
    changed = dict(zip(CORNERS, boxes_as(corner_array(raw.rows), raw, box_format, scale, sizes).T, strict=True))
    factor, _ = scale.factor_and_padding(sizes)
    for part in VARIANCE_PARTS:
        sides = zip(covariance_columns(part), products(factor, FULL).T, strict=True)
        changed |= {column: raw.rows[column] / each for column, each in sides if column in raw.rows}
    return replace(raw, rows=raw.rows.assign(**changed))
