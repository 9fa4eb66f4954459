"""Box heads: what a network outputs for each side of a box, and how that is trained and read.

params.yaml is validated against this module, so it imports torch only where a head runs.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from uqdet.core.covariance import FIRST, FULL, SECOND, to_rows
from uqdet.core.errors import UqdetError
from uqdet.core.families import CHOICES, family_named, spelled
from uqdet.core.methods import Kind, Method, method_file
from uqdet.core.variants import BoxFamily
from uqdet.models.params import Learning

if TYPE_CHECKING:
    from torch import Tensor

LOG_2 = math.log(2)
LOG_2_PI = math.log(2 * math.pi)
_LOG_VARIANCE_LIMIT = 7


class BoxHead(ABC):
    """What a network outputs for a box, and how that is trained and read.

    `outputs` are `(..., values)`. The first four are the sides, and all start near 0.
    """

    values = 8
    family: str | None = None
    """The distribution that its errors are scored under."""

    @abstractmethod
    def nll(self, outputs: Tensor, target: Tensor) -> Tensor:
        """`(..., 4)` the negative log-likelihood of each side."""

    @abstractmethod
    def variance(self, outputs: Tensor) -> Tensor | None:
        """The predicted variance as a row of `core.covariance`, or None for a point estimate."""

    def loss(self, outputs: Tensor, target: Tensor, settings: Learning) -> Tensor:
        """What the loss `nll` trains on. Only the point estimate has a setting for it."""
        return self.nll(outputs, target)

    def deviations(self, outputs: Tensor, quantiles: Tensor) -> Tensor | None:
        """`(..., draws, 4)` draws less their mean, from as many uniform numbers. None leaves it to the family."""
        return None


class HeadWithMoments(BoxHead):
    """A head that the method moments can run, since it knows its mean variance under noisy outputs."""

    @abstractmethod
    def mean_variance(self, outputs: Tensor, noise: Tensor) -> Tensor | None:
        """The mean of `variance` over normally distributed outputs, whose own variance is `noise`."""


box_head: Kind[BoxHead] = Kind("box head", BoxHead)


@box_head("smooth_l1", title="")
class SmoothL1(HeadWithMoments):
    values = 4

    def nll(self, outputs: Tensor, target: Tensor) -> Tensor:
        return self.loss(outputs, target, Learning())

    def loss(self, outputs: Tensor, target: Tensor, settings: Learning) -> Tensor:
        import torch

        return torch.nn.functional.smooth_l1_loss(outputs, target, reduction="none", beta=settings.smooth_l1_beta)

    def variance(self, outputs: Tensor) -> None:
        return None

    def mean_variance(self, outputs: Tensor, noise: Tensor) -> None:
        return None


@box_head("laplace", title="Laplace")
class Laplace(HeadWithMoments):
    """A Laplace distribution of each side. The network outputs log b, and the variance is 2b²."""

    family = "laplace"

    def nll(self, outputs: Tensor, target: Tensor) -> Tensor:
        residual, log_scale = outputs[..., :4] - target, outputs[..., 4:]
        return residual.abs() * (-log_scale).exp() + log_scale + LOG_2

    def variance(self, outputs: Tensor) -> Tensor:
        return (2 * outputs[..., 4:] + LOG_2).exp()

    def mean_variance(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return self.variance(outputs + noise)

    def deviations(self, outputs: Tensor, quantiles: Tensor) -> Tensor:
        centred = 2 * quantiles - 1
        return outputs[..., None, 4:].exp() * -centred.sign() * (-centred.abs()).log1p()


@box_head("gaussian", title="Gauss")
class Gaussian(HeadWithMoments):
    """A Gaussian distribution of each side. The network outputs log σ²."""

    family = "gaussian"

    def nll(self, outputs: Tensor, target: Tensor) -> Tensor:
        residual, log_variance = outputs[..., :4] - target, outputs[..., 4:]
        return (residual.square() * (-log_variance).exp() + log_variance + LOG_2_PI) / 2

    def variance(self, outputs: Tensor) -> Tensor:
        return outputs[..., 4:].exp()

    def mean_variance(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return self.variance(outputs + noise / 2)

    def deviations(self, outputs: Tensor, quantiles: Tensor) -> Tensor:
        import torch

        return (outputs[..., None, 4:] / 2).exp() * torch.special.ndtri(quantiles)


@box_head("full_gaussian", title="FullGauss")
class FullGaussian(BoxHead):
    """One Gaussian distribution of all four sides.

    Ten outputs form the Cholesky factor L of Σ = L Lᵀ: four v for the diagonal exp(v / 2), and the six below it.
    """

    values, family = 4 + FULL, "gaussian"

    def nll(self, outputs: Tensor, target: Tensor) -> Tensor:
        """The NLL of each side given those before it. Their sum is the joint NLL."""
        import torch

        residual, factor = outputs[..., :4] - target, _cholesky(outputs)
        whitened = torch.linalg.solve_triangular(factor, residual[..., None], upper=False)[..., 0]
        return (whitened.square() + LOG_2_PI) / 2 + factor.diagonal(dim1=-2, dim2=-1).log()

    def variance(self, outputs: Tensor) -> Tensor:
        factor = _cholesky(outputs)
        # Not a matrix product, which autocast would round to half precision.
        return to_rows((factor[..., :, None, :] * factor[..., None, :, :]).sum(dim=-1))

    def deviations(self, outputs: Tensor, quantiles: Tensor) -> Tensor:
        import torch

        return torch.special.ndtri(quantiles) @ _cholesky(outputs).mT


def _cholesky(outputs: Tensor) -> Tensor:
    diagonal = (outputs[..., 4:8].clamp(-_LOG_VARIANCE_LIMIT, _LOG_VARIANCE_LIMIT) / 2).exp()
    factor = outputs.new_zeros((*outputs.shape[:-1], 4, 4))
    factor[..., SECOND[:4], FIRST[:4]] = diagonal
    factor[..., SECOND[4:], FIRST[4:]] = outputs[..., 8:]
    return factor


def family_of(head: Method[BoxHead]) -> BoxFamily | None:
    """The name under which files store a head's family. A study's own is in the head's file, and has its digest."""
    if (family := head.value.family) is None:
        return None
    if known := spelled(str(family)):
        return known
    if family != head.name:
        raise UqdetError(
            f"{method_file(head.name)}: the head's family is {family!r:.40}. It must be {CHOICES}; or {head.name}, "
            "for a box_family that this file adds."
        )
    return f"{family}@{head.digest}"


