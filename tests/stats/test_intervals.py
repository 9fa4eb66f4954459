import numpy as np
import pytest
from scipy import stats

from tests.analysis.coverage import CASES, coverage, draw
from uqdet.stats.estimate import Estimate, wilson
from uqdet.stats.ranks import ClusteredValues, ks_permutation_test
from uqdet.stats.resampling import Resamples, maximum

# How much wider than needed an interval may be. 100 trials know the spread to 7%, and Student's t and the bound on
# a bias add up to 30%. Some intervals are cautious by design, and get more.
USUAL_WIDTH = 1.5
CAUTIOUS_WIDTH = {
    # They allow for the luck of the fit, which matters little where the second feature adds little.
    "cross-validated AUROC gain of 0": 2.5,
    "cross-validated AUROC gain of 0.02": 2.5,
    # The biases of the two sides largely cancel, but each is only bounded, so the interval makes room for both.
    "KS, paired difference of 0.1": 2.5,
    # The same, and here each bias is several times the spread of the difference.
    "D-ECE, paired difference of 0.05": 4.0,
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_intervals_cover_the_truth(case):
    # Over 100 trials, a true 95% falls below 88% about once in 700.
    # A rare class needs more frames: nothing tells the spread of an AP from two or three objects.
    share, width = coverage(case, frames=200 if "class of 2%" in case else 50, trials=100, resamples=100)
    assert share >= 0.88
    assert width <= CAUTIOUS_WIDTH.get(case, USUAL_WIDTH)


def test_the_interval_of_a_mean_is_as_wide_as_the_t_interval_of_its_frames():
    values = np.random.default_rng(0).normal(size=15)
    # Ten copies of each value are no more evidence than one.
    estimate = Resamples(15, 20_000, seed=0).mean(np.repeat(np.arange(15), 10), np.repeat(values, 10), "")
    expected = stats.t.interval(0.95, 14, values.mean(), stats.sem(values))
    assert np.diff(estimate.interval(0.95)[:2]) == pytest.approx(np.diff(expected), rel=0.03)


def test_a_steady_maximum_does_not_hide_a_noisy_rival():
    noise = np.random.default_rng(0).normal(size=(2, 2000)) * [[0.001], [0.02]]
    terms = np.array([[0.04], [0.03]]) + np.column_stack([[0, 0], noise])
    assert 0.03 + 1.96 * 0.02 < maximum(terms, 0.04, 1000).interval(0.95)[1] < 0.03 + 2.6 * 0.02


def test_wilson_equals_scipy():
    assert wilson(3 / 40, 40, 0.95) == pytest.approx(tuple(stats.binomtest(3, 40).proportion_ci(0.95, "wilson")))
    assert all(wilson(0, trials, 0.95)[0] == 0 and wilson(1, trials, 0.95)[1] == 1 for trials in range(1, 101))


@pytest.mark.parametrize(("values", "reason"), [(np.arange(3.0), "fewer than 10 frames"), (np.ones(50), "do not vary")])
def test_too_little_evidence_gives_no_interval(values, reason):
    low, high, note = Resamples(len(values), 100, 0).mean(np.arange(len(values)), values, "").interval(0.95)
    assert np.isnan([low, high]).all() and reason in note


def test_a_missing_estimate_passes_its_reason_on():
    assert (Estimate(1.0) - Estimate.missing("why")).note == (Estimate.missing("why") / Estimate(1.0)).note == "why"


def test_permuting_frames_keeps_the_level_that_a_test_on_detections_loses():
    rng, by_frame, by_detection = np.random.default_rng(0), [], []
    for seed in range(150):
        first, second = (
            ClusteredValues(data.noise, data.frame, data.resamples) for data in (draw(rng, 20, 1), draw(rng, 20, 1))
        )
        by_frame.append(ks_permutation_test(first, second, 39, seed)[0] <= 0.05)
        by_detection.append(stats.ks_2samp(first.values, second.values, method="asymp").pvalue <= 0.05)
    assert 0.01 < np.mean(by_frame) < 0.1 and np.mean(by_detection) > 0.25
