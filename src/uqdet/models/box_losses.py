"""What trains a box head: its likelihood, or the energy score (Harakeh and Waslander, 2021).

params.yaml is validated against this module, so it imports torch only where a loss runs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from uqdet.core.errors import UqdetError
from uqdet.core.families import family_named
from uqdet.core.methods import Kind
from uqdet.core.variants import BoxFamily
from uqdet.models.heads import BoxHead
from uqdet.models.params import Learning

if TYPE_CHECKING:
    from torch import Tensor

_DRAWS = 64
_EDGE = 1e-6

ImageSeeds = Sequence[tuple[int, int]]
"""For each image of a batch, its seed and its number of boxes."""


@dataclass(frozen=True)
class BoxBatch:
    """The boxes of a batch that have an object to learn, in the network's own units. There may be none."""

    head: BoxHead
    family: BoxFamily | None
    outputs: Tensor
    """`(boxes, head.values)`"""
    target: Tensor
    """`(boxes, 4)`"""
    settings: Learning
    images: ImageSeeds

    @property
    def residual(self) -> Tensor:
        return self.outputs[:, :4] - self.target

    @property
    def nll(self) -> Tensor:
        """`(boxes, 4)`. For a point estimate it is smooth L1."""
        return self.head.loss(self.outputs, self.target, self.settings)

    @property
    def variance(self) -> Tensor | None:
        """`(boxes, 4)` of each side."""
        variance = self.head.variance(self.outputs)
        return None if variance is None else variance[:, :4]

    def deviations(self) -> Tensor:
        """`(boxes, draws, 4)` seeded draws less their mean, through which gradients pass.

        Each box gets its own: the energy score is so flat in the covariance that the flaws of one fixed set would
        move its minimum far.
        """
        import torch

        uniform = [torch.rand(n, _DRAWS, 4, generator=torch.Generator().manual_seed(seed)) for seed, n in self.images]
        quantiles = torch.cat(uniform).clamp(_EDGE, 1 - _EDGE)
        if (own := self.head.deviations(self.outputs, quantiles.to(self.outputs.device))) is not None:
            return own
        if (variance := self.variance) is None or self.family is None:
            raise UqdetError("a point estimate has no draws. Give the variant a head with a distribution.")
        unit = family_named(self.family).quantile(quantiles.double().numpy())
        return variance[:, None].sqrt() * variance.new_tensor(unit)


box_loss: Kind[Callable[[BoxBatch], Tensor]] = Kind("box loss", arguments=["boxes"])
"""A box loss returns the loss of each box or of each side, and training sums those."""


@box_loss("nll", title="")
def nll(boxes: BoxBatch) -> Tensor:
    return boxes.nll


@box_loss("energy", title="Energy")
def energy(boxes: BoxBatch) -> Tensor:
    """2 mean ‖z_i - y‖ - mean ‖z_i - z_(i+1)‖, over draws z from the predicted distribution.

    The norm is over all four sides. Taken side by side, it could not tell how they are correlated.
    """
    draws = boxes.deviations()
    error = boxes.residual[:, None]
    # The norm of four like errors is twice one of them, so twice the score is as large as four sides' L1.
    return 2 * (2 * (error + draws).norm(dim=-1) - (draws - draws.roll(1, dims=1)).norm(dim=-1)).mean(dim=1)
