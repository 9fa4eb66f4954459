"""The thesis's autoencoder: its reconstruction error is meant to be high on novel objects."""

import copy

import torch
from torch import Tensor, nn
from tqdm import tqdm

from uqdet.novelty.params import Autoencoder, Options
from uqdet.training.adam import Adam
from uqdet.training.schedule import Plateau


def fit_autoencoder(train: Tensor, val: Tensor, settings: Autoencoder, options: Options) -> nn.Module:
    """`train` and `val` are `(detections, features)`. It keeps the step that is best on `val`, or else the last."""
    torch.manual_seed(settings.seed)
    network = _network(train.shape[1], settings, options)
    optimizer = Adam(network.parameters())
    plateau, best = Plateau(), network
    for step in tqdm(range(1, settings.steps + 1), desc="autoencoder", unit="step", mininterval=1, delay=5):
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
