import pytest
import torch
from torch.distributions import Laplace, Normal
from torchvision.ops import sigmoid_focal_loss

from uqdet.inference.retinanet.estimates import box_variance
from uqdet.models.retinanet.losses import focal_loss, gaussian_nll, laplace_nll, sampled_focal_loss

VALUES, SPREADS = torch.randn(2, 200, generator=torch.Generator().manual_seed(0))


def test_the_laplace_head_is_trained_and_read_as_one_distribution():
    distribution = Laplace(0, SPREADS.exp())
    torch.testing.assert_close(laplace_nll(VALUES, SPREADS), -distribution.log_prob(VALUES))
    torch.testing.assert_close(box_variance(SPREADS, "laplace"), distribution.variance)


def test_the_gaussian_head_is_trained_and_read_as_one_distribution():
    distribution = Normal(0, SPREADS.exp().sqrt())
    torch.testing.assert_close(gaussian_nll(VALUES, SPREADS), -distribution.log_prob(VALUES))
    torch.testing.assert_close(box_variance(SPREADS, "gaussian"), distribution.variance)


def test_focal_loss_is_torchvisions_also_at_extreme_logits():
    logits = VALUES * torch.logspace(0, 2, 200)
    expected = sigmoid_focal_loss(logits, (SPREADS > 0).float(), alpha=0.25, gamma=2)
    torch.testing.assert_close(focal_loss(logits, SPREADS > 0, 0.25, 2), expected)


def test_sampled_loss_is_the_focal_loss_of_the_mean_probability():
    draws = torch.tensor([-1.5, -0.2, 0.2, 1.5])[:, None]
    mean = torch.stack([(VALUES + draw * SPREADS.exp().sqrt()).sigmoid() for draw in draws]).mean(dim=0)
    expected = sigmoid_focal_loss(mean.logit(), (SPREADS > 0).float(), alpha=0.25, gamma=2)
    torch.testing.assert_close(sampled_focal_loss(VALUES, SPREADS, draws, SPREADS > 0, 0.25, 2), expected)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_gradients_stay_finite_where_the_score_saturates(gamma):
    logits = torch.tensor([-200.0, 200.0], requires_grad=True)
    focal_loss(logits, torch.tensor([False, True]), 0.25, gamma).sum().backward()
    assert logits.grad.isfinite().all()
