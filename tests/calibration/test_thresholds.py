"""The promises, over many calibration sets from one population in which a frame's detections fail together."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from uqdet.calibration.bounds import Units, upper_bound
from uqdet.calibration.thresholds import (
    Outcomes,
    fit_thresholds,
    may_miss_more,
    miss_rate_threshold,
    per_image_threshold,
    precision_threshold,
)

FRAMES = 4000


def outcomes_of(score, correct, frame, label=None, unit=None):
    """Each right detection has its object, and a score of -inf stands for an object without a detection."""
    label = np.zeros(len(score), int) if label is None else label
    rows = np.argsort(-score)[: np.isfinite(score).sum()]
    unit = np.arange(frame.max() + 1) if unit is None else unit
    detections, objects = [each[rows] for each in (score, correct, frame, label)], (score, frame, label)
    return Outcomes(*detections, *(each[correct] for each in objects), unit, list("abcd")[: label.max() + 1])


@pytest.fixture(scope="module")
def population():
    """Crowded frames are harder, so a mean over frames and a pooled rate differ."""
    rng = np.random.default_rng(0)
    frame = np.repeat(np.arange(FRAMES), rng.integers(1, 20, FRAMES))
    odds = rng.normal(0, 2.5, len(frame)) + (1 - 0.1 * np.bincount(frame))[frame]
    correct = rng.random(len(frame)) < expit(odds + rng.normal(0, 1.5, FRAMES)[frame])
    return outcomes_of(np.where(correct & (rng.random(len(frame)) < 0.02), -np.inf, expit(odds)), correct, frame)


def calibration_sets(population, size, count=200):
    for seed in range(count):
        drawn = np.random.default_rng(seed).permutation(FRAMES) < size
        yield population.take(np.flatnonzero(drawn[population.frame]), np.flatnonzero(drawn[population.object_frame]))


@pytest.mark.parametrize("wrong", [0, 30])
def test_on_independent_rows_the_bound_is_clopper_and_pearsons(wrong):
    expected = binomtest(wrong, 1000).proportion_ci(0.95).high
    assert upper_bound(np.arange(1000) < wrong, Units(np.arange(1000))) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("wrong", [0, 6])
def test_copies_of_a_frame_are_no_further_evidence(wrong):
    failed, frame = np.arange(100) < wrong, np.arange(100)
    copied = Units.of(np.arange(400), frame.repeat(4))
    assert upper_bound(failed.repeat(4), copied) == pytest.approx(upper_bound(failed, Units.of(frame, frame)))


@pytest.mark.parametrize(("size", "precision", "miss_rate"), [(60, 0.8, 0.2), (300, 0.9, 0.1)])
def test_nine_in_ten_thresholds_keep_their_pooled_promise(population, size, precision, miss_rate):
    for column, (fit, target) in enumerate([(precision_threshold, precision), (miss_rate_threshold, miss_rate)]):
        limits = [fit(each, target)[0] for each in calibration_sets(population, size)]
        reached = np.array([population.precision_and_recall(limit)[column] for limit in limits if limit])
        spare = reached - (precision, 1 - miss_rate)[column]
        assert len(reached) > 0.8 * len(limits) and (spare < 0).mean() < 0.1 and spare.mean() < 0.1


def test_the_best_target_that_a_refusal_names_is_granted_and_holds(population):
    kept = []
    for each in calibration_sets(population, 100):
        (no_precision, precision), (no_rate, rate) = precision_threshold(each, 0.999), miss_rate_threshold(each, 0.001)
        assert no_precision is no_rate is precision_threshold(each, precision + 0.01)[0] is None
        limits = precision_threshold(each, precision)[0], miss_rate_threshold(each, rate)[0]
        (reached, _), (_, recall) = map(population.precision_and_recall, limits)
        kept.append([reached >= precision, 1 - recall <= rate])
    assert np.mean(kept, axis=0).min() >= 0.9


def test_a_few_confident_mistakes_do_not_end_the_search():
    score, correct = np.linspace(1, 0.5, 2000), ~np.isin(np.arange(1, 2001), [4, 10, 16, 22])
    assert precision_threshold(outcomes_of(score, correct, np.arange(2000) // 10), 0.8)[0] == 0.5


def test_a_few_right_detections_promise_no_high_precision():
    score, frame, correct = np.linspace(0.5, 1, 60), np.arange(60), np.full(60, True)
    # The t quantile leaves 57.6 effective detections, and 0.025 ** (1 / 57.6) is 0.938.
    assert precision_threshold(outcomes_of(score, correct, frame), 0.99) == (None, 0.93)
    assert precision_threshold(outcomes_of(score, correct, frame % 2), 0.5) == (None, None)


def test_equal_scores_are_accepted_together():
    score, correct = np.repeat([0.9, 0.4], [50, 50]), np.arange(100) < 60
    assert precision_threshold(outcomes_of(score, correct, np.arange(100)), 0.8)[0] == 0.9


@pytest.mark.parametrize(("size", "target"), [(30, 0.2), (150, 0.1)])
def test_the_mean_miss_rate_per_image_is_just_within_the_target(population, size, target):
    frame = np.unique(population.object_frame, return_inverse=True)[1]
    limits = [per_image_threshold(each, target)[0] for each in calibration_sets(population, size, 400)]
    rates = [(np.bincount(frame, population.found_at < limit) / np.bincount(frame)).mean() for limit in limits]
    assert target - 2 / (size + 1) < np.mean(rates) <= target


def test_the_best_miss_rate_per_image_counts_frames_equally_and_one_frame_more():
    # Nine frames. One misses one of its two objects, so the bound is (0.5 + 1) / 10.
    outcomes = outcomes_of(np.array([-np.inf, 0.2, *[0.9] * 8]), np.full(10, True), np.array([0, *range(9)]))
    assert per_image_threshold(outcomes, 0.14) == (None, pytest.approx(0.15))
    assert per_image_threshold(outcomes, 0.15)[0] == 0.2
    assert per_image_threshold(outcomes, 0.2)[0] == 0.9
    assert may_miss_more(outcomes, 0.15) and not may_miss_more(outcomes, 0.3)


@pytest.mark.parametrize(("rare", "chosen_on"), [(90, [2, 3]), (20, [0, 1, 2, 3])])
def test_each_class_gets_its_best_f1_and_rare_ones_share_theirs(rare, chosen_on):
    rng, label = np.random.default_rng(0), np.repeat(np.arange(4), [300, 300, rare, rare])
    score = rng.integers(1, 20, len(label)) / 20
    correct = rng.random(len(label)) < score ** np.array([0.4, 3, 1.5, 1.5])[label]
    groups = fit_thresholds(outcomes_of(score, correct, np.arange(len(label)), label), "best_f1", None).groups
    assert [group.classes for group in groups] == [["a"], ["b"], ["c", "d"]]
    for group, rows in zip(groups, (label == 0, label == 1, np.isin(label, chosen_on)), strict=True):
        assert group.score == max(np.unique(score), key=lambda limit: f1_score(correct[rows], score[rows] >= limit))
