"""Smaller views for a detector that resizes its input, which would enlarge them again unless they lie on a canvas.

Images are `(height, width, 3)` uint8, and a size is a width and a height.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

GREY = 114
"""What YOLO pads with in training, and near the mean that other detectors subtract."""


def scaled(pixels: np.ndarray, scale: float) -> np.ndarray:
    height, width = (max(1, round(side * scale)) for side in pixels.shape[:2])
    return np.array(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))


def on_canvas(view: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """A new array, with the view at its top left."""
    return np.pad(view, [(0, size[1] - len(view)), (0, size[0] - view.shape[1]), (0, 0)], constant_values=GREY)


def unscaled(
    boxes: np.ndarray, shown: Sequence[int], size: Sequence[int], canvas: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Which of a view's `(n, 4)` boxes are objects of the image, and all of them in the image's pixels."""
    boxes = boxes * np.tile(np.divide(size, shown), 2)
    if not canvas or tuple(shown) == tuple(size):
        return np.ones(len(boxes), bool), boxes
    # What lies mostly on the bare canvas is no object of the image, and the others end at the image's edge.
    is_outside = ((boxes[:, :2] + boxes[:, 2:]) / 2 >= size).any(axis=1)  # a box with NaN stays, to be counted
    return ~is_outside, np.minimum(boxes, np.tile(size, 2))
