"""The layers of RetinaNet (Lin et al. 2017), with optional dropout and learned output distributions."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from uqdet.models.dropout import Masks
from uqdet.models.params import RetinaNetParams
from uqdet.models.retinanet.backbone import ResNet
from uqdet.models.retinanet.pyramid import Pyramid, Subnet
from uqdet.models.spec import ModelSpec

_PRIOR_SCORE = 0.01


class RetinaNetSpec(ModelSpec):
    model: RetinaNetParams
    anchor_offset: float = 0.5
    """Where in its cell an anchor is centred, in strides. It is 0 for weights from torchvision, which learned that."""
    frozen_stages: int = 0
    """Of the stem and the four stages, how many its training left as they were. Other models may share those."""


class Outputs(NamedTuple):
    classes: Tensor
    """`(n, cells, anchors, K)` logits; with logit noise, K log variances follow them."""
    boxes: Tensor
    """`(n, cells, anchors, 4)` offsets; what a box head learns of their spread follows them."""


class Network(nn.Module):
    """RetinaNet's layers. Dropout is on exactly when `keys` are given, one for each image or pass.

    `train()` has no say in that.
    """

    def __init__(self, spec: RetinaNetSpec, seed: int = 0) -> None:
        super().__init__()
        self.spec = spec
        model, channels = spec.model, spec.model.pyramid_channels
        anchors = model.anchor_scales * len(model.anchor_ratios)
        self.backbone = ResNet(model.depth, model.width)
        self.pyramid = Pyramid(self.backbone.output_channels, channels)
        class_values = len(spec.classes) * (2 if spec.logit_noise else 1)
        self.class_subnet = Subnet("class", channels, model.subnet_layers, anchors, class_values)
        self.box_subnet = Subnet("box", channels, model.subnet_layers, anchors, spec.box_head.values)
        self._initialise(torch.Generator().manual_seed(seed))
        self.eval()

    def masks(self, place: str, keys: Tensor | None) -> Masks | None:
        if keys is None or not self.spec.is_stochastic or place != self.spec.dropout:
            return None
        return self.spec.masks(keys)

    def trunk(self, prefix: tuple[Tensor, Tensor], keys: Tensor | None = None) -> list[Tensor]:
        """P3 to P7, from `backbone.prefix`."""
        return self.pyramid(self.backbone(prefix, self.masks("backbone", keys)))

    def forward(self, images: Tensor, keys: Tensor | None = None) -> Outputs:
        levels = self.trunk(self.backbone.prefix(images), keys)
        masks = self.masks("subnets", keys)
        return Outputs(self.class_subnet(levels, masks), self.box_subnet(levels, masks))

    @torch.no_grad()
    def _initialise(self, generator: torch.Generator) -> None:
        for name, module in self.named_modules():
            if not isinstance(module, nn.Conv2d):
                continue
            if name.endswith("output"):
                nn.init.normal_(module.weight, std=0.01, generator=generator)
            else:
                follows = "linear" if name.startswith("pyramid") else "relu"
                nn.init.kaiming_normal_(module.weight, nonlinearity=follows, generator=generator)  # type: ignore[arg-type]
            if module.bias is not None:
                module.bias.zero_()
        bias = self.class_subnet.output.bias
        assert bias is not None
        bias.view(self.class_subnet.anchors, -1)[:, : len(self.spec.classes)] = -math.log(1 / _PRIOR_SCORE - 1)
