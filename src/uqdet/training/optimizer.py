"""Adam and AdamW, the learning rate over time, and when to stop.

Adam runs through torch's functional form. The optimizer classes import torch's compiler, which adds over a second.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

_DEFAULTS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
_WARM_UP_SHARE = 0.1


class Adam:
    """Set each group's `lr` in `param_groups` before a step. With `decoupled` weight decay, it is AdamW."""

    def __init__(self, *groups: Iterable[Tensor], weight_decay: float = 0.0, decoupled: bool = False) -> None:
        self.param_groups: list[dict[str, Any]] = [{"params": list(group), "lr": 0.0} for group in groups]
        self._options: dict[str, Any] = _DEFAULTS | {"weight_decay": weight_decay, "decoupled_weight_decay": decoupled}
        self._state = {
            weight: (torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros(()))
            for group in self.param_groups
            for weight in group["params"]
        }
        """Each weight's first and second moment, and its number of steps."""

    def zero_grad(self) -> None:
        for weight in self._state:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                first, second, steps = map(list, zip(*(self._state[weight] for weight in weights), strict=True))
                grads = [weight.grad for weight in weights]
                adam(weights, grads, first, second, [], steps, fused=True, lr=group["lr"], **self._options)

    def state_dict(self) -> list[Tensor]:
        return [part for state in self._state.values() for part in state]

    def load_state_dict(self, saved: list[Tensor]) -> None:
        for own, value in zip(self.state_dict(), saved, strict=True):
            own.copy_(value)


@dataclass
class Plateau:
    """Halve the rate after `halve_after` validations without a gain, and stop after `stop_after`."""

    halve_after: int = 2
    stop_after: int = 3
    best_loss: float = math.inf
    validations_without_gain: int = 0
    factor: float = 1.0

    def record(self, loss: float) -> bool:
        """Note a validation loss; return whether it is the best so far."""
        if loss < self.best_loss:
            self.best_loss, self.validations_without_gain = loss, 0
            return True
        self.validations_without_gain += 1
        if self.validations_without_gain % self.halve_after == 0:
            self.factor /= 2
        return False

    @property
    def exhausted(self) -> bool:
        return self.validations_without_gain >= self.stop_after


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak rate at `step`, counted from 0: a linear rise, then a cosine fall."""
    warm_up = math.ceil(_WARM_UP_SHARE * steps)
    if step < warm_up:
        return (step + 1) / warm_up
    return (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2
