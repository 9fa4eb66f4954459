"""What the training loop and the sampler know of a network that predicts pixels."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqdet.models.shared import devices
from uqdet.models.shared.dropout import Masks, mask_keys
from uqdet.models.shared.trainable import BatchLoss, TrainableModel
from uqdet.pixels.models.likelihoods import class_nll, depth_nll, logit_noise
from uqdet.pixels.models.params import Train
from uqdet.pixels.models.spec import Spec
from uqdet.pixels.studies import VOID

Pass = Callable[[Masks | None], Tensor]
"""Runs the layers from the first dropout on, and gives `(images, outputs, rows, columns)` on a grid of cells."""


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
    """If the encoder is frozen."""


class PixelModel(TrainableModel):
    spec: Spec

    @abstractmethod
    def start(self, images: np.ndarray) -> Pass:
        """Run what all passes share, on `(images, height, width, channels)` uint8 pixels."""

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
