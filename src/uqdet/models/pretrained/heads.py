"""Small heads on a query's frozen features: a distribution of each box side, and the chance of being right."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.ops import box_iou

from uqdet.models.spec import ModelSpec

_HIDDEN = 64
_CLUES = 13
_UNIT = 0.1
"""The heads measure a side in tenths of the box's width or height, which is about the size of an error."""
_SMALLEST = 1e-4


class Queries(NamedTuple):
    """What the detector gives. Each is `(images or passes, queries, ...)`."""

    features: Tensor
    scores: Tensor
    boxes: Tensor
    """xyxy, as shares of the image."""

    @property
    def units(self) -> Tensor:
        """`(..., 4)` the length in which each side's offset and spread are given."""
        return _UNIT * (self.boxes[..., 2:] - self.boxes[..., :2]).clamp(min=_SMALLEST).tile(2)

    @property
    def log_odds(self) -> Tensor:
        return self.scores.logit(eps=1e-6)


class HeadOutputs(NamedTuple):
    box: Tensor
    """`(..., values)` as a `BoxHead` reads them, in `Queries.units`."""
    chance: Tensor
    """`(..., classes)` the logit of matching an object of that class."""


class Heads(nn.Module):
    """One member of an ensemble. It starts as the detector's own boxes and scores."""

    def __init__(self, spec: ModelSpec, features: int) -> None:
        super().__init__()
        self.sizes = [spec.box_head.values, len(spec.classes)]
        clues = _CLUES + len(spec.classes)
        self.from_features, self.from_clues = nn.Linear(features, _HIDDEN, bias=False), nn.Linear(clues, _HIDDEN)
        self.output = nn.Linear(_HIDDEN + clues, sum(self.sizes))
        for zero in self.output.parameters():
            nn.init.zeros_(zero)

    def forward(self, queries: Queries, clues: Tensor) -> HeadOutputs:
        # Few frames cannot pin down hundreds of features, so these weigh less and learn more slowly than the clues.
        features = queries.features / math.sqrt(queries.features.shape[-1] / _CLUES)
        hidden = nn.functional.gelu(self.from_features(features) + self.from_clues(clues))
        box, chance = self.output(torch.cat([hidden, clues], dim=-1)).split(self.sizes, dim=-1)
        return HeadOutputs(box, chance + queries.log_odds)


def clues_of(queries: Queries) -> Tensor:
    """`(..., clues)` each query's scores, size and place, and how its neighbours agree with it. All are of order 1."""
    boxes, score = queries.boxes, queries.scores.amax(dim=-1)
    overlap = box_iou(boxes, boxes).nan_to_num() * (1 - torch.eye(boxes.shape[1], device=boxes.device))
    is_stronger = score[:, None, :] > score[:, :, None]
    weights = overlap.square() * score[:, None, :]
    support = weights.sum(dim=-1, keepdim=True)
    towards_neighbours = (weights @ boxes - support * boxes) / (support + score[..., None] + _SMALLEST) / queries.units
    return torch.cat(
        [
            queries.scores,
            score.logit(eps=1e-6)[..., None] / 3,
            (queries.units[..., :2] / _UNIT).log() + 3,
            boxes[..., :2] + boxes[..., 2:] - 1,
            (torch.minimum(boxes[..., :2], 1 - boxes[..., 2:]).amin(dim=-1, keepdim=True) < 0.005).to(boxes.dtype),
            2 * (overlap * is_stronger).amax(dim=-1, keepdim=True),
            2 * (overlap * ~is_stronger).amax(dim=-1, keepdim=True),
            support.log1p(),
            towards_neighbours.clamp(-3, 3),
        ],
        dim=-1,
    )
