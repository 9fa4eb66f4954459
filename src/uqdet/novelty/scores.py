"""Novelty scores from a frozen detector's features.

The thesis's autoencoder is meant to reconstruct novel objects badly. The Mahalanobis distance is to the nearest class
mean, under one shared covariance (Lee et al. 2018).
"""

import copy

import numpy as np
import torch
from sklearn.covariance import LedoitWolf
from torch import Tensor, nn

from uqdet.core.progress import counted
from uqdet.novelty.params import Autoencoder, Options
from uqdet.training.optimizer import Adam, Plateau


def fit_autoencoder(train: Tensor, val: Tensor, settings: Autoencoder, options: Options) -> nn.Module:
    """Train an autoencoder on `(detections, features)`. It keeps the step that is best on `val`, or else the last."""
    torch.manual_seed(settings.seed)
    network = _network(train.shape[1], settings, options)
    optimizer = Adam(network.parameters())
    plateau, best = Plateau(), network
    for step in counted(range(1, settings.steps + 1), "training the autoencoder", "step"):
        optimizer.param_groups[0]["lr"] = settings.learning_rate * plateau.factor
        optimizer.zero_grad()
        reconstruction_error(network, train[torch.randint(len(train), (settings.batch,))], options).mean().backward()
        optimizer.step()
        if len(val) and (step % settings.check_every == 0 or step == settings.steps):
            with torch.no_grad():
                if plateau.record(float(reconstruction_error(network, val, options).mean())):
                    best = copy.deepcopy(network)
            if plateau.exhausted:
                break
    return best.requires_grad_(False)


def reconstruction_error(network: nn.Module, features: Tensor, options: Options) -> Tensor:
    """`(detections,)` mean squared or mean absolute error."""
    error = network(features) - features
    return (error.square() if options.loss == "mse" else error.abs()).mean(dim=1)


def _network(inputs: int, settings: Autoencoder, options: Options) -> nn.Module:
    """The last layer has no ReLU, because the box outputs among the inputs can be negative."""
    activation = nn.ReLU if options.activation == "relu" else nn.Identity
    return nn.Sequential(
        nn.Linear(inputs, settings.hidden),
        activation(),
        nn.Linear(settings.hidden, settings.code),
        activation(),
        nn.Linear(settings.code, settings.hidden),
        activation(),
        nn.Linear(settings.hidden, inputs),
    )


class Mahalanobis:
    """The distance of a detection's features from the nearest class mean."""

    def __init__(self, features: np.ndarray, labels: np.ndarray) -> None:
        """`features` is `(detections, features)`, and `labels` their predicted classes."""
        names, index = np.unique(labels, return_inverse=True)
        self.means = np.stack([features[index == number].mean(axis=0, dtype=float) for number in range(len(names))])
        # Shrinkage, because dead ReLU channels make the plain covariance singular.
        self.covariance = LedoitWolf(assume_centered=True).fit(features - self.means[index])

    def distance(self, features: np.ndarray) -> np.ndarray:
        centred = (features - mean for mean in self.means)
        squares = [((offset @ self.covariance.precision_) * offset).sum(axis=1) for offset in centred]
        return np.sqrt(np.min(squares, axis=0))
