"""From a network's `(images, outputs, rows, columns)` to distributions and losses (Kendall and Gal, 2017)."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from uqdet.core.seeds import stable_seed
from uqdet.pixels.models.spec import Spec

_LOG_LIMIT = 8.0
"""Bounds every logarithm that is predicted, so that its exponential stays finite."""


def logit_noise(seeds: Iterable[object], shape: tuple[int, ...]) -> Tensor:
    """`(draws, images, ...)` standard normals for `shape` = `(draws, ...)`. Half mirror the others."""
    half = (shape[0] // 2, *shape[1:])
    drawn = [np.random.default_rng(stable_seed("logits", seed)).standard_normal(half, np.float32) for seed in seeds]
    noise = torch.from_numpy(np.stack(drawn, axis=1))
    return torch.cat([noise, -noise])


def class_probabilities(outputs: Tensor, noise: Tensor | None) -> Tensor:
    """`(images, classes, rows, columns)`: the softmax, averaged over the noisy logits if there is noise."""
    return outputs.contiguous().softmax(1) if noise is None else _noisy_logits(outputs, noise).softmax(2).mean(0)


def class_nll(outputs: Tensor, targets: Tensor, noise: Tensor | None) -> Tensor:
    """`(images, rows, columns)`: minus the log of `class_probabilities` at the true class."""
    logits = outputs.contiguous()[None] if noise is None else _noisy_logits(outputs, noise)
    at_truth = logits.log_softmax(2).gather(2, targets[None, :, None].expand(len(logits), -1, -1, -1, -1))
    return math.log(len(logits)) - at_truth[:, :, 0].logsumexp(0)


def depth_and_scale(outputs: Tensor, spec: Spec) -> tuple[Tensor, Tensor]:
    """The centre and the scale of a Laplace distribution, each `(images, rows, columns)` in metres.

    The scale is a share of the depth. No gradient flows back through that, which would pull every depth nearer.
    """
    factors = outputs.clamp(-_LOG_LIMIT, _LOG_LIMIT).exp()
    depth = spec.typical_depth * factors[:, 0]
    return depth, spec.relative_scale * depth.detach() * (factors[:, 1] if spec.variant.aleatoric else 1)


def depth_nll(outputs: Tensor, targets: Tensor, spec: Spec) -> Tensor:
    """`(images, rows, columns)`: |y - depth| / b + log 2b."""
    depth, scale = depth_and_scale(outputs, spec)
    return (targets - depth).abs() / scale + (2 * scale).log()


def _noisy_logits(outputs: Tensor, noise: Tensor) -> Tensor:
    logits, log_std = outputs.contiguous().chunk(2, dim=1)
    return torch.addcmul(logits, log_std.clamp(max=_LOG_LIMIT).exp(), noise)
