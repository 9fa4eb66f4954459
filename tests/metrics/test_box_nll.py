import numpy as np
import pytest
from scipy.stats import multivariate_normal

from tests.metrics.scenes import scene
from uqdet.analysis.literature import split_probdet_nll
from uqdet.metrics.box_scores import gaussian_box_nll

# From asharakeh/probdet at 9e99625, on scene(1): the true positives' regression NLL. It computes in float32.
THEIRS = {("diagonal", 0): 8.714416, ("diagonal", 0.5): 9.065741, ("full", 0): 8.922717, ("full", 0.5): 9.306253}


@pytest.mark.parametrize(("boxes", "threshold"), [key for key in THEIRS if key[0] != "full"])
def test_the_nll_equals_probdets(boxes, threshold):
    estimate = split_probdet_nll(scene(1).stating(boxes).split(), threshold)
    assert estimate.value == pytest.approx(THEIRS[boxes, threshold], abs=1e-5)


def test_the_box_nll_is_that_of_a_multivariate_normal():
    covariance = scene(1).covariance
    residual = np.random.default_rng(0).normal(0, 3, (len(covariance), 4))
    expected = [-multivariate_normal(cov=each).logpdf(error) for each, error in zip(covariance, residual, strict=True)]
    assert gaussian_box_nll(residual, covariance, 1e-4) == pytest.approx(expected)


def test_a_singular_covariance_is_raised_along_its_flat_directions():
    expected = -multivariate_normal(cov=np.diag([4, 0.01, 0.01, 0.01])).logpdf([2, 0, 0, 0])
    assert gaussian_box_nll(np.ones((1, 4)), np.ones((1, 4, 4)), 0.01) == pytest.approx([expected])
