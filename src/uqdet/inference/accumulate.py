"""Moments over passes, taken a batch of passes at a time, so that memory does not grow with their number."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor

from uqdet.core.covariance import FULL, products


class ScoreMoments(NamedTuple):
    """The scores' moments over passes. Each is `(..., classes)`, or None where the model has no such thing."""

    mean: Tensor
    variance: Tensor | None = None
    expected_entropy: Tensor | None = None
    logit_variance: Tensor | None = None

    def at(self, *index: Tensor) -> "ScoreMoments":
        return ScoreMoments(self.mean[index], *(None if part is None else part[index] for part in self[1:]))


class BoxMoments(NamedTuple):
    """The boxes' moments over passes. A variance is a row of `core.covariance`, or None where the model lacks it."""

    mean: Tensor
    epistemic: Tensor | None = None
    aleatoric: Tensor | None = None

    def at(self, *index: Tensor) -> "BoxMoments":
        return BoxMoments(self.mean[index], *(None if part is None else part[index] for part in self[1:]))


class Running:
    """Welford's mean and variance, which stay exact where sums of squares would cancel."""

    def __init__(self, pass_counts: Collection[int], with_variance: bool = False) -> None:
        self.pass_counts, self.with_variance = pass_counts, with_variance
        self.means: dict[int, Tensor] = {}
        self.variances: dict[int, Tensor] = {}
        """After each of `pass_counts`. The divisor is the count - 1, so it is NaN after one pass."""
        self._count, self._mean, self._squares = 0, torch.zeros(()), torch.zeros(())

    def add(self, passes: Tensor | None, with_pairs: bool = False) -> None:
        """`(passes, ...)`, or None for a quantity that the model lacks. `with_pairs` gives a box's full covariance."""
        if passes is None:
            return
        for values in passes.unbind():
            self._count += 1
            if self._count == 1:
                self._mean, self._squares = values.clone(), torch.zeros_like(values)
                if with_pairs:
                    self._squares = products(self._squares, FULL)
            else:
                step = values - self._mean
                # Not in place: `means` may hold the old mean.
                self._mean = torch.add(self._mean, step, alpha=1 / self._count)
                if self.with_variance and with_pairs:
                    self._squares.add_(products(step, FULL), alpha=1 - 1 / self._count)
                elif self.with_variance:
                    self._squares.addcmul_(step, step, value=1 - 1 / self._count)
            if self._count in self.pass_counts:
                self.means[self._count] = self._mean
                if self.with_variance:
                    self.variances[self._count] = self.so_far()[1]

    def so_far(self) -> tuple[Tensor, Tensor]:
        """The mean and the variance."""
        return self._mean, self._squares / (self._count - 1)

    def keep(self, rows: Tensor) -> None:
        """Drop all other rows, which later passes will lack."""
        if self._count:
            self._mean, self._squares = self._mean[rows], self._squares[rows]


class ScoreAccumulator:
    def __init__(self, pass_counts: Collection[int], stochastic: bool = True) -> None:
        self.stochastic, self.score = stochastic, Running(pass_counts, stochastic)
        self.entropy, self.logit_variance = Running(pass_counts), Running(pass_counts)

    def add(self, scores: Tensor, logit_variance: Tensor | None) -> None:
        """Each is `(passes, ..., classes)`."""
        self.score.add(scores)
        self.entropy.add(binary_entropy(scores) if self.stochastic else None)
        self.logit_variance.add(logit_variance)

    def keep(self, rows: Tensor) -> None:
        for running in (self.score, self.entropy, self.logit_variance):
            running.keep(rows)

    def after(self, count: int) -> ScoreMoments:
        spreads = self.score.variances, self.entropy.means, self.logit_variance.means
        return ScoreMoments(self.score.means[count], *(each.get(count) for each in spreads))


class BoxAccumulator:
    def __init__(self, pass_counts: Collection[int], stochastic: bool = True) -> None:
        self.sides, self.learned = Running(pass_counts, stochastic), Running(pass_counts)

    def add(self, sides: Tensor, variance: Tensor | None) -> None:
        """Each is `(passes, ..., 4)`. Beside a full learned covariance, that of the passes is full too."""
        self.sides.add(sides, with_pairs=variance is not None and variance.shape[-1] == FULL)
        self.learned.add(variance)

    def keep(self, rows: Tensor) -> None:
        self.sides.keep(rows)
        self.learned.keep(rows)

    def after(self, count: int) -> BoxMoments:
        return BoxMoments(self.sides.means[count], self.sides.variances.get(count), self.learned.means.get(count))


def binary_entropy(probability: Tensor) -> Tensor:
    """In nats. The floors keep it finite at 0 and 1."""
    first, second = (each.clamp(min=1e-30).log_().mul_(each) for each in (probability, 1 - probability))
    return first.neg_().sub_(second)
