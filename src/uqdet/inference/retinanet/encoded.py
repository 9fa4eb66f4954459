"""One image on its way through the network. What several methods need is computed once, when first asked for."""

import zlib
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from uqdet.inference.accumulate import ScoreAccumulator
from uqdet.inference.retinanet.estimates import Scores
from uqdet.models.retinanet.anchors import level_shapes, make_anchors
from uqdet.models.retinanet.network import RetinaNet
from uqdet.models.retinanet.params import RetinaNetParams
from uqdet.models.shared.inputs import network_input, pinned, resize


class Frame:
    """The part of the work that loading threads can do."""

    def __init__(self, name: str, pixels: np.ndarray, model: RetinaNetParams, device: torch.device) -> None:
        self.name = name
        self.height, self.width = pixels.shape[:2]
        self.brightness = float(pixels.mean()) / 255
        self.checksum = zlib.crc32(np.ascontiguousarray(pixels).data)
        """Seeds the masks, so the same picture gives the same result under any name and in any company."""
        self.resized = pinned(resize(pixels, model), device)


class Encoded:
    def __init__(self, model: RetinaNet, frame: Frame, device: torch.device) -> None:
        self.model, self.frame, self.device = model, frame, device
        height, width = frame.resized.shape[:2]
        self.shapes = level_shapes(height, width)
        self.anchors = make_anchors(model.spec.model, height, width, device)
        self.all_cells = torch.arange(len(self.anchors), device=device)

    @cached_property
    def prefix(self) -> tuple[Tensor, Tensor]:
        return self.model.backbone.prefix(network_input([self.frame.resized], self.model.spec, self.device))

    @cached_property
    def levels(self) -> list[Tensor]:
        """The pyramid with dropout off."""
        return self.model.trunk(self.prefix)

    @cached_property
    def plain_scores(self) -> Scores:
        scores = ScoreAccumulator(self.model.spec, self.all_cells, stochastic=False)
        scores.add(self.model.class_subnet(self.levels)[0])
        return scores.snapshot()
