"""Dropout after named layers of a torch model that has none."""

import copy
import difflib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from uqdet.core.errors import UqdetError, some
from uqdet.models.dropout import Masks


class InsertedDropout:
    """Forward hooks, which `eval()` does not turn off and which a copy of the model shares.

    They drop during `one_pass`, and otherwise only if `masks` gives the masks for a device.
    """

    def __init__(
        self, network: nn.Module, layers: Sequence[str], masks: Callable[[torch.device], Masks] | None = None
    ) -> None:
        modules = {name: module for name, module in network.named_modules() if name}
        self.layers, self._masks, self._calls = tuple(dict.fromkeys(layers)), masks, Counter[str]()
        for name in self.layers:
            if name not in modules:
                similar = difflib.get_close_matches(name, modules, cutoff=0.3) or list(modules)
                raise UqdetError(f"the model has no layer {name}. Give names from named_modules(): {some(similar)}.")
            if isinstance(modules[name], torch.jit.ScriptModule):
                raise UqdetError(f"{name} is TorchScript, which takes no dropout. Load the model from its source.")
        for name in self.layers:
            modules[name].register_forward_hook(partial(self._hook, name))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @contextmanager
    def one_pass(self, masks: Masks) -> Iterator[None]:
        """Drop with these masks, in one thread. A pass that dropped nothing would read as certainty, and is refused."""
        self._calls.clear()
        self._masks = lambda _: masks
        try:
            yield
        finally:
            self._masks = None
        if idle := [name for name in self.layers if not self._calls[name]]:
            raise UqdetError(
                f"the layer {idle[0]} gave no features when the model ran. It is a container, is unused, or was fused "
                "into another. Name a layer that runs, such as the block around it."
            )

    def _hook(self, name: str, module: nn.Module, inputs: object, output: Any) -> Any:
        return output if self._masks is None else self._dropped(name, output, self._masks)

    def _dropped(self, name: str, output: Any, masks: Callable[[torch.device], Masks]) -> Any:
        if isinstance(output, Tensor) and output.is_floating_point() and output.ndim > 1:
            # A head that runs on every level of a pyramid gets other masks on each.
            self._calls[name] += 1
            return _drop(output, masks(output.device), f"{name} {self._calls[name]}")
        if isinstance(output, dict):
            dropped = copy.copy(output)
            for key, value in output.items():
                dropped[key] = self._dropped(name, value, masks)
            return dropped
        if isinstance(output, list | tuple):
            parts = [self._dropped(name, value, masks) for value in output]
            return getattr(output, "_make", type(output))(parts)
        return output


def _drop(features: Tensor, masks: Masks, site: str) -> Tensor:
    """Multiply by a mask. The channels are the second axis of feature maps, and the last of tokens or vectors."""
    axis = 1 if features.ndim > 3 else -1
    *cells, channels = features.movedim(axis, -1).shape
    numbers = torch.arange(math.prod(cells), device=features.device)
    # Masks come four channels at a time.
    mask = masks.at(site, numbers, -(-channels // 4) * 4, features.dtype)[0, :, :channels]
    mask = mask.expand(len(numbers), channels).reshape(*cells, channels).movedim(-1, axis)
    return (features * mask).to(features.dtype)
