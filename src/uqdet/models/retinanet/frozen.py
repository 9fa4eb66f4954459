"""What the backbone's frozen stages give for an image, computed once and kept in the study's cache."""

from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from uqdet.models import inputs
from uqdet.models.cache import FrozenCache, Values, code_of, digest
from uqdet.models.retinanet import backbone, convolution
from uqdet.models.retinanet.network import Network

FEWEST_STAGES = 3
"""With the stem. The output of an earlier stage is too large to be worth keeping."""


class FrozenStages:
    """The first `model.spec.frozen_stages` of the stem and the four stages, with dropout off and in float32."""

    def __init__(self, model: Network, cache: FrozenCache) -> None:
        self.model, self.cache = model, cache

    def outputs(self, images: Sequence[Tensor]) -> list[Tensor]:
        """From C3 on, for resized images. Those of a smaller image are padded with zeros at the right and bottom."""
        return [_stacked(maps) for maps in zip(*map(self._of_image, images), strict=True)]

    def _of_image(self, image: Tensor) -> list[Tensor]:
        stored = self.cache.get(self._digest, digest([image]), lambda: self._computed(image), image.device)
        return [
            _unpacked(stored[f"is_set{n}"], stored[f"values{n}"], shape) for n, shape in enumerate(stored["shapes"])
        ]

    @torch.no_grad()
    def _computed(self, image: Tensor) -> Values:
        """Most values are 0 after a ReLU, so only the others are stored."""
        spec, resnet = self.model.spec, self.model.backbone
        with torch.autocast("cpu", enabled=False):
            prefix = resnet.prefix(inputs.network_input([image], spec, image.device))
            maps = [each[0].permute(1, 2, 0).numpy() for each in resnet(prefix, stages=spec.frozen_stages - 1)]
        stored: Values = {"shapes": [each.shape for each in maps]}
        for number, each in enumerate(maps):
            stored[f"is_set{number}"] = torch.from_numpy(np.packbits(each != 0))
            stored[f"values{number}"] = torch.from_numpy(each[each != 0])
        return stored

    @cached_property
    def _digest(self) -> str:
        """Of the weights, the settings and the code that a result depends on."""
        spec = self.model.spec
        parts = self.model.backbone.parts()[: spec.frozen_stages]
        weights = [each for part in parts for each in part.state_dict().values()]
        code = code_of(__file__, backbone, convolution, inputs)
        return digest([str((spec.pixel_mean, spec.pixel_std)), version("torch"), *code, *weights])


def _unpacked(is_set: Tensor, values: Tensor, shape: Sequence[int]) -> Tensor:
    """`(height, width, channels)`"""
    flat = np.zeros(np.prod(shape), np.float32)
    flat[np.flatnonzero(np.unpackbits(is_set.numpy()).view(bool))] = values.numpy()
    return torch.from_numpy(flat.reshape(shape))


def _stacked(maps: Sequence[Tensor]) -> Tensor:
    """`(n, channels, height, width)`, channels last."""
    height, width = inputs.padded_size(maps)
    if any(each.shape[:2] != (height, width) for each in maps):
        maps = [F.pad(each, (0, 0, 0, width - each.shape[1], 0, height - each.shape[0])) for each in maps]
    return torch.stack(list(maps)).permute(0, 3, 1, 2)
