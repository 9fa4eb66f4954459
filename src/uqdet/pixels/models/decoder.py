"""The decoder: from tokens to outputs on a finer grid of cells. It holds all of a dense model's dropout."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate, pixel_shuffle

from uqdet.models.shared.dropout import Masks
from uqdet.pixels.models.params import Dense


class Trunk(NamedTuple):
    """What all passes share, as `(images, channels, rows, columns)`."""

    patches: Tensor
    cells: Tensor


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial, self.mix = nn.Conv2d(width, width, 3, padding=1, groups=width), nn.Conv2d(width, width, 1)

    def forward(self, features: Tensor, masks: Masks | None, site: str) -> Tensor:
        change = gelu(self.mix(self.spatial(features)))
        return features + (masks.drop(change, site) if masks else change)


class Decoder(nn.Module):
    """Outputs are the sum of a coarse head on the patches and a fine one that also sees the colour of each cell."""

    def __init__(self, channels: int, outputs: int, settings: Dense) -> None:
        super().__init__()
        width, detail, self.upsample = settings.width, settings.detail, settings.upsample
        self.project, self.context = nn.Linear(channels, width), nn.Linear(channels, width, bias=False)
        self.place = nn.Linear(2, width, bias=False)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(settings.blocks))
        self.coarse, self.spread = nn.Conv2d(width, outputs, 1), nn.Conv2d(width, detail * self.upsample**2, 1)
        self.colours = nn.Conv2d(3, detail, 3, padding=1)
        self.refine, self.fine = nn.Conv2d(detail, detail, 3, padding=1), nn.Conv2d(detail, outputs, 1, bias=False)
        for weight in (self.context.weight, self.coarse.weight, self.fine.weight):
            nn.init.zeros_(weight)

    def trunk(self, tokens: Tensor, summary: Tensor, places: Tensor, colours: Tensor) -> Trunk:
        """A batch of each part of `Encoded`. `places` is `(images, rows, columns, 2)`, from -1 to 1 in the image."""
        patches = self.project(tokens.float()) + self.context(summary.float())[:, None, None] + self.place(places)
        return Trunk(gelu(patches).permute(0, 3, 1, 2), self.colours(colours.permute(0, 3, 1, 2) / 63.75 - 2))

    def forward(self, trunk: Trunk, masks: Masks | None) -> Tensor:
        features = masks.drop(trunk.patches, "trunk") if masks else trunk.patches
        for index, block in enumerate(self.blocks):
            features = block(features, masks, f"block {index}")
        cells = torch.relu(pixel_shuffle(self.spread(features), self.upsample) + trunk.cells)
        coarse = interpolate(self.coarse(features), scale_factor=self.upsample, mode="bilinear")
        return coarse + self.fine(self.refine(cells).relu())
