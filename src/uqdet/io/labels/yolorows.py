"""What follows the class in a line of YOLO labels: a box, a polygon, or a box and keypoints, and perhaps a track's id.

A rotated box is a polygon of four corners.
"""

import math
from typing import Literal

import numpy as np

from uqdet.core.errors import UqdetError

Shape = Literal["polygon", "keypoints", "keypoints with visibility"]
"""What a line of more than five numbers holds."""
_MOSTLY = 0.9
_ENOUGH = 5


def shape_of(rows: list[list[float]], task: str, where: str) -> Shape:
    """Decide from a sample of lines, each without its class, which shape they hold.

    `task` is data.yaml's: "pose", another, or "" if unknown.
    """
    rows = [row for row in rows if len(row) > 5]
    if not rows or task not in ("", "pose"):
        return "polygon"
    length = int(np.median([len(row) for row in rows]))
    alike = np.array([row for row in rows if len(row) == length])
    # Polygons vary in their number of corners, and keypoints do not.
    if task != "pose" and len(alike) < _MOSTLY * len(rows):
        return "polygon"
    if length >= 7 and length % 3 and len(alike) and np.isin(alike[:, 6::3], (0, 1, 2)).mean() >= _MOSTLY:
        return "keypoints with visibility"
    if task == "pose" or _are_keypoints(alike[:, : length - length % 2].reshape(len(alike), -1, 2), where):
        return "keypoints"
    return "polygon"


def _are_keypoints(pairs: np.ndarray, where: str) -> bool:
    """Whether `(rows, pairs, 2)` numbers are boxes with keypoints, and not polygons.

    A box lies within the image and around its keypoints, and its size is no point near them.
    """
    centre, size, points = pairs[:, :1], pairs[:, 1:2], pairs[:, 2:]
    is_unlabelled = np.asarray((points <= 0).all(axis=2))
    is_within = ((abs(points - centre) <= 0.75 * size).all(axis=2) | is_unlabelled).mean(axis=1) >= 0.75
    is_box = is_within & (abs(centre - 0.5) + size / 2 <= 0.55).all(axis=(1, 2))
    if is_box.mean() < 0.75 or (pairs.shape[1] == 4 and _is_convex(pairs).mean() >= _MOSTLY and len(pairs) >= _ENOUGH):
        return False
    others = np.concatenate([centre, np.where(is_unlabelled[..., None], centre, points)], axis=1)
    is_apart = np.linalg.norm(size - centre, axis=2)[:, 0] > 2 * np.linalg.norm(np.ptp(others, axis=1), axis=1)
    if is_apart.mean() >= 0.2 or is_unlabelled.any(axis=1).mean() >= 0.2:
        return True
    if len(pairs) < _ENOUGH:
        return False
    raise UqdetError(
        f"{where}: its lines may be polygons, or boxes with keypoints. Say which in data.yaml, with `task: segment` "
        f"or `kpt_shape: [{points.shape[1]}, 2]`."
    )


def _is_convex(polygons: np.ndarray) -> np.ndarray:
    sides = np.roll(polygons, -1, axis=1) - polygons
    following = np.roll(sides, -1, axis=1)
    turns = sides[..., 0] * following[..., 1] - sides[..., 1] * following[..., 0]
    return (turns > 0).all(axis=1) | (turns < 0).all(axis=1)


def box_and_track(values: list[float], shape: Shape) -> tuple[tuple[float, float, float, float], float]:
    """The corners as fractions of the image, and the track's id or NaN. Raises ValueError."""
    is_box = len(values) <= 5 or shape != "polygon"
    has_track = (len(values) - 4) % (3 if shape == "keypoints with visibility" else 2) == 1
    track = values[-1] if has_track else math.nan
    if len(values) < 4 or (has_track and not track.is_integer()):
        raise ValueError(
            f"it has {len(values)} numbers after the class; a box has 4, a polygon 3 or more pairs, and only a "
            "track's id may follow, not a confidence or an angle"
        )
    values = values[:4] if is_box else values[: len(values) - has_track]
    if max(values) > 2:
        raise ValueError(f"{max(values):g} looks like pixels, and YOLO labels are fractions of the image")
    track = track if track >= 0 else math.nan
    if is_box:
        x, y, width, height = values
        return (x - width / 2, y - height / 2, x + width / 2, y + height / 2), track
    return (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])), track
