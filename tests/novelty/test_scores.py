import numpy as np
import pytest
import torch
from scipy.spatial.distance import mahalanobis

from uqdet.novelty.params import Autoencoder, Options
from uqdet.novelty.scores import Mahalanobis, fit_autoencoder, reconstruction_error


@pytest.mark.parametrize("options", [Options(), Options(loss="mae", activation="linear")])
def test_points_off_the_learned_plane_are_reconstructed_worse(options):
    torch.manual_seed(0)
    known = torch.randn(600, 2) @ torch.randn(2, 12)
    settings = Autoencoder(hidden=16, code=4, steps=400, batch=32, learning_rate=1e-2, check_every=100)
    network = fit_autoencoder(known[:400], known[400:500], settings, options)
    novel = reconstruction_error(network, torch.randn(100, 12), options)
    assert reconstruction_error(network, known[500:], options).quantile(0.95) < novel.quantile(0.05)


def test_distance_is_scipys_to_the_nearest_class():
    rng = np.random.default_rng(0)
    covariance, means = np.array([[4, 1], [1, 1]]), np.array([[0, 0], [10, -5]])
    labels = rng.integers(2, size=40_000)
    fitted = Mahalanobis(means[labels] + rng.multivariate_normal([0, 0], covariance, len(labels)), labels)
    points = np.array([[1.0, 2], [8, -8]])
    expected = [mahalanobis(point, mean, np.linalg.inv(covariance)) for point, mean in zip(points, means, strict=True)]
    assert fitted.distance(points) == pytest.approx(expected, rel=0.02)
