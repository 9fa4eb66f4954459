"""Box heads: what a network outputs for each side of a box, and how that is trained and read.

A distribution is trained by its likelihood, or by the energy score (Harakeh and Waslander, 2021).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from uqdet.core.covariance import FIRST, FULL, SECOND, to_rows
from uqdet.core.variants import BoxFamily, HeadName
from uqdet.models.params import Learning

LOG_2 = math.log(2)
LOG_2_PI = math.log(2 * math.pi)
_LOG_VARIANCE_LIMIT = 7
_DRAWS = 64
_EDGE = 1e-6

ImageSeeds = Sequence[tuple[int, int]]
"""For each image of a batch, its seed and its number of boxes."""


class BoxHead(ABC):
    values = 8
    title = ""
    family: BoxFamily | None = None
    is_correlated = False

    @abstractmethod
    def loss(self, outputs: Tensor, target: Tensor, settings: Learning) -> Tensor:
        """`(..., 4)` the loss of each side."""

    @abstractmethod
    def variance(self, outputs: Tensor, noise: Tensor | None = None) -> Tensor | None:
        """The predicted variance as a row of `core.covariance`, or None for a point estimate.

        With `noise`, the variance of normally distributed `outputs`, it is the mean of the predicted variance.
        """

    def deviations(self, outputs: Tensor, quantiles: Tensor) -> Tensor:
        """`(..., draws, 4)` draws less their mean, from as many uniform numbers. Gradients pass through."""
        return torch.zeros_like(quantiles)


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

    def deviations(self, outputs: Tensor, quantiles: Tensor) -> Tensor:
        centred = 2 * quantiles - 1
        return outputs[..., None, 4:].exp() * -centred.sign() * torch.log1p(-centred.abs())


class Gaussian(BoxHead):
    """It outputs log σ²."""

    title, family = "Gauss", "gaussian"

    def loss(self, outputs: Tensor, target: Tensor, settings: Learning) -> Tensor:
        residual, log_variance = outputs[..., :4] - target, outputs[..., 4:]
        return (residual.square() * torch.exp(-log_variance) + log_variance + LOG_2_PI) / 2

    def variance(self, outputs: Tensor, noise: Tensor | None = None) -> Tensor:
        return torch.exp(outputs[..., 4:] if noise is None else outputs[..., 4:] + noise[..., 4:] / 2)

    def deviations(self, outputs: Tensor, quantiles: Tensor) -> Tensor:
        return (outputs[..., None, 4:] / 2).exp() * torch.special.ndtri(quantiles)


class FullGaussian(BoxHead):
    """Its ten outputs form the Cholesky factor L of Σ = L Lᵀ: four v for the diagonal exp(v / 2), and the six below."""

    values, title, family, is_correlated = 4 + FULL, "FullGauss", "gaussian", True

    def loss(self, outputs: Tensor, target: Tensor, settings: Learning) -> Tensor:
        """That of each side given those before it. Their sum is the joint NLL."""
        residual, factor = outputs[..., :4] - target, _cholesky(outputs)
        whitened = torch.linalg.solve_triangular(factor, residual[..., None], upper=False)[..., 0]
        return (whitened.square() + LOG_2_PI) / 2 + factor.diagonal(dim1=-2, dim2=-1).log()

    def variance(self, outputs: Tensor, noise: Tensor | None = None) -> Tensor:
        assert noise is None, "the method moments does not run on it"
        factor = _cholesky(outputs)
        # Not a matrix product, which autocast would round to half precision.
        return to_rows((factor[..., :, None, :] * factor[..., None, :, :]).sum(dim=-1))

    def deviations(self, outputs: Tensor, quantiles: Tensor) -> Tensor:
        return torch.special.ndtri(quantiles) @ _cholesky(outputs).mT


def _cholesky(outputs: Tensor) -> Tensor:
    diagonal = (outputs[..., 4:8].clamp(-_LOG_VARIANCE_LIMIT, _LOG_VARIANCE_LIMIT) / 2).exp()
    factor = outputs.new_zeros((*outputs.shape[:-1], 4, 4))
    factor[..., SECOND, FIRST] = torch.cat([diagonal, outputs[..., 8:]], dim=-1)
    return factor


HEADS: dict[HeadName, BoxHead] = {
    "smooth_l1": SmoothL1(),
    "laplace": Laplace(),
    "gaussian": Gaussian(),
    "full_gaussian": FullGaussian(),
}


def energy_loss(head: BoxHead, outputs: Tensor, target: Tensor, images: ImageSeeds) -> Tensor:
    """`(boxes,)` 2 mean ‖z_i - y‖ - mean ‖z_i - z_(i+1)‖, over draws z from the predicted distribution.

    The norm is over all four sides. Taken side by side, it could not tell how they are correlated. Each box gets draws
    of its own: the score is so flat in the covariance that the flaws of one fixed set would move its minimum far.
    """
    uniform = [torch.rand(boxes, _DRAWS, 4, generator=torch.Generator().manual_seed(seed)) for seed, boxes in images]
    draws = head.deviations(outputs, torch.cat(uniform).clamp(_EDGE, 1 - _EDGE).to(outputs.device))
    error = (outputs[:, :4] - target)[:, None]
    return (2 * (error + draws).norm(dim=-1) - (draws - draws.roll(1, dims=1)).norm(dim=-1)).mean(dim=1)
