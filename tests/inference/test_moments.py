from dataclasses import replace

import pytest
import torch
from scipy import integrate, special, stats

from tests.inference.predictors import detect, origins, predictor
from tests.models.models import CPU, noise_image
from uqdet.core.errors import UqdetError
from uqdet.inference.params import MomentsScale
from uqdet.inference.retinanet.moments import propagate, relu_moments, score_moments
from uqdet.inference.scales import load_scale, save_scale
from uqdet.models.dropout import mask_keys


def moments_by_integration(function, mean, std):
    def raw(power):
        limits = (mean - 10 * std, mean + 10 * std)
        return integrate.quad(lambda x: function(x) ** power * stats.norm.pdf(x, mean, std), *limits)[0]

    return raw(1), raw(2) - raw(1) ** 2


@pytest.mark.parametrize(("mean", "std"), [(0.0, 1.0), (-2.0, 1.5), (3.0, 0.2), (-9.0, 1.0)])
def test_relu_and_sigmoid_moments_are_the_integrals(mean, std):
    normal = torch.tensor([mean]), torch.tensor([std**2])
    expected = moments_by_integration(lambda x: max(x, 0), mean, std)
    assert torch.cat(relu_moments(*normal)).tolist() == pytest.approx(expected, abs=1e-5)
    scores = score_moments(torch.empty(0), *normal, scale=1).moments
    expected = moments_by_integration(special.expit, mean, std)
    assert (scores.mean.item(), scores.variance.item()) == pytest.approx(expected, rel=1e-3)


def test_a_relu_without_variance_is_a_relu():
    mean, variance = relu_moments(torch.tensor([-1.0, 0, 2]), torch.zeros(3))
    assert mean.tolist() == pytest.approx([0, 0, 2], abs=1e-9)
    assert variance.tolist() == [0, 0, 0]


@pytest.mark.parametrize("noise", ["bernoulli", "gaussian"])
@torch.no_grad()
def test_propagation_is_exact_where_activations_are_independent(noise):
    """With one weight per output and biases that keep the ReLUs open, no two paths meet, so nothing is approximate."""
    chosen = predictor()
    chosen.model.spec = chosen.model.spec.model_copy(update={"noise": noise})
    subnet = chosen.model.box_subnet
    for conv in subnet.convs:
        conv.weight.zero_()
        conv.weight[range(8), range(8), 1, 2] = 0.5
        conv.bias.fill_(30)
    with chosen.encode(chosen.frame("", noise_image(0, 75, 75))) as image:
        cells = torch.tensor([0, 9, 45, 101])
        mean, variance = propagate(image, subnet, cells)
        sampled = subnet(image.levels, chosen.model.masks("subnets", mask_keys(range(2000), CPU)))[:, cells]
    assert ((mean - sampled.mean(0)) / sampled.std(0)).abs().max() < 0.1
    torch.testing.assert_close(variance, sampled.var(0), rtol=0.2, atol=0)


def test_the_fitted_scale_brings_deviations_to_those_of_sampling_on_other_frames():
    sampler = predictor(method="sparse", screen=0, passes=100, min_score=0.02)
    scale = sampler.fit_scale([sampler.frame("", noise_image(seed)) for seed in (1, 2)])
    closed_form = replace(sampler.with_settings(method="moments"), scale=scale)
    with sampler.encode(sampler.frame("", noise_image())) as image:
        (_, sampled), (_, propagated) = sampler.estimate(image, {100})[100], closed_form.estimate(image, {1})[1]
    own, theirs = (torch.isin(a.cells, b.cells) for a, b in ((propagated, sampled), (sampled, propagated)))
    ratio = propagated.moments.epistemic[own].sqrt().mean() / sampled.moments.epistemic[theirs].sqrt().mean()
    assert ratio.item() == pytest.approx(1, abs=0.1)
    assert origins(detect(closed_form.with_settings(min_score=0.999), noise_image())[1]) == []


@pytest.mark.parametrize("dropout", ["backbone", "subnet channels"])
def test_other_dropout_falls_back_to_sparse_and_says_so(dropout):
    assert predictor(dropout, method="moments").provenance().method == "sparse"


def test_a_scale_serves_its_own_model_alone(tmp_path):
    path = tmp_path / "moments.json"
    with pytest.raises(UqdetError, match="needs its fitted scale"):
        load_scale(path, "abc")
    save_scale(MomentsScale(logit=1.5, box=2), "abc", path)
    assert load_scale(path, "abc") == MomentsScale(logit=1.5, box=2)
    with pytest.raises(UqdetError, match="another model"):
        load_scale(path, "xyz")
