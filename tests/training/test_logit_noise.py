import numpy as np
import pytest
import torch

from tests.models.models import CPU
from tests.training.frames import spec
from uqdet.models.detector import Sample
from uqdet.models.distributed import Distributed
from uqdet.models.inputs import network_input
from uqdet.models.retinanet.anchors import make_anchors
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.models.retinanet.losses import assign
from uqdet.training.optimizer import one_cycle
from uqdet.training.params import Train
from uqdet.training.trainer import Trainer

BOXES = torch.tensor([[4.0, 4, 20, 20], [44, 12, 60, 28]])


def sample(rng):
    """A red square, always a car, and a green one, a car that is mislabelled as a person 40% of the time."""
    pixels, boxes = np.zeros((32, 64, 3), np.uint8), BOXES[rng.permutation(2)]
    for channel, (left, top, right, bottom) in enumerate(boxes.int().tolist()):
        pixels[top:bottom, left:right, channel] = 250
    return Sample("", torch.tensor(pixels), boxes, torch.tensor([0, int(rng.random() < 0.4)]), int(rng.integers(2**62)))


@pytest.mark.slow
def test_mislabelled_objects_get_more_logit_variance():
    rng = np.random.default_rng(0)
    model = RetinaNet(spec(logit_noise=True))
    trainer = Trainer(model, Train(clip_norm=5), Distributed(CPU))
    for step in range(200):
        trainer.step([sample(rng) for _ in range(4)], 5e-3 * one_cycle(step, 200))
    seen = sample(rng)
    log_variance = model(network_input([seen.image], model.spec, CPU)).classes.flatten(0, 2)[:, 2]
    anchors = make_anchors(model.spec.model, 32, 64, CPU).flatten(0, 1)
    targets = assign(anchors, seen.boxes, torch.arange(2), 0.5, 0.4, False)
    clean, mislabelled = (log_variance[targets.positives[targets.classes == index]].mean().exp() for index in range(2))
    assert mislabelled > 2 * clean
