"""What follows the class in a line of Ultralytics' results: a shape, the confidence, and perhaps a track's id."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uqdet.io.text import number

_NO_CONFIDENCE = "no confidence, which Ultralytics writes with save_conf=True"


@dataclass(frozen=True)
class YoloLines:
    """How to read a file's lines. The shape is a box, a polygon (as of a rotated box), or a box and keypoints."""

    is_tracked: bool = False
    keypoints: int = 0
    """How many numbers follow the box. 0 without keypoints."""

    @classmethod
    def of(cls, sample: Sequence[list[str]]) -> "YoloLines":
        """Infer the layout from a sample. One line cannot tell a polygon from keypoints, or an id from a confidence."""
        whole = [fields for fields in sample if len(fields) > 5 and fields[-1].isdecimal()]
        # An id of 1 may be a confidence, unless the line is one number too long for a box or a polygon.
        are_ids = any(float(fields[-1]) > 1 or len(fields) % 2 for fields in whole)
        plain = cls(are_ids and 2 * len(whole) > len(sample))
        rows = []
        for fields in sample:
            try:
                rows.append(plain._numbers(fields)[0])
            except ValueError:
                continue  # reading the line will say so
        length = int(np.median([len(row) for row in rows])) if rows else 0
        alike = np.array([row for row in rows if len(row) == length])
        if length < 7 or len(alike) < 0.9 * len(rows):  # polygons vary in their number of corners
            return plain
        fits = {
            count: _keypoint_fit(alike[:, : 4 + count], width)
            for width in (2, 3)
            for count in (length - 5, length - 4)
            if count % width == 0 and _keypoint_fit(alike[:, : 4 + count], width)
        }
        return cls(plain.is_tracked, max(fits, key=fits.__getitem__, default=0))

    def read(self, fields: list[str]) -> tuple[list[float], float]:
        """Centre x, centre y, width, height and confidence, and the track's id or NaN. Raises ValueError."""
        values, track = self._numbers(fields)
        if len(values) == 5 + self.keypoints:
            return [*values[:4], values[-1]], track
        if len(values) == 4 + self.keypoints or (len(values) > 5 and len(values) % 2 == 0 and not self.keypoints):
            last = "" if math.isnan(track) else f"{fields[-1]} looks like a track's id, and "
            raise ValueError(f"{last}it has {_NO_CONFIDENCE}")
        if len(values) < 5 or self.keypoints:
            raise ValueError(f"it has {len(fields)} fields, and a YOLO result has {6 + self.keypoints}")
        xs, ys = values[:-1:2], values[1:-1:2]
        left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
        return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, values[-1]], track

    def _numbers(self, fields: list[str]) -> tuple[list[float], float]:
        values = [number(field, "a field") for field in fields[1:]]
        has_id = fields[-1].isdecimal() and (len(fields) == 7 or (self.is_tracked and len(fields) > 5))
        return (values[:-1], values[-1]) if has_id else (values, math.nan)


def _keypoint_fit(rows: np.ndarray, width: int) -> float:
    """The share of points within the box, if each row is a box and points of `width` numbers. 0 for polygons."""
    centre, size = rows[:, None, :2], rows[:, None, 2:4]
    points = rows[:, 4:].reshape(len(rows), -1, width)[..., :2]
    points = np.where((points <= 0).all(axis=2, keepdims=True), centre, points)  # unseen keypoints are at 0, 0
    within = float((abs(points - centre) <= 0.6 * size).all(axis=2).mean())
    if within < 0.7 or (abs(centre - 0.5) + size / 2 <= 0.55).all(axis=2).mean() < 0.9:
        return 0
    # In a polygon, "centre" and "size" are two corners: near each other, and at the edge of the rest.
    around = np.concatenate([centre, points], axis=1)
    extent, middle = np.ptp(around, axis=1), (around.min(axis=1) + around.max(axis=1)) / 2
    are_near = np.linalg.norm(size - centre, axis=2)[:, 0] <= 2 * np.linalg.norm(extent, axis=1)
    is_central = (abs(centre[:, 0] - middle) <= 0.35 * extent).all(axis=1)
    return within if are_near.mean() < 0.9 or is_central.mean() > 0.5 else 0
