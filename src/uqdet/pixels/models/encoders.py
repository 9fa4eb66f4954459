"""Encoders: from an image to a token for each patch, and one for the whole image."""

import json
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pixel_unshuffle

from uqdet.models.cache import digest
from uqdet.models.pretrained.network import make_network, published_weights
from uqdet.pixels.models.published import PATCH_SIDE

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Encoder(Protocol):
    patch: int
    channels: int

    @property
    def fingerprint(self) -> str | None:
        """A hash of its weights, or None if its results are not worth keeping on disk."""

    def __call__(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """`(3, height, width)` in 0 to 1, to `(rows, columns, channels)` and `(channels,)`."""

    def thaw(self, device: torch.device) -> nn.Module:
        """Let its weights learn from now on, and return the module that holds them."""

    def stored_tensors(self) -> dict[str, Tensor]: ...


class Patches:
    """An encoder without weights, whose features are each patch's own colours."""

    patch, channels, fingerprint = PATCH_SIDE, 3 * PATCH_SIDE**2, None

    def __call__(self, image: Tensor) -> tuple[Tensor, Tensor]:
        tokens = pixel_unshuffle(4 * image - 2, self.patch).permute(1, 2, 0)
        return tokens, tokens.mean((0, 1))

    def thaw(self, device: torch.device) -> nn.Module:
        return nn.Identity()

    def stored_tensors(self) -> dict[str, Tensor]:
        return {}


class Dinov2:
    """DINOv2 (Oquab et al., 2023). The network is built only when an image needs it, which a full cache spares."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], layers: tuple[int, ...]) -> None:
        self.config, self.weights, self.layers, self.is_thawed = config, weights, layers, False
        self.patch: int = config["patch_size"]
        self.channels: int = config["hidden_size"] * len(layers)

    @cached_property
    def network(self) -> Any:
        return make_network(self.config, self.weights, with_head=False)

    @cached_property
    def fingerprint(self) -> str:
        weights = (self.weights[name].float() for name in sorted(self.weights))
        return digest([json.dumps([self.config, self.layers], sort_keys=True), *weights])

    def __call__(self, image: Tensor) -> tuple[Tensor, Tensor]:
        mean, std = (image.new_tensor(values)[:, None, None] for values in (_IMAGENET_MEAN, _IMAGENET_STD))
        states = self.network.to(image.device)(((image - mean) / std)[None], output_hidden_states=True).hidden_states
        tokens = torch.cat([layer_norm(states[layer][0], states[layer].shape[2:]) for layer in self.layers], dim=1)
        rows, columns = (side // self.patch for side in image.shape[1:])
        # The class token comes first, then any registers, then the patches.
        return tokens[-rows * columns :].unflatten(0, (rows, columns)), tokens[0]

    def thaw(self, device: torch.device) -> nn.Module:
        self.is_thawed = True
        self.network.requires_grad_(True)
        # Several processes wait for the gradient of every weight that learns, so those that get none stay frozen.
        with torch.enable_grad():
            self(torch.zeros(3, self.patch, self.patch, device=device))[0].sum().backward()
        for weight in self.network.parameters():
            weight.requires_grad_(weight.grad is not None).grad = None
        return self.network

    def stored_tensors(self) -> dict[str, Tensor]:
        return published_weights(self.network) if self.is_thawed else self.weights
