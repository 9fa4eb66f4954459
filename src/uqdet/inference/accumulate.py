"""Moments over passes, taken one pass at a time, so that memory does not grow with their number."""

import torch
from torch import Tensor

from uqdet.inference.retinanet.estimates import (
    Offsets,
    Scores,
    binary_entropy,
    box_variance,
    expectation,
    sigmoid_at_nodes,
)
from uqdet.models.shared.spec import ModelSpec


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
    def __init__(self, spec: ModelSpec, cells: Tensor, stochastic: bool) -> None:
        self.spec, self.cells, self.stochastic = spec, cells, stochastic
        self.score, self.entropy, self.logit_variance = Running(stochastic), Running(), Running()

    def add(self, outputs: Tensor) -> None:
        """One pass of the class subnet, `(cells, anchors, values)`."""
        if self.spec.logit_noise:
            logits, log_variance = outputs.chunk(2, dim=-1)
            self.logit_variance.add(log_variance.exp())
            score = expectation(sigmoid_at_nodes(logits, (log_variance / 2).exp())).clamp_(max=1)
        else:
            score = outputs.sigmoid()
        self.score.add(score)
        if self.stochastic:
            self.entropy.add(binary_entropy(score))

    def snapshot(self) -> Scores:
        assert self.score.mean is not None
        variance = self.score.variance() if self.stochastic else None
        return Scores(self.cells, self.score.mean, variance, self.entropy.mean, self.logit_variance.mean)


class OffsetAccumulator:
    def __init__(self, spec: ModelSpec, cells: Tensor, stochastic: bool) -> None:
        self.spec, self.cells, self.stochastic = spec, cells, stochastic
        self.offset, self.learned = Running(stochastic), Running()

    def add(self, outputs: Tensor) -> None:
        """One pass of the box subnet, `(cells, anchors, values)`."""
        self.offset.add(outputs[..., :4])
        if self.spec.head != "smooth_l1":
            self.learned.add(box_variance(outputs[..., 4:], self.spec.head))

    def snapshot(self) -> Offsets:
        assert self.offset.mean is not None
        epistemic = self.offset.variance() if self.stochastic else None
        return Offsets(self.cells, self.offset.mean, epistemic, self.learned.mean)
