"""The mean of a function of a normally distributed logit, by Gauss-Hermite quadrature."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

_QUADRATURE_NODES = 16


def sigmoid_at_nodes(mean: Tensor, std: Tensor) -> Tensor:
    """`(..., nodes)` scores at the Gauss-Hermite nodes of a normal logit."""
    return torch.addcmul(mean[..., None], std[..., None], _hermite_rule(mean.device)[0]).sigmoid_()


def expectation(at_nodes: Tensor) -> Tensor:
    """Over the last dimension. Autocast would take the product in half precision."""
    with torch.autocast(at_nodes.device.type, enabled=False):
        return at_nodes @ _hermite_rule(at_nodes.device)[1]


@cache
def _hermite_rule(device: torch.device) -> Tensor:
    nodes, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
    return torch.tensor(np.array([nodes, weights / weights.sum()]), dtype=torch.float32, device=device)
