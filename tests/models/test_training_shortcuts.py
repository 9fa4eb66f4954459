"""The faster ways to a training step give the loss and the gradients of the plain way."""

from dataclasses import replace

import pytest
import torch

from tests.models.models import CPU, lively_model, noise_image
from uqdet.models.detector import Sample
from uqdet.models.distributed import Distributed
from uqdet.models.params import Learning
from uqdet.models.retinanet import cells, convolution, detector, pyramid
from uqdet.training.params import Train
from uqdet.training.trainer import Trainer

BOXES = [[[0, 0, 14, 12], [150, 20, 205, 75], [60, 30, 80, 44]], [], [[100, 40, 112, 52]]]
SETTINGS = Train()


def samples():
    return [
        Sample(
            "",
            torch.from_numpy(noise_image(seed)),
            torch.tensor(boxes, dtype=torch.float32).view(-1, 4),
            torch.zeros(len(boxes), dtype=torch.int64),
            seed,
        )
        for seed, boxes in enumerate(BOXES)
    ]


def loss_and_gradients(dropout):
    model = lively_model(head="laplace", **dropout)
    loss = model.loss(samples(), Learning(best_anchor=True), dropout=True).summed
    loss.backward()
    return {"loss": loss.detach()} | {name: value.grad for name, value in model.named_parameters()}


@pytest.mark.parametrize(
    "shortcut", [(cells, "gathering_pays"), (convolution, "products_are_faster"), (pyramid, "gaps_pay")]
)
@pytest.mark.parametrize(
    "dropout",
    [{}, {"dropout": "subnets", "rate": 0.2}, {"dropout": "subnets", "rate": 0.2, "whole_channels": True}],
)
def test_a_shortcut_changes_nothing_but_rounding(monkeypatch, shortcut, dropout):
    monkeypatch.setattr(pyramid, "gaps_pay", lambda *_: False)
    monkeypatch.setattr(cells, "gathering_pays", lambda *_: False)
    plain = loss_and_gradients(dropout)
    monkeypatch.setattr(*shortcut, lambda *_: True)
    faster = loss_and_gradients(dropout)
    assert plain["box_subnet.hidden.0.weight"].abs().max() > 0
    for name, expected in plain.items():
        torch.testing.assert_close(faster[name], expected, rtol=1e-3, atol=1e-4 * expected.abs().max(), msg=name)


@torch.no_grad()
def test_validation_in_batches_gives_the_loss_of_single_frames(monkeypatch):
    first, empty, last = samples()
    frames = [first, empty, last, replace(first, image=first.image[:48, :100]), last]
    monkeypatch.setattr(detector, "_VALIDATION_PIXELS", 2 * first.image[..., 0].numel())
    trainer = Trainer(lively_model(head="laplace"), SETTINGS, Distributed(CPU))
    assert [len(batch) for batch in trainer.model.validation_batches(frames)] == [2, 1, 1, 1]
    alone = [trainer.model.eval().loss([frame], SETTINGS, dropout=False) for frame in frames]
    expected = sum(float(each.summed) for each in alone) / sum(each.divisor for each in alone)
    assert trainer.validation_loss(frames) == pytest.approx(expected, rel=1e-5)


@torch.no_grad()
def test_kept_targets_serve_only_the_same_labels_size_and_rule(monkeypatch):
    model, first = lively_model(), samples()[0]
    cases = [
        (first, Learning()),
        (first, Learning(positive_iou=0.41)),
        (replace(first, boxes=first.boxes + 5), Learning()),
        (replace(first, classes=first.classes + 1), Learning()),
        (replace(first, image=first.image[:48]), Learning()),
    ]
    with monkeypatch.context() as nothing_kept:
        nothing_kept.setattr(detector, "_KEPT_ANCHORS", 0)
        expected = [model.loss([sample], settings, dropout=False) for sample, settings in cases]
    assert len({float(each.summed) for each in expected}) == len(cases)
    assert [model.loss([sample], settings, dropout=False) for sample, settings in 2 * cases] == 2 * expected
