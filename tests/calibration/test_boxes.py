import numpy as np
import pytest

from uqdet.calibration.conformal import conformal_quantile, coverage_range
from uqdet.calibration.parts import Conformal
from uqdet.metrics.box_errors import fit_scale


@pytest.mark.parametrize(
    ("frames", "level", "rank"),
    [(9, 0.9, 9), (8, 0.9, None), (19, 0.9, 18), (20, 0.9, 19), (24, 0.28, 7), (0, 0.5, None)],
)
def test_the_quantile_is_at_the_conformal_rank(frames, level, rank):
    assert conformal_quantile(np.arange(frames, 0, -1.0), np.arange(frames), level) == rank


def test_mean_coverage_over_resplits_is_the_level_although_crowded_frames_are_easier():
    rng = np.random.default_rng(0)
    objects = rng.integers(1, 30, 400)
    frame = np.repeat(np.arange(400), objects)
    scores = rng.exponential((rng.lognormal(0, 0.5, 400) / objects)[frame])
    shares = []
    for _ in range(500):
        calibrating = rng.permutation(400) < 39
        quantile = conformal_quantile(scores[calibrating[frame]], frame[calibrating[frame]], 0.9)
        shares.append((np.bincount(frame, scores <= quantile) / objects)[~calibrating].mean())
    assert 0.9 <= np.mean(shares) <= 0.9 + 2 / 40
    low, high = coverage_range(Conformal(level=0.9, unit="size", quantile=1, frames=39), 0.8)
    assert low < np.quantile(shares, 0.1) and np.quantile(shares, 0.9) < high + 0.01


def test_a_frame_shares_its_weight_among_its_objects():
    # Three frames and the one to come weigh 1/4 each, so the four objects of the first weigh 1/16.
    scores, frame = np.array([1.0, 2, 3, 4, 5, 6]), np.array([0, 0, 0, 0, 1, 2])
    assert [conformal_quantile(scores, frame, level) for level in (0.125, 0.25, 0.5, 0.75, 0.76)] == [2, 4, 5, 6, None]


@pytest.mark.parametrize("family", ["laplace", "gaussian"])
def test_the_scale_recovers_a_known_factor(family):
    rng = np.random.default_rng(0)
    std = rng.uniform(1, 8, (5000, 4))
    residual = rng.laplace(0, 3 * std / np.sqrt(2)) if family == "laplace" else rng.normal(0, 3 * std)
    assert fit_scale(residual, std, family) == pytest.approx(3, rel=0.02)
