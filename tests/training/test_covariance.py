import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from tests.models.models import CPU
from tests.training.frames import spec
from uqdet.inference.params import Inference
from uqdet.inference.predictors import predictor_for
from uqdet.inference.results import to_detections
from uqdet.models.detector import Sample
from uqdet.models.distributed import Distributed
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.training.optimizer import one_cycle
from uqdet.training.params import Train
from uqdet.training.trainer import Trainer

BOX = np.array([20.0, 8, 36, 24])
NOISE = np.array([[1, 0, 0.8, 0], [0, 1, 0, -0.8], [0.8, 0, 1, 0], [0, -0.8, 0, 1]])
"""A label slips sideways, and grows or shrinks in height."""
PIXELS = np.zeros((32, 64, 3), np.uint8)
PIXELS[8:24, 20:36, 0] = 250


def learned(head):
    """The box and its covariance."""
    rng, model = np.random.default_rng(0), RetinaNet(spec(head=head))
    trainer = Trainer(model, Train(clip_norm=5, best_anchor=True), Distributed(CPU))
    for step in range(300):
        labels = torch.tensor(rng.multivariate_normal(BOX, NOISE, (4, 1)), dtype=torch.float32)
        samples = [Sample("", torch.tensor(PIXELS), label, torch.tensor([0]), 0) for label in labels]
        trainer.step(samples, 3e-3 * one_cycle(step, 300))
    predictor = predictor_for(model.eval(), Inference(), "")
    found = to_detections([predictor.run(predictor.frame("square", PIXELS))[1]], predictor.provenance())
    return found.boxes[0], found.box_covariance()[0]


@pytest.mark.slow
def test_a_full_covariance_learns_correlated_label_noise_and_beats_a_diagonal_one():
    full, diagonal = learned("full_gaussian"), learned("gaussian")
    std = np.sqrt(full[1].diagonal())
    correlation = full[1] / np.outer(std, std)
    assert correlation[0, 2] > 0.5 and correlation[1, 3] < -0.5
    unseen = np.random.default_rng(1).multivariate_normal(BOX, NOISE, 2000)
    gain = multivariate_normal(*full).logpdf(unseen) - multivariate_normal(*diagonal).logpdf(unseen)
    assert gain.mean() > 0.5  # the true covariance gains -log(1 - 0.8²) = 1.02
