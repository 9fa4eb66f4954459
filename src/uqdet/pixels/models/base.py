"""What the training loop and the sampler know of a network that predicts pixels.

Its `(images, outputs, rows, columns)` become distributions and losses as in Kendall and Gal (2017).
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqdet.core.seeds import stable_seed
from uqdet.models import devices
from uqdet.models.dropout import Masks, mask_keys
from uqdet.models.trainable import BatchLoss, TrainableModel
from uqdet.pixels.models.params import Spec, Train
from uqdet.pixels.studies import VOID

_LOG_LIMIT = 8.0
"""Bounds every logarithm that is predicted, so that its exponential stays finite."""
Pass = Callable[[Masks | None], Tensor]
"""Runs the layers from the first dropout on, and gives `(images, outputs, rows, columns)` on a grid of cells."""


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


class Encoded(NamedTuple):
    """What the encoder gives for one image."""

    tokens: Tensor
    """`(rows, columns, channels)`, one for each patch."""
    summary: Tensor
    """`(channels,)`, of the whole image."""
    colours: Tensor
    """`(rows, columns, 3)` uint8, one for each cell."""


@dataclass(frozen=True)
class Sample:
    name: str
    image: np.ndarray
    target: np.ndarray
    """One for each cell within the window."""
    seed: int
    window: tuple[slice, slice] = (slice(None), slice(None))
    """The rows and columns of patches that count."""
    encoded: Encoded | None = None
    """What a frozen encoder gave for the image. None if the encoder learns."""


class PixelModel(TrainableModel):
    spec: Spec

    @abstractmethod
    def start(self, images: np.ndarray) -> Pass:
        """Run the layers that all passes share, on `(images, height, width, channels)` uint8 pixels."""

    @abstractmethod
    def start_training(self, samples: Sequence[Sample]) -> Pass: ...

    def stored_tensors(self) -> dict[str, Tensor]:
        return self.state_dict()

    def set_trainable(self, settings: Train) -> None:
        self.train()

    def loss(self, samples: Sequence[Sample], settings: Train, dropout: bool) -> BatchLoss:
        """The negative log-likelihood of the pixels that are not void."""
        seeds, spec = [sample.seed for sample in samples], self.spec
        masks = Masks(mask_keys(seeds, self.device), spec.rate) if dropout and spec.rate else None
        with devices.autocast(self.device, settings.precision):
            outputs = self.start_training(samples)(masks).float()
        stacked = np.stack([sample.target for sample in samples])
        targets = devices.sent(torch.from_numpy(stacked), self.device)
        if spec.task == "depth":
            losses = depth_nll(outputs, targets.abs(), spec)
        else:
            noise = None
            if spec.variant.aleatoric:
                # A row of cells shares its draws, which leaves each cell's expected loss as it is.
                shape = (spec.logit_samples, len(spec.classes), outputs.shape[2], 1)
                noise = devices.sent(logit_noise(seeds, shape), self.device)
            losses = class_nll(outputs, targets.clamp(min=0).long(), noise)
        return BatchLoss((losses * (targets != VOID)).sum(), int((stacked != VOID).sum()))