def require_scored_as_trained(name: str) -> None:
    """Refuse a study's head whose loss is not the likelihood of its family at the variance that it states."""
    import torch

    head, family, file = box_head[name].value, family_of(box_head[name]), method_file(name)
    if not (isinstance(head.values, int) and head.values >= 4):
        raise UqdetError(f"{file}: a box head's `values` must be a whole number from 4, not {head.values!r:.40}.")
    drawn = torch.randn(2, 32, head.values + 4, generator=torch.Generator().manual_seed(0))
    outputs, target = drawn[..., 4:] / 2, drawn[..., :4]
    loss, variance = head.loss(outputs, target, Learning()), head.variance(outputs)
    if not torch.equal(outputs, drawn[..., 4:] / 2):
        raise UqdetError(f"{file}: the head changes its `outputs` in place, and others read them. Make a new tensor.")
    if any(getattr(each, "shape", None) != target.shape for each in (loss, variance)) or family is None:
        raise UqdetError(f"{file}: a box head needs a `family`, and an `nll` and a `variance` of the shape (..., 4).")
    assert variance is not None
    gap = loss.numpy() - family_named(family).nll((outputs[..., :4] - target).numpy(), variance.sqrt().numpy())
    if not gap.std() < 1e-3:  # a constant does not change what is learned
        raise UqdetError(
            f"{file}: the head would be trained as one distribution and scored as another. Its `nll` is not that of "
            f"the family {head.family} with its `variance`. Correct one of the three. Another loss is a box_loss."
        )
