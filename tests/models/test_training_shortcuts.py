"""The faster ways to a training step give the loss and the gradients of the plain way."""

import pytest
import torch

from tests.models.models import lively_model, noise_image
from uqdet.models.detector import Sample
from uqdet.models.params import Learning
from uqdet.models.retinanet import cells, convolution

BOXES = [[[0, 0, 14, 12], [150, 20, 205, 75], [60, 30, 80, 44]], [], [[100, 40, 112, 52]]]


def loss_and_gradients(dropout):
    model = lively_model(head="laplace", **dropout)
    samples = [
        Sample(
            "",
            torch.from_numpy(noise_image(seed)),
            torch.tensor(boxes, dtype=torch.float32).view(-1, 4),
            torch.zeros(len(boxes), dtype=torch.int64),
            seed,
        )
        for seed, boxes in enumerate(BOXES)
    ]
    loss = model.loss(samples, Learning(best_anchor=True), dropout=True).summed
    loss.backward()
    return {"loss": loss.detach()} | {name: value.grad for name, value in model.named_parameters()}


@pytest.mark.parametrize("shortcut", [(cells, "gathering_pays"), (convolution, "products_are_faster")])
@pytest.mark.parametrize(
    "dropout",
    [{}, {"dropout": "subnets", "rate": 0.2}, {"dropout": "subnets", "rate": 0.2, "whole_channels": True}],
)
def test_a_shortcut_changes_nothing_but_rounding(monkeypatch, shortcut, dropout):
    monkeypatch.setattr(cells, "_LEAST_WORK", 0)
    monkeypatch.setattr(cells, "gathering_pays", lambda *_: False)
    plain = loss_and_gradients(dropout)
    monkeypatch.setattr(*shortcut, lambda *_: True)
    faster = loss_and_gradients(dropout)
    assert plain["box_subnet.hidden.0.weight"].abs().max() > 0
    for name, expected in plain.items():
        torch.testing.assert_close(faster[name], expected, rtol=1e-3, atol=1e-4 * expected.abs().max(), msg=name)
