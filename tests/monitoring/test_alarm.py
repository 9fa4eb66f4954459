import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

from tests.analysis.cases import box, split_of
from tests.analysis.simulate import simulate
from uqdet.core.errors import UqdetError
from uqdet.monitoring import alarm as alarm_module
from uqdet.monitoring.alarm import rank_test, smallest_reference, watch
from uqdet.monitoring.reference import AlarmSettings, fit_alarm, fit_variance_bins


@pytest.fixture(autouse=True)
def few_permutations(monkeypatch):
    monkeypatch.setattr(alarm_module, "_PERMUTATIONS", 39)


@pytest.mark.parametrize(("reference", "window"), [(39, 1), (60, 5), (12, 30)])
def test_a_window_fires_exactly_when_scipys_exact_test_rejects(reference, window):
    rng = np.random.default_rng(0)
    known, windows = rng.normal(size=reference), rng.normal(size=(200, window)) + rng.normal(size=(200, 1))
    expected = mannwhitneyu(windows, known[None], axis=1, method="exact").pvalue <= 0.05 + 1e-12
    assert watch(known, windows.ravel(), window, 0.05).fired.tolist() == expected.tolist()
    assert 0 < expected.sum() < 200


def test_the_approximation_for_large_windows_is_close_to_the_exact_test(monkeypatch):
    exact = rank_test.__wrapped__(300, 40, 0.01)
    monkeypatch.setattr(alarm_module, "_EXACT_UP_TO", 0)
    assert 0 <= exact.critical - rank_test.__wrapped__(300, 40, 0.01).critical < 0.005 * exact.critical


def test_false_alarms_keep_their_rate_with_ties_and_empty_frames():
    rng, fired, excess = np.random.default_rng(0), [], []
    for seed in range(300):
        values = np.where(rng.random(530) < 0.3, np.nan, rng.integers(0, 3, 530))
        result = watch(values[:30], values[30:], 10, 0.05, seed)
        fired.append(result.fired.mean())
        excess.append(result.p_value <= 0.05)
    assert np.mean(fired) == pytest.approx(0.05, abs=0.012)
    assert np.mean(excess) < 0.08


def test_frames_that_lose_their_detections_fire():
    result = watch(np.random.default_rng(0).uniform(size=50), np.full(20, np.nan), 5, 0.05)
    assert result.fired.all() and not result.higher.any()


def test_a_rate_that_the_reference_is_too_small_for_is_refused():
    # One frame is the lowest or the highest of 40 with a chance of 0.05.
    assert smallest_reference(1, 0.05) == 39
    with pytest.raises(UqdetError, match=r"38 reference frames are too few .* takes 39"):
        watch(np.arange(38.0), np.zeros(5), 1, 0.05)


def test_the_statistics_of_a_frame():
    rows = [("a", "car", box(0), 0.9), ("a", "car", box(1), 0.5), ("b", "car", box(0), 0.01)]
    alarm = fit_alarm(split_of([], rows, ["a", "b", "c"], score_var=[0.1, 0.3, 0.9]).detections, AlarmSettings())
    assert alarm.reference == {"score": [0.7, None, None], "variance": [0.2, None, None], "detections": [2, 0, 0]}


def test_adjusted_variance_is_standard_within_bins_that_are_never_thin():
    _, detections = simulate(dropout="subnets")
    score, variance = detections.rows["score"].to_numpy(), detections.rows["score_var"].to_numpy()
    bins = fit_variance_bins(detections, AlarmSettings(min_score=0.05, bins=60, min_bin_count=30))
    groups = pd.Series(bins.adjust(score, variance)).groupby(np.digitize(score, bins.edges))
    assert 10 < len(groups) < 60 and groups.size().min() >= 30
    assert groups.mean().abs().max() < 1e-9 and (groups.std() - 1).abs().max() < 1e-9
