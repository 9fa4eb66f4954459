"""Box heads: what a network outputs for each side of a box, and how that is trained and read.

`outputs` are `(..., values)`: the four sides, then for a distribution the logarithm of each side's spread.
"""

import math
from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor

from uqdet.core.variants import BoxFamily, HeadName
from uqdet.models.shared.params import Learning

LOG_2 = math.log(2)
LOG_2_PI = math.log(2 * math.pi)


class BoxHead(ABC):
    values = 8
    title = ""
    family: BoxFamily | None = None

    @abstractmethod
    def loss(self, outputs: Tensor, target: Tensor, settings: Learning) -> Tensor:
        """`(..., 4)` the loss of each side."""

    @abstractmethod
    def variance(self, outputs: Tensor, noise: Tensor | None = None) -> Tensor | None:
        """`(..., 4)` the predicted variance, or None for a point estimate.

        With `noise`, the variance of normally distributed `outputs`, it is the mean of the predicted variance.
        """


class SmoothL1(BoxHead):
    values = 4

    def loss(self, outputs: Tensor, target: Tensor, settings: Learning) -> Tensor:
        return F.smooth_l1_loss(outputs, target, reduction="none", beta=settings.smooth_l1_beta)

    def variance(self, outputs: Tensor, noise: Tensor | None = None) -> None:
        return None


class Laplace(BoxHead):
    """It outputs log b, and its variance is 2b²."""

    title, family = "Laplace", "laplace"

    def loss(self, outputs: Tensor, target: Tensor, settings: Learning) -> Tensor:
        residual, log_scale = outputs[..., :4] - target, outputs[..., 4:]
        return residual.abs() * torch.exp(-log_scale) + log_scale + LOG_2

    def variance(self, outputs: Tensor, noise: Tensor | None = None) -> Tensor:
        log_scale = outputs[..., 4:] if noise is None else outputs[..., 4:] + noise[..., 4:]
        return torch.exp(2 * log_scale + LOG_2)


class Gaussian(BoxHead):
    """It outputs log σ²."""

    title, family = "Gauss", "gaussian"

    def loss(self, outputs: Tensor, target: Tensor, settings: Learning) -> Tensor:
        residual, log_variance = outputs[..., :4] - target, outputs[..., 4:]
        return (residual.square() * torch.exp(-log_variance) + log_variance + LOG_2_PI) / 2

    def variance(self, outputs: Tensor, noise: Tensor | None = None) -> Tensor:
        return torch.exp(outputs[..., 4:] if noise is None else outputs[..., 4:] + noise[..., 4:] / 2)


HEADS: dict[HeadName, BoxHead] = {"smooth_l1": SmoothL1(), "laplace": Laplace(), "gaussian": Gaussian()}
