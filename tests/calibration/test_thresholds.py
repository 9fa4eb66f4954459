"""The promises, over many calibration sets from one population in which a frame's detections fail together."""

import numpy as np
import pytest
from scipy.special import expit

from uqdet.calibration.thresholds import best_precision, may_miss_more, miss_rate_threshold, precision_threshold

FRAMES = 4000


@pytest.fixture(scope="module")
def population():
    rng = np.random.default_rng(0)
    frame = np.repeat(np.arange(FRAMES), rng.integers(1, 20, FRAMES))
    odds = rng.normal(0, 2.5, len(frame))
    return frame, expit(odds), rng.random(len(frame)) < expit(odds + rng.normal(0, 1.5, FRAMES)[frame])


def calibration_sets(frame, size, count=400):
    for seed in range(count):
        yield np.isin(frame, np.random.default_rng(seed).choice(FRAMES, size, replace=False))


@pytest.mark.parametrize(("size", "target"), [(30, 0.2), (150, 0.1)])
def test_the_mean_miss_rate_of_new_frames_is_just_within_the_target(population, size, target):
    frame = population[0]
    rng = np.random.default_rng(1)
    # Crowded frames are harder, so a threshold that pooled the objects would land elsewhere.
    found_at = expit(rng.normal(size=len(frame)) + (rng.normal(size=FRAMES) - 0.1 * np.bincount(frame))[frame])
    found_at[rng.random(len(frame)) < 0.02] = -np.inf
    rates = []
    for rows in calibration_sets(frame, size):
        limit, _ = miss_rate_threshold(found_at[rows], frame[rows], target)
        rates.append((np.bincount(frame, found_at < limit) / np.bincount(frame)).mean())
    assert target - 2 / (size + 1) < np.mean(rates) <= target


def test_the_best_miss_rate_counts_frames_equally_and_one_frame_more():
    # Nine frames. One misses one of its two objects, so the bound is (0.5 + 1) / 10.
    found_at, frame = np.array([-np.inf, 0.2, *[0.9] * 8]), np.array([0, *range(9)])
    assert miss_rate_threshold(found_at, frame, 0.14) == (None, pytest.approx(0.15))
    assert miss_rate_threshold(found_at, frame, 0.15)[0] == 0.2
    assert miss_rate_threshold(found_at, frame, 0.2)[0] == 0.9
    assert may_miss_more(found_at, frame, 0.15) and not may_miss_more(found_at, frame, 0.3)


@pytest.mark.parametrize(("size", "target"), [(60, 0.8), (300, 0.9)])
def test_about_nine_in_ten_thresholds_keep_their_precision(population, size, target):
    frame, score, correct = population
    limits = [
        precision_threshold(score[rows], correct[rows], frame[rows], size, target)
        for rows in calibration_sets(frame, size)
    ]
    reached = np.array([correct[score >= limit].mean() for limit in limits if limit is not None])
    assert len(reached) > 0.8 * len(limits)
    assert (reached < target).sum() / len(limits) < 0.14
    assert reached.mean() < target + 0.06


def test_a_few_right_detections_promise_no_high_precision():
    score, frame, correct = np.linspace(0.5, 1, 60), np.arange(60), np.full(60, True)
    assert precision_threshold(score, correct, frame, 60, 0.99) is None
    assert best_precision(score, correct, frame, 60) == 0.96  # 0.96 ** 60 < 0.1 < 0.97 ** 60
    assert precision_threshold(score, correct, frame % 5, 5, 0.8) is None


def test_equal_scores_are_accepted_together():
    score, correct = np.repeat([0.9, 0.4], [50, 50]), np.arange(100) < 60
    assert precision_threshold(score, correct, np.arange(100), 100, 0.8) == 0.9
