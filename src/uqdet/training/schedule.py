"""The learning rate over time, and when to stop."""

import math
from dataclasses import dataclass

_WARM_UP_SHARE = 0.1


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
