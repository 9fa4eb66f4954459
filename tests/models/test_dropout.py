import pytest
import torch
from scipy import stats

from tests.models.models import CPU, lively_model, small_spec
from uqdet.models.dropout import Masks, mask_keys
from uqdet.models.noise import noise


def draw(rate=0.2, site="a", kind=None):
    return Masks(mask_keys(range(40), CPU), rate, noise=kind).at(site, torch.arange(400), 64, torch.float32)


@pytest.mark.parametrize("rate", [0.1, 0.2, 0.5])
def test_masks_drop_at_the_rate_and_keep_the_mean(rate):
    masks = draw(rate)
    assert (masks == 0).float().mean().item() == pytest.approx(rate, abs=0.002)
    assert masks.mean().item() == pytest.approx(1, abs=0.004)


@pytest.mark.parametrize("rate", [0.1, 0.2, 0.5])
def test_the_fast_way_to_bernoulli_masks_gives_those_of_the_registry(rate):
    assert torch.equal(draw(rate), draw(rate, kind=noise["bernoulli"]))


def test_gaussian_noise_is_normal_with_the_variance_of_dropout():
    factors = draw(0.2, kind=noise["gaussian"]).flatten()[:200_000]
    assert stats.kstest(factors, stats.norm(1, (0.2 / 0.8) ** 0.5).cdf).statistic < 0.004


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_no_two_passes_cells_or_channels_are_correlated(axis):
    series = draw().movedim(axis, 0).flatten(1)
    correlation = torch.corrcoef(series).fill_diagonal_(0) * series.shape[1] ** 0.5
    assert correlation.abs().max() < 5.5
    assert correlation.std().item() == pytest.approx(1, abs=0.1)


def test_bfloat16_features_are_scaled_by_the_exact_factor():
    dropped = Masks(mask_keys("a", CPU), 0.1).drop(torch.ones(1, 16, 3, 5, dtype=torch.bfloat16), "a")
    assert dropped.max().item() == pytest.approx(1 / 0.9)


def test_layers_have_masks_of_their_own():
    assert torch.corrcoef(torch.stack([draw(site="a").flatten(), draw(site="b").flatten()]))[0, 1].abs() < 0.004


def test_whole_channel_dropout_treats_a_channel_alike_everywhere():
    dropped = Masks(mask_keys(range(50), CPU), 0.5, True).drop(torch.ones(1, 16, 3, 5), "a")
    assert (dropped == dropped[..., :1, :1]).all()
    assert 0.4 < (dropped == 0).float().mean() < 0.6


@pytest.mark.parametrize("place", ["backbone", "subnets"])
def test_an_images_outputs_do_not_depend_on_its_batch(place):
    model = lively_model(dropout=place, rate=0.3)
    images, keys = torch.randn(3, 3, 40, 50), mask_keys("abc", CPU)
    torch.testing.assert_close(model(images, keys).classes[1:2], model(images[1:2], keys[1:2]).classes)
    assert not torch.allclose(model(images, keys).classes, model(images).classes)


@pytest.mark.parametrize(
    ("changes", "title"),
    [
        ({}, "noDrop"),
        ({"dropout": "subnets", "rate": 0.1}, "SN-10"),
        ({"dropout": "backbone", "rate": 0.07, "whole_channels": True}, "BB2D-7"),
        ({"dropout": "subnets", "rate": 0.2, "head": "laplace"}, "SN-20+Laplace"),
    ],
)
def test_titles_follow_the_actual_rate(changes, title):
    assert small_spec(**changes).title == title
