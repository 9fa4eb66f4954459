"""Boxes that are rotated, reversed, empty or outside their frame."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, area
from uqdet.io.labels.orientation import on_their_side
from uqdet.io.labels.raw import Tally
from uqdet.io.text import number
from uqdet.tables.boxes import with_corners
from uqdet.tables.labels import Labels

_EMPTY = 1e-6  # pixels; a zero width rarely survives a format's arithmetic exactly


def around_rotated(corners: tuple[float, float, float, float], degrees: object) -> tuple[float, float, float, float]:
    """The upright box around one that CVAT's attribute `rotation` turns about its centre."""
    try:
        angle = math.radians(number(degrees, "rotation") % 180) if degrees else 0
    except ValueError:  # a user's own attribute of that name
        angle = 0
    if not angle:
        return corners
    x1, y1, x2, y2 = corners
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    width, height = (x2 - x1) * cos + (y2 - y1) * sin, (x2 - x1) * sin + (y2 - y1) * cos
    return (x1 + x2 - width) / 2, (y1 + y2 - height) / 2, (x1 + x2 + width) / 2, (y1 + y2 + height) / 2


def mend(labels: Labels, tally: Tally) -> Labels:
    """Put reversed corners in order, and leave out empty boxes."""
    corners = labels.boxes[CORNERS].to_numpy(float)
    low, high = np.minimum(corners[:, :2], corners[:, 2:]), np.maximum(corners[:, :2], corners[:, 2:])
    empty = (high - low < _EMPTY).any(axis=1)
    _count(tally, labels.boxes, empty, "left out, no width or no height")
    _count(tally, labels.boxes, (low != corners[:, :2]).any(axis=1) & ~empty, "kept, reversed corners put in order")
    return _with_boxes(labels, np.hstack([low, high]), ~empty)


def within_frames(labels: Labels, tally: Tally, *, clip: bool, overhang: bool = False) -> Labels:
    """Leave out boxes that lie wholly outside a frame of known size, and with `clip` cut the rest to it.

    Without `clip`, the sizes are only the labels' word, and may be those of a photo on its side. With `overhang`,
    the format lets boxes go on beyond the frame: that is no fault, and only `clip` changes them.
    """
    if overhang and not clip:
        return labels
    sizes = labels.frames[["width", "height"]].to_numpy(float)
    frame = pd.Index(labels.frames["image"]).get_indexer(labels.boxes["image"])
    sizes = np.tile(sizes[frame], 2)
    corners = labels.boxes[CORNERS].to_numpy(float)
    inside = np.where(np.isnan(sizes), corners, corners.clip(0, sizes))
    if not clip and (area(inside) < area(corners) / 2).any():
        inside = np.where(on_their_side(labels)[frame, None], corners, inside)
    outside = area(inside) <= 0
    mostly_outside = (area(inside) < area(corners) / 2) & ~outside
    _count(tally, labels.boxes, outside, "left out, outside the image", fault=not overhang)
    _count(tally, labels.boxes, mostly_outside, "kept, over half outside the image", fault=not overhang)
    if clip:
        cut = (inside != corners).any(axis=1) & ~outside
        _count(tally, labels.boxes, cut, "kept, cut at the image's edge", fault=False)
    return _with_boxes(labels, inside if clip else corners, ~outside)


def _with_boxes(labels: Labels, corners: np.ndarray, keep: np.ndarray) -> Labels:
    return replace(labels, boxes=with_corners(labels.boxes, corners)[keep].reset_index(drop=True))


def _count(tally: Tally, boxes: pd.DataFrame, which: np.ndarray, reason: str, fault: bool = True) -> None:
    if which.any():
        first = boxes.iloc[int(which.argmax())]
        tally.add("boxes", reason, which.sum(), f"a {first['label'] or 'region'} in {first['image']}", fault=fault)
