"""The feature pyramid (Lin et al. 2017), and the subnets that all its levels share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uqdet.models.dropout import Masks
from uqdet.models.retinanet.convolution import Convolution


class Pyramid(nn.Module):
    def __init__(self, input_channels: list[int], channels: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(Convolution(inputs, channels, 1) for inputs in input_channels)
        self.smooth = nn.ModuleList(Convolution(channels, channels, 3) for _ in input_channels)
        # P6 reads P5, not C5, because the COCO weights were trained that way.
        self.p6 = Convolution(channels, channels, 3, stride=2)
        self.p7 = Convolution(channels, channels, 3, stride=2)

    def forward(self, stages: list[Tensor]) -> list[Tensor]:
        """C3 to C5 in, P3 to P7 out."""
        merged = [lateral(stage) for lateral, stage in zip(self.lateral, stages, strict=True)]
        for index in reversed(range(len(merged) - 1)):
            height, width = merged[index].shape[-2:]
            # Doubling and cropping keeps the levels aligned at odd sizes, so images need no padding.
            merged[index] = merged[index] + F.interpolate(merged[index + 1], scale_factor=2.0)[..., :height, :width]
        levels = [smooth(level) for smooth, level in zip(self.smooth, merged, strict=True)]
        p6 = self.p6(levels[-1])
        return [*levels, p6, self.p7(p6.relu())]


def flatten_levels(levels: list[Tensor]) -> Tensor:
    """`(n, channels, height, width)` levels to `(n, cells, channels)`: level by level, then row by row."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels], dim=1)


class Subnet(nn.Module):
    def __init__(self, name: str, channels: int, layers: int, anchors: int, values: int) -> None:
        super().__init__()
        self.anchors, self.values = anchors, values
        self.sites = [f"{name}.{index}" for index in range(layers)]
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
