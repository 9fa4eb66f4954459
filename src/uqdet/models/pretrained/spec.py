"""Everything about a pretrained detector but its weights, and how its class logits become a study's."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uqdet.models.spec import ModelSpec

_ABSENT = -1e4
_NEW_CLASS = math.log(1e-4)
"""The logarithm of the score that a class starts with if the published model lacks it."""


class PretrainedSpec(ModelSpec):
    config: dict[str, Any]
    """The published config.json."""
    processor: dict[str, Any]
    """The published preprocessor_config.json, with the image size that this model runs at."""
    own_outputs: dict[str, tuple[int, ...]]
    """For each class that the published model knows, its class outputs that stand for it."""


class ClassHead(nn.Module):
    """The published logits, pooled by class, plus a learned correction that starts at zero.

    Under a softmax, the probabilities of outputs that stand for one class add up, and those of all unused outputs go
    to "no object", which is the last column. Under sigmoids a class takes the highest of its outputs.
    """

    members: Tensor
    is_new: Tensor

    def __init__(self, spec: PretrainedSpec, features: int, published_classes: int, softmax: bool) -> None:
        super().__init__()
        self.classes, self.softmax = spec.classes, softmax
        groups = [spec.own_outputs.get(name, ()) for name in spec.classes]
        outputs = published_classes + softmax
        if softmax:
            groups.append(tuple(sorted(set(range(outputs)).difference(*groups))))
        width = max(1, *map(len, groups))
        padded = [[*group, *[outputs] * (width - len(group))] for group in groups]
        self.register_buffer("members", torch.tensor(padded), persistent=False)
        self.register_buffer("is_new", torch.tensor([not group for group in groups]), persistent=False)
        self.weight = nn.Parameter(torch.zeros(len(groups), features))
        self.bias = nn.Parameter(torch.zeros(len(groups)))

    def forward(self, features: Tensor, published: Tensor) -> Tensor:
        """`(..., classes)` logits, and under a softmax one more."""
        grouped = F.pad(published, (0, 1), value=_ABSENT)[..., self.members]
        pooled = grouped.logsumexp(dim=-1) if self.softmax else grouped.amax(dim=-1)
        new = published.logsumexp(dim=-1, keepdim=True) + _NEW_CLASS if self.softmax else _NEW_CLASS
        return torch.where(self.is_new, new, pooled) + F.linear(features, self.weight, self.bias)

    def scores(self, logits: Tensor, no_object_weight: float = 1.0) -> Tensor:
        """`(..., classes)` from 0 to 1. Training multiplied the odds of "no object" by its weight, which is undone."""
        if not self.softmax:
            return logits.sigmoid()
        no_object = logits[..., -1:] - math.log(no_object_weight)
        return torch.cat([logits[..., :-1], no_object], dim=-1).softmax(dim=-1)[..., :-1]

    @torch.no_grad()
    def inherit(self, parent: "ClassHead") -> None:
        rows = {row: parent.classes.index(name) for row, name in enumerate(self.classes) if name in parent.classes}
        for row, theirs in (rows | ({-1: -1} if self.softmax else {})).items():
            self.weight[row], self.bias[row] = parent.weight[theirs], parent.bias[theirs]
