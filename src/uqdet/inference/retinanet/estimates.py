"""What every method delivers: moments per anchor, before NMS."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

_QUADRATURE_NODES = 16


@dataclass(frozen=True)
class Scores:
    """Each field but `cells` is `(cells, anchors, classes)`, or None where the model has no such thing."""

    cells: Tensor
    """Ascending indices into the pyramid's cells."""
    mean: Tensor
    variance: Tensor | None = None
    expected_entropy: Tensor | None = None
    logit_variance: Tensor | None = None

    def cells_reaching(self, score: float) -> Tensor:
        return self.cells[self.mean.flatten(1).amax(dim=1) >= score]


@dataclass(frozen=True)
class Offsets:
    """Each field but `cells` is `(cells, anchors, 4)`, in the units of the box coding, or None."""

    cells: Tensor
    mean: Tensor
    epistemic: Tensor | None = None
    aleatoric: Tensor | None = None


def binary_entropy(probability: Tensor) -> Tensor:
    """In nats. The floors keep it finite at 0 and 1."""
    complement = 1 - probability
    return -probability * probability.clamp(min=1e-30).log() - complement * complement.clamp(min=1e-30).log()


def box_variance(log_spread: Tensor, head: str) -> Tensor:
    """The variance that a head predicts: 2b² from log b, or σ² from log σ²."""
    return torch.exp(2 * log_spread + math.log(2)) if head == "laplace" else torch.exp(log_spread)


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
