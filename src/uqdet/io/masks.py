"""The box around a mask in COCO's files, which is polygons or a run-length code."""

from typing import Any

import numpy as np

from uqdet.io.text import number, numbers, sequence

_Corners = tuple[float, float, float, float]


def around_mask(item: dict[str, Any]) -> _Corners | None:
    """The box around an object's `segmentation`, if its `bbox` is missing or all zeros.

    Else None. Raises ValueError.
    """
    mask = item.get("segmentation")
    if not mask or item.get("bbox") not in (None, [], [0, 0, 0, 0]):
        return None
    return _around_runs(mask) if isinstance(mask, dict) else _around_polygons(sequence(mask, "segmentation"))


def _around_polygons(polygons: list[Any]) -> _Corners:
    values = [number(value, "a corner") for polygon in polygons for value in sequence(polygon, "a polygon")]
    if len(values) < 2 or len(values) % 2:
        raise ValueError(f"its polygon has {len(values)} numbers; it must be pairs of x and y")
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])


def _around_runs(mask: dict[str, Any]) -> _Corners:
    """The box around a mask in COCO's run-length code, which goes down the columns and starts with background."""
    (height, width), counts = numbers(mask.get("size"), 2, "the size of its mask"), mask.get("counts")
    runs = _unpacked(counts) if isinstance(counts, str) else [number(n, "a run") for n in sequence(counts, "counts")]
    if min(height, width) < 1 or min(runs, default=-1) < 0 or sum(runs) != height * width:
        raise ValueError("the counts of its mask do not add up to its size")
    lengths = np.array(runs, float)
    is_filled = lengths[1::2] > 0
    if not is_filled.any():
        return 0, 0, 0, 0
    ends = lengths.cumsum()[1::2][is_filled]
    (left, top), (right, bottom) = np.divmod(ends - lengths[1::2][is_filled], height), np.divmod(ends - 1, height)
    if (right > left).any():  # a run into the next column touches both edges
        return left[0], 0, right[-1] + 1, height
    return left[0], top.min(), right[-1] + 1, bottom.max() + 1


def _unpacked(counts: str) -> list[float]:
    """Decode COCO's compressed run lengths.

    Each character holds five bits and a flag for more. From the fourth on, a run is relative to the last but one.
    """
    runs: list[float] = []
    value = shift = 0
    for character in counts:
        bits = ord(character) - ord("0")
        value, shift = value | (bits & 31) << shift, shift + 5
        if not bits & 32 or shift > 60:
            signed = value - (1 << shift) if bits & 16 else value
            runs.append(signed + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
