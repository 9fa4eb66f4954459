import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from tests.models.models import small_spec
from uqdet.core.covariance import to_matrices
from uqdet.models.heads import box_head
from uqdet.models.params import Learning

COVARIANCE = np.array([[1, 0, 0.7, 0], [0, 4, 0, -1.2], [0.7, 0, 1, 0], [0, -1.2, 0, 1]])


def test_the_full_gaussians_loss_is_the_joint_nll_under_its_covariance():
    outputs, head = (
        torch.randn(14, generator=torch.Generator().manual_seed(0)).double(),
        box_head["full_gaussian"].value,
    )
    target = torch.tensor([0.3, -1, 2, 0]).double()
    law = multivariate_normal(outputs[:4], to_matrices(head.variance(outputs).numpy()))
    assert float(head.loss(outputs, target, Learning()).sum()) == pytest.approx(-law.logpdf(target))


def best_covariance(head, loss, errors):
    spec, target = small_spec(head=head, loss=loss), torch.tensor(errors, dtype=torch.float32)

    def value_and_gradient(values):
        outputs = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        total = spec.box_loss(outputs.expand(len(target), -1), target, Learning(), [(0, len(target))]) / len(target)
        return total.item(), torch.autograd.grad(total, outputs)[0].double().numpy()

    best = minimize(value_and_gradient, np.zeros(spec.box_head.values), jac=True, options={"maxiter": 25}).x
    return to_matrices(spec.box_head.variance(torch.tensor(best)).numpy())


@pytest.mark.parametrize("loss", ["nll", "energy"])
def test_either_loss_is_least_at_the_true_covariance(loss):
    errors = np.random.default_rng(0).multivariate_normal(np.zeros(4), COVARIANCE, 1000)
    assert best_covariance("full_gaussian", loss, errors) == pytest.approx(np.cov(errors.T), rel=0.15, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(("head", "draw", "variance"), [("laplace", "laplace", 2), ("gaussian", "normal", 1)])
def test_the_energy_score_finds_the_scale_of_each_family(head, draw, variance):
    scale = np.array([0.5, 1, 1, 2])
    errors = getattr(np.random.default_rng(0), draw)(0, scale, (1500, 4))
    assert np.sqrt(best_covariance(head, "energy", errors).diagonal() / variance) == pytest.approx(scale, rel=0.15)
