"""Boxes as offsets of an anchor's four sides.

The coding is linear, so a Laplace or Gaussian offset is Laplace or Gaussian in pixels.
All tensors are `(..., 4)`: left, top, right, bottom.
"""

from torch import Tensor

OFFSET_UNIT = 0.2


def pixels_per_offset(anchors: Tensor) -> Tensor:
    return OFFSET_UNIT * (anchors[..., 2:] - anchors[..., :2]).tile(2)


def encode(boxes: Tensor, anchors: Tensor) -> Tensor:
    return (boxes - anchors) / pixels_per_offset(anchors)


def decode(offsets: Tensor, anchors: Tensor) -> Tensor:
    return anchors + offsets * pixels_per_offset(anchors)
