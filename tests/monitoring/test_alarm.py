import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.analysis.cases import box, split_of
from tests.analysis.simulate import simulate
from uqdet.core.errors import UqdetError
from uqdet.monitoring.alarm import alarm_rate, watch
from uqdet.monitoring.reference import Alarm, AlarmSettings, fit_alarm, fit_variance_bins
from uqdet.monitoring.shifts import first_shift
from uqdet.monitoring.spread import Spread
from uqdet.stats.sequences import Sequences


def clip(rng, frames, correlation=0.62):
    """Standard normal values, each correlated with the one before."""
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=frames + 200))[-frames:]


def lowered(values, start, stop, by=5):
    return values - by * (np.arange(len(values)) >= start) * (np.arange(len(values)) < stop)


def with_empty_frames(rng, values, share):
    return np.where(rng.random(len(values)) < share, np.nan, values)


def alarms(draw, runs=60):
    rng = np.random.default_rng(0)
    return sum(first_shift(*draw(rng), 10) is not None for _ in range(runs))


UNSHIFTED = {
    "video": lambda rng: ([clip(rng, 400)], [clip(rng, 1000)]),
    "a short reference of alike frames": lambda rng: ([clip(rng, 100, 0.9)], [clip(rng, 1000, 0.9)]),
    "a long tail": lambda rng: ([np.exp(2 * clip(rng, 100, 0))], [np.exp(2 * clip(rng, 1000, 0))]),
    "rare empty frames": lambda rng: [[with_empty_frames(rng, clip(rng, n, 0), 0.01)] for n in (100, 1000)],
    "another clip": lambda rng: [[clip(rng, 200) + rng.normal() for _ in range(n)] for n in (8, 1)],
    "one scene of many photos": lambda rng: ([clip(rng, 400, 0)], [0.7 * (clip(rng, 1000, 0.9) + rng.normal())]),
}
SHIFTED = {
    "ten frames alone": lambda rng: ([clip(rng, 400)], [clip(rng, 10) - 5]),
    "twelve frames across two windows": lambda rng: ([clip(rng, 400)], [lowered(clip(rng, 1000), 504, 516)]),
    "every third frame": lambda rng: ([clip(rng, 400)], [clip(rng, 900) - np.tile([5, 0, 0], 300)]),
    "a third of alike frames": lambda rng: ([clip(rng, 400, 0.9)], [lowered(clip(rng, 900, 0.9), 300, 600)]),
    "twelve empty frames": lambda rng: ([clip(rng, 400, 0.9)], [np.insert(clip(rng, 500, 0.9), 95, [np.nan] * 12)]),
    "a jump among clips that differ": lambda rng: (
        [clip(rng, 300) + 3 * level for level in (-1, 0, 1)],
        [lowered(clip(rng, 300), 104, 116, by=9)],
    ),
}


@pytest.mark.parametrize("case", UNSHIFTED)
def test_no_alarm_without_a_shift(case):
    assert alarms(UNSHIFTED[case]) <= 3


@pytest.mark.parametrize("case", SHIFTED)
def test_a_collapse_raises_the_alarm(case):
    assert alarms(SHIFTED[case], runs=30) >= 29


@pytest.mark.parametrize("event", [np.nan, -9])
def test_what_the_reference_itself_holds_is_no_shift_but_more_of_it_is(event):
    rng = np.random.default_rng(0)
    reference = [clip(rng, 400) for _ in range(20)]
    reference[7][100:200] = event
    assert first_shift(reference, reference, 10) is None and first_shift(reference, reference[7:8], 10) is None
    assert first_shift(reference, [np.append(clip(rng, 100), np.full(300, event))], 10).frame == 100


def test_a_small_shift_of_all_frames_mostly_raises_it():
    assert alarms(lambda rng: ([clip(rng, 400)], [clip(rng, 1000) - 0.5])) >= 51


def test_the_start_of_the_first_shift_is_named():
    rng = np.random.default_rng(0)
    stream = [clip(rng, 100), lowered(lowered(clip(rng, 500), 123, 160), 300, 500, by=-8)]
    shift = first_shift([clip(rng, 400)], stream, 10)
    assert (shift.sequence, shift.higher, shift.in_empty_frames) == (1, False, False) and abs(shift.frame - 123) <= 1


