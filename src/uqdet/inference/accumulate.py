"""Moments over passes, taken one pass at a time, so that memory does not grow with their number."""

from typing import NamedTuple

import torch
from torch import Tensor


class ScoreMoments(NamedTuple):
    """Each is `(..., classes)`, or None where the model has no such thing."""

    mean: Tensor
    variance: Tensor | None
    expected_entropy: Tensor | None
    logit_variance: Tensor | None

    def at(self, *index: Tensor) -> "ScoreMoments":
        return ScoreMoments(self.mean[index], *(None if part is None else part[index] for part in self[1:]))


class BoxMoments(NamedTuple):
    """Each is `(..., 4)` in the units that were added, or None where the model has no such variance."""

    mean: Tensor
    epistemic: Tensor | None
    aleatoric: Tensor | None

    def at(self, *index: Tensor) -> "BoxMoments":
        return BoxMoments(self.mean[index], *(None if part is None else part[index] for part in self[1:]))


class Running:
    """Welford's mean and variance, which stay exact where sums of squares would cancel."""

    def __init__(self, with_variance: bool = False) -> None:
        self.with_variance = with_variance
        self.count = 0
        self.mean: Tensor | None = None
        self._squares = torch.zeros(())

    def add(self, values: Tensor) -> None:
        self.count += 1
        if self.mean is None:
            self.mean = values.clone()
            self._squares = torch.zeros_like(values)
            return
        step = values - self.mean
        # Not in place: an earlier snapshot may hold the old mean.
        self.mean = torch.add(self.mean, step, alpha=1 / self.count)
        if self.with_variance:
            self._squares.addcmul_(step, step, value=1 - 1 / self.count)

    def variance(self) -> Tensor:
        """With divisor count - 1; NaN after one pass."""
        return self._squares / (self.count - 1)


class ScoreAccumulator:
    def __init__(self, stochastic: bool) -> None:
        self.stochastic = stochastic
        self.score, self.entropy, self.logit_variance = Running(stochastic), Running(), Running()

    def add(self, scores: Tensor, logit_variance: Tensor | None) -> None:
        self.score.add(scores)
        if self.stochastic:
            self.entropy.add(binary_entropy(scores))
        if logit_variance is not None:
            self.logit_variance.add(logit_variance)

    def snapshot(self) -> ScoreMoments:
        assert self.score.mean is not None
        variance = self.score.variance() if self.stochastic else None
        return ScoreMoments(self.score.mean, variance, self.entropy.mean, self.logit_variance.mean)


class BoxAccumulator:
    def __init__(self, stochastic: bool) -> None:
        self.stochastic = stochastic
        self.sides, self.learned = Running(stochastic), Running()

    def add(self, sides: Tensor, variance: Tensor | None) -> None:
        self.sides.add(sides)
        if variance is not None:
            self.learned.add(variance)

    def snapshot(self) -> BoxMoments:
        assert self.sides.mean is not None
        return BoxMoments(self.sides.mean, self.sides.variance() if self.stochastic else None, self.learned.mean)


def binary_entropy(probability: Tensor) -> Tensor:
    """In nats. The floors keep it finite at 0 and 1."""
    complement = 1 - probability
    return -probability * probability.clamp(min=1e-30).log() - complement * complement.clamp(min=1e-30).log()
