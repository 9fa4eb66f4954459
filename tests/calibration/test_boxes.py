import numpy as np
import pytest

from uqdet.calibration.boxes import Conformal, conformal_quantile, fit_scale


@pytest.mark.parametrize(
    ("frames", "level", "rank"),
    [(9, 0.9, 9), (8, 0.9, None), (19, 0.9, 18), (20, 0.9, 19), (24, 0.28, 7), (0, 0.5, None)],
)
def test_the_quantile_is_at_the_conformal_rank(frames, level, rank):
    assert conformal_quantile(np.arange(frames, 0, -1.0), np.arange(frames), level, seed=0) == rank


def test_mean_coverage_over_resplits_is_the_level_although_crowded_frames_are_easier():
    rng = np.random.default_rng(0)
    objects = rng.integers(1, 30, 400)
    frame = np.repeat(np.arange(400), objects)
    scores = rng.exponential((rng.lognormal(0, 0.5, 400) / objects)[frame])
    shares = []
    for seed in range(500):
        calibrating = rng.permutation(400) < 39
        quantile = conformal_quantile(scores[calibrating[frame]], frame[calibrating[frame]], 0.9, seed)
        shares.append((np.bincount(frame, scores <= quantile) / objects)[~calibrating].mean())
    assert np.mean(shares) == pytest.approx(0.9, abs=0.007)
    spread = Conformal(level=0.9, unit="size", quantile=1, frames=39).chance_range(0.8)
    assert np.quantile(shares, [0.1, 0.9]) == pytest.approx(spread, abs=0.015)


@pytest.mark.parametrize("family", ["laplace", "gaussian"])
def test_the_scale_recovers_a_known_factor(family):
    rng = np.random.default_rng(0)
    std = rng.uniform(1, 8, (5000, 4))
    residual = rng.laplace(0, 3 * std / np.sqrt(2)) if family == "laplace" else rng.normal(0, 3 * std)
    assert fit_scale(residual, std, family) == pytest.approx(3, rel=0.02)
