"""LeNet, with dropout after its inner-product layer or after every layer (Gal and Ghahramani, 2015)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from uqdet.core.errors import UqdetError
from uqdet.models.dropout import Masks
from uqdet.pixels.models.base import Pass, PixelModel, Sample
from uqdet.pixels.models.params import LeNet, Spec

_KERNEL = 5


class LeNetModel(PixelModel):
    """As in Caffe's LeNet, which the paper trains, pooling is the only non-linearity after a convolution."""

    def __init__(self, spec: Spec, network: LeNet) -> None:
        super().__init__()
        self.spec, (first, second), (height, width, channels) = spec, network.channels, spec.image_shape
        rows, columns = (((side - _KERNEL + 1) // 2 - _KERNEL + 1) // 2 for side in (height, width))
        if min(rows, columns) < 1:
            raise UqdetError(f"data.size: LeNet needs images of 16x16 pixels or more, and these are {width}x{height}.")
        self.first, self.second = nn.Conv2d(channels, first, _KERNEL), nn.Conv2d(first, second, _KERNEL)
        self.inner, self.head = (
            nn.Linear(second * rows * columns, network.units),
            nn.Linear(network.units, spec.outputs),
        )

    def start_training(self, samples: Sequence[Sample]) -> Pass:
        return self.start(np.stack([sample.image for sample in samples]))

    def start(self, images: np.ndarray) -> Pass:
        pixels = torch.tensor(images, device=self.device).permute(0, 3, 1, 2) / 127.5 - 1
        first = self.first(pixels)
        if self.spec.variant.sites == "all":
            return lambda masks: self._classify(self._hidden(first, masks), masks)
        hidden = self._hidden(first, None)
        return lambda masks: self._classify(hidden, masks)

    def _hidden(self, first: Tensor, masks: Masks | None) -> Tensor:
        second = self.second(max_pool2d(_dropped(first, masks, "first"), 2))
        pooled = max_pool2d(_dropped(second, masks, "second"), 2)
        return self.inner(pooled.permute(0, 2, 3, 1).flatten(1)).relu()[..., None, None]

    def _classify(self, hidden: Tensor, masks: Masks | None) -> Tensor:
        return self.head(_dropped(hidden, masks, "inner").flatten(1))[..., None, None]


def _dropped(features: Tensor, masks: Masks | None, site: str) -> Tensor:
    """Apply dropout. A feature map counts as one cell, since `Masks` draws channels in fours and LeNet has 50."""
    if masks is None:
        return features
    row = features.permute(0, 2, 3, 1)
    size = row[0].numel()
    mask = masks.at(site, masks.keys.new_zeros(1), size + -size % 4, torch.float32)[:, 0, :size]
    return (row * mask.view(row.shape)).permute(0, 3, 1, 2)
