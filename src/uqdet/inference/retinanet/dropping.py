"""Giving up on a cell after a few passes, once no score of it is likely to end at the threshold."""

import math

import torch
from torch import Tensor

AFTER_PASSES = (3, 6, 12)
_STANDARD_ERRORS = 3.5
_FAR_BELOW = 0.1
"""Under this share of the threshold, a large relative spread is no hope."""


def still_in_reach(mean: Tensor, variance: Tensor, done: int, passes: int, min_score: float) -> Tensor:
    """`(cells,)` from the `(cells, anchors, classes)` moments of the scores after `done` of `passes`.

    Low scores vary by a factor, so the bound on the final mean is one too. A few passes often show too little spread,
    so each score is given at least the typical spread of those near the threshold.
    """
    relative = variance / mean.square().clamp(min=1e-30)
    is_near = (mean > min_score / 2) & (mean < 2 * min_score)
    # With no score near the threshold there is nothing to learn from, and the spread is taken to be large.
    typical = ((relative * is_near).sum() + 1) / (is_near.sum() + 1)
    error = torch.maximum(relative, typical).sqrt() * math.sqrt(1 / done - 1 / passes)
    may_reach = (mean * torch.exp(_STANDARD_ERRORS * error) >= min_score) & (mean >= _FAR_BELOW * min_score)
    return may_reach.flatten(1).any(dim=1)
