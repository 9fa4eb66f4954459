"""Anchors for P3 to P7, and boxes as offsets of an anchor's four sides: `(..., 4)` left, top, right, bottom.

The coding is linear, so a Laplace or Gaussian offset is Laplace or Gaussian in pixels.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

import torch
from torch import Tensor

from uqdet.models.params import RetinaNetParams

STRIDES = (8, 16, 32, 64, 128)
OFFSET_UNIT = 0.2


def level_shapes(height: int, width: int) -> tuple[tuple[int, int], ...]:
    return tuple((math.ceil(height / stride), math.ceil(width / stride)) for stride in STRIDES)


def levels_holding(cells: Tensor, shapes: Sequence[tuple[int, int]]) -> int:
    """Count the levels, from the first, that it takes to hold these cells. A subnet need not run on the others."""
    last = int(cells.max()) if len(cells) else 0
    return sum(start <= last for start in accumulate((height * width for height, width in shapes), initial=0))


@lru_cache(maxsize=8)
def make_anchors(model: RetinaNetParams, height: int, width: int, device: torch.device, offset: float = 0.5) -> Tensor:
    """`(cells, anchors, 4)` xyxy, in pixels of the network's input. Within a cell: by ratio, then by scale."""
    scales = [2 ** (index / model.anchor_scales) for index in range(model.anchor_scales)]
    unit = torch.tensor([(scale / ratio**0.5, scale * ratio**0.5) for ratio in model.anchor_ratios for scale in scales])
    levels = []
    for level, (stride, (rows, columns)) in enumerate(zip(STRIDES, level_shapes(height, width), strict=True)):
        centres = (torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)[:, None] + offset) * stride
        half_sizes = unit * model.smallest_anchor * 2**level / 2
        levels.append(torch.cat([centres - half_sizes, centres + half_sizes], dim=-1))
    return torch.cat(levels).to(device)


def pixels_per_offset(anchors: Tensor) -> Tensor:
    return OFFSET_UNIT * (anchors[..., 2:] - anchors[..., :2]).tile(2)


def encode(boxes: Tensor, anchors: Tensor) -> Tensor:
    return (boxes - anchors) / pixels_per_offset(anchors)


def decode(offsets: Tensor, anchors: Tensor) -> Tensor:
    return anchors + offsets * pixels_per_offset(anchors)
