"""A subnet: four hidden 3x3 convolutions and an output layer, shared across the pyramid's levels."""

import torch
from torch import Tensor, nn

from uqdet.models.retinanet.convolution import Convolution
from uqdet.models.retinanet.pyramid import flatten_levels
from uqdet.models.shared.dropout import Masks

HIDDEN_LAYERS = 4


class Subnet(nn.Module):
    def __init__(self, name: str, channels: int, anchors: int, values: int) -> None:
        super().__init__()
        self.anchors, self.values = anchors, values
        self.sites = [f"{name}.{index}" for index in range(HIDDEN_LAYERS)]
        self.convs = [Convolution(channels, channels, 3) for _ in self.sites]
        self.hidden = nn.ModuleList(self.convs)
        self.output = Convolution(channels, anchors * values, 3)

    def last_hidden(self, levels: list[Tensor], masks: Masks | None = None) -> list[Tensor]:
        for site, conv in zip(self.sites, self.convs, strict=True):
            levels = [conv(level).relu_() for level in (levels if masks is None else masks.drop_levels(levels, site))]
        return levels

    def forward(self, levels: list[Tensor], masks: Masks | None = None) -> Tensor:
        return self.from_hidden(self.last_hidden(levels, masks))

    def from_hidden(self, hidden: list[Tensor]) -> Tensor:
        """`(n, cells, anchors, values)`, in float32: half-precision rounding would pass for dropout variance."""
        with torch.autocast(hidden[0].device.type, enabled=False):
            outputs = flatten_levels([self.output(level.float()) for level in hidden])
        return outputs.unflatten(-1, (self.anchors, self.values))
