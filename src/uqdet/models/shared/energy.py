"""The energy score as a loss for a box distribution (Harakeh and Waslander, 2021)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from uqdet.models.shared.heads import BoxHead

_DRAWS = 64
_EDGE = 1e-6

ImageSeeds = Sequence[tuple[int, int]]
"""For each image of a batch, its seed and its number of boxes."""


def energy_loss(head: BoxHead, outputs: Tensor, target: Tensor, images: ImageSeeds) -> Tensor:
    """`(boxes,)` 2 mean ‖z_i - y‖ - mean ‖z_i - z_(i+1)‖, over draws z from the predicted distribution.

    The norm is over all four sides. Taken side by side, it could not tell how they are correlated. Each box gets draws
    of its own: the score is so flat in the covariance that the flaws of one fixed set would move its minimum far.
    """
    uniform = [torch.rand(boxes, _DRAWS, 4, generator=torch.Generator().manual_seed(seed)) for seed, boxes in images]
    draws = head.deviations(outputs, torch.cat(uniform).clamp(_EDGE, 1 - _EDGE).to(outputs.device))
    error = (outputs[:, :4] - target)[:, None]
    return (2 * (error + draws).norm(dim=-1) - (draws - draws.roll(1, dims=1)).norm(dim=-1)).mean(dim=1)
