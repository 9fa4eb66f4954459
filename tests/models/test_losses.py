import pytest
import torch
from torch.distributions import Laplace, Normal
from torchvision.ops import sigmoid_focal_loss

from uqdet.core.families import family_named
from uqdet.models.heads import box_head
from uqdet.models.params import Learning
from uqdet.models.retinanet.losses import focal_loss, sampled_focal_loss

VALUES, SPREADS = torch.randn(2, 200, generator=torch.Generator().manual_seed(0))


DISTRIBUTIONS = {
    "laplace": lambda spread: Laplace(0, spread.exp()),
    "gaussian": lambda spread: Normal(0, spread.exp().sqrt()),
}
OUTPUTS = torch.cat([VALUES.view(-1, 4), SPREADS.view(-1, 4)], dim=1)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_head_is_trained_read_and_scored_as_one_distribution(name):
    head, distribution = box_head[name].value, DISTRIBUTIONS[name](OUTPUTS[:, 4:])
    nll = -distribution.log_prob(OUTPUTS[:, :4])
    torch.testing.assert_close(head.loss(OUTPUTS, torch.zeros(50, 4), Learning()), nll)
    torch.testing.assert_close(head.variance(OUTPUTS), distribution.variance)
    family, std = family_named(head.family), distribution.stddev
    torch.testing.assert_close(torch.tensor(family.nll(OUTPUTS[:, :4].numpy(), std.numpy())), nll)
    torch.testing.assert_close(family.half_width(0.9) * std, distribution.icdf(torch.tensor(0.95)))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_under_noisy_outputs_a_head_gives_its_mean_variance(name):
    drawn = OUTPUTS[0] + 0.3 * torch.randn(200_000, 8, generator=torch.Generator().manual_seed(0))
    expected = DISTRIBUTIONS[name](drawn[:, 4:]).variance.mean(dim=0)
    torch.testing.assert_close(
        box_head[name].value.mean_variance(OUTPUTS[0], torch.full((8,), 0.09)), expected, rtol=0.01, atol=0
    )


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