def test_the_spread_of_a_mean_is_that_of_the_formula():
    rng, lags = np.random.default_rng(0), np.arange(1, 10)
    spreads = [Spread([clip(rng, 5000)]) for _ in range(40)]
    of_ten, of_all = np.mean([(each.within(10), each.within(5000)) for each in spreads], axis=0)
    assert of_ten == pytest.approx((1 + 2 * (1 - lags / 10) @ 0.62**lags) / 10, rel=0.05)
    assert of_all == pytest.approx(1.62 / 0.38 / 5000, rel=0.1)


@pytest.mark.parametrize("correlation", [0, 0.62])
@pytest.mark.parametrize("window", [1, 10])
def test_windows_keep_their_false_alarm_rate_with_ties_and_empty_frames(correlation, window):
    rng = np.random.default_rng(0)

    def frames(count):
        return [with_empty_frames(rng, np.round(3 * clip(rng, count, correlation)), 0.02)]

    rates = [alarm_rate(frames(400), frames(1000), window, 0.05, None).value for _ in range(100)]
    assert np.mean(rates) == pytest.approx(0.05, abs=0.015)


def test_the_scored_rate_is_the_share_of_windows_that_monitor_fires():
    rng = np.random.default_rng(0)
    reference, stream = [clip(rng, 400)], [clip(rng, 300) - 1, clip(rng, 200)]
    fired = [each.fired for each in watch(reference, stream, 10, 0.05).windows]
    assert 0.1 < np.mean(fired) == alarm_rate(reference, stream, 10, 0.05, None).value


def test_no_window_spans_two_sequences():
    rng = np.random.default_rng(0)
    windows = watch([clip(rng, 100)], [clip(rng, 15), clip(rng, 10)], 10, 0.05).windows
    assert [each[:3] for each in windows] == [(0, 0, 10), (0, 10, 15), (1, 0, 10)]


def test_frames_that_lose_their_detections_fire():
    result = watch([np.random.default_rng(0).uniform(size=50)], [np.full(20, np.nan)], 5, 0.05)
    assert all(each.fired and not each.higher for each in result.windows)
    assert result.shift == (0, 0, True, True)


def test_a_rate_that_the_reference_is_too_small_for_is_refused():
    # One frame is the lowest or the highest of 40 with a chance of 0.05.
    with pytest.raises(UqdetError, match=r"38 reference frames are too few .* takes 39"):
        watch([np.arange(38.0)], [np.zeros(5)], 1, 0.05)


@pytest.mark.parametrize(
    "damage",
    [
        {"reference": {}},
        {"reference": {"score": [0.5], "detections": []}},
        {"sequence_starts": [2]},
        {"under_cuts": [{"min_score": 0.5, "reference": {"score": [0.6]}}]},
    ],
)
def test_a_damaged_reference_is_refused(damage):
    with pytest.raises(ValueError, match="one value of each statistic"):
        Alarm.model_validate({"min_score": 0.05, "bins": None, "reference": {"score": [0.5, 0.6]}} | damage)


def test_the_statistics_of_a_frame():
    rows = [("a", "car", box(0), 0.9), ("a", "car", box(1), 0.5), ("b", "car", box(0), 0.01)]
    alarm = fit_alarm(
        split_of([], rows, ["a", "b", "c"], score_var=[0.1, 0.3, 0.9]).detections, AlarmSettings(), Sequences()
    )
    assert alarm.reference == {"score": [0.7, None, None], "variance": [0.2, None, None], "detections": [2, 0, 0]}


def test_adjusted_variance_is_standard_within_bins_that_are_never_thin():
    _, detections = simulate(dropout="subnets")
    score, variance = detections.rows["score"].to_numpy(), detections.rows["score_var"].to_numpy()
    bins = fit_variance_bins(detections, AlarmSettings(min_score=0.05, bins=60, min_bin_count=30))
    groups = pd.Series(bins.adjust(score, variance)).groupby(np.digitize(score, bins.edges))
    assert 10 < len(groups) < 60 and groups.size().min() >= 30
    assert groups.mean().abs().max() < 1e-9 and (groups.std() - 1).abs().max() < 1e-9
