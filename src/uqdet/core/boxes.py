"""Boxes are `(n, 4)` arrays of x1, y1, x2, y2 in continuous pixels: width = x2 - x1."""

import numpy as np

CORNERS = ["x1", "y1", "x2", "y2"]
SIDES = ["left", "top", "right", "bottom"]


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def side_lengths(boxes: np.ndarray) -> np.ndarray:
    """`(n, 4)` width, height, width, height: the size against which each side's error is measured."""
    extent = boxes[..., 2:] - boxes[..., :2]
    return np.concatenate([extent, extent], -1)


def box_lengths(boxes: np.ndarray) -> np.ndarray:
    """`side_lengths` of at least a pixel, so that they can be divided by."""
    return np.maximum(side_lengths(boxes), 1)


def as_xywh(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def as_bounded_xywh(boxes: np.ndarray) -> np.ndarray:
    """`as_xywh`, where a box whose sides cross is empty: it gets no extent, midway between them."""
    low, high = boxes[:, :2], boxes[:, 2:]
    return np.hstack([np.minimum(low, (low + high) / 2), (high - low).clip(min=0)])


def in_order(boxes: np.ndarray) -> np.ndarray:
    """The boxes with reversed corners swapped, so that x1 <= x2 and y1 <= y2."""
    return np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)


def is_box(boxes: np.ndarray) -> np.ndarray:
    """`(n,)` whether each has finite corners in the right order."""
    extent = boxes[:, 2:] - boxes[:, :2]
    sound = (extent >= 0) & (extent < np.inf)
    return sound[:, 0] & sound[:, 1]


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`(len(first), len(second))` areas of overlap."""
    width = np.minimum(first[:, None, 2], second[:, 2]) - np.maximum(first[:, None, 0], second[:, 0])
    height = np.minimum(first[:, None, 3], second[:, 3]) - np.maximum(first[:, None, 1], second[:, 1])
    return width.clip(min=0) * height.clip(min=0)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`(len(first), len(second))` intersection over union; 0 where both boxes are empty."""
    overlap = intersection(first, second)
    union = area(first)[:, None] + area(second) - overlap
    return overlap / np.where(union > 0, union, 1)


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`(n,)` the IoU of each box of `first` with the same row of `second`. 0 for a box that is reversed or NaN."""
    width = np.minimum(first[:, 2], second[:, 2]) - np.maximum(first[:, 0], second[:, 0])
    height = np.minimum(first[:, 3], second[:, 3]) - np.maximum(first[:, 1], second[:, 1])
    meets, overlap = (width > 0) & (height > 0), width * height
    return np.divide(overlap, area(first) + area(second) - overlap, out=np.zeros_like(overlap), where=meets)
