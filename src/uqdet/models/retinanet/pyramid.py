"""The feature pyramid (Lin et al. 2017), and the subnets that all its levels share."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uqdet.models.dropout import Masks
from uqdet.models.retinanet.convolution import Convolution

_LITTLE_WORK = 2**21
"""A batch's cells in P3, times squared channels. Up to this, a convolution for each level costs more than the gaps."""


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

    def for_loss(self, levels: list[Tensor], masks: Masks | None) -> Tensor:
        """`forward`, but small levels run as one feature map, with gaps of zeros that stand for their padding.

        Inference does not, since the gaps would count as its cost.
        """
        if not gaps_pay(levels):
            return self(levels, masks)
        flat = flatten_levels(levels)
        size, places, cells, is_cell = _layout(tuple(level.shape[2:] for level in levels))
        count, _, channels = flat.shape

        def convolved(conv: Convolution, features: Tensor) -> Tensor:
            return conv(features.unflatten(1, size).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1, 2)

        features = flat.new_zeros(count, len(cells), channels).index_copy(1, places, flat)
        for site, conv in zip(self.sites, self.convs, strict=True):
            if masks is not None:
                features = features * masks.at(site, cells, channels, features.dtype)
            features = convolved(conv, features).relu() * is_cell
        return convolved(self.output, features).index_select(1, places).unflatten(-1, (self.anchors, self.values))


def gaps_pay(levels: list[Tensor]) -> bool:
    is_cpu_float32 = levels[0].is_cpu and not torch.is_autocast_enabled("cpu")
    return is_cpu_float32 and len(levels) > 1 and levels[0].numel() * levels[0].shape[1] <= _LITTLE_WORK


@lru_cache(maxsize=32)
def _layout(shapes: tuple[torch.Size, ...]) -> tuple[tuple[int, int], Tensor, Tensor, Tensor]:
    """One map in which each level lies below the last and to its right, by turns.

    Returns its size, each cell's place, each place's cell, and `(places, 1)` factors that are 0 in the gaps.
    """
    top, left, parts = 0, 0, []
    for number, (height, width) in enumerate(shapes):
        parts.append(torch.cartesian_prod(top + torch.arange(height), left + torch.arange(width)))
        top, left = (top, left + width + 1) if number % 2 else (top + height + 1, left)
    rows, columns = torch.cat(parts).T
    height, width = int(rows.max()) + 1, int(columns.max()) + 1
    places = rows * width + columns
    cells = torch.full((height * width,), -1).index_copy(0, places, torch.arange(len(places)))
    return (height, width), places, cells, (cells >= 0).float()[:, None]
