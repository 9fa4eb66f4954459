import numpy as np
import pytest
from scipy.special import ndtri

from uqdet.monitoring.audit.draw import Draw, Forecast, frame_shares
from uqdet.monitoring.audit.estimate import difference, precision_of, recall_of
from uqdet.monitoring.audit.looks import risk_of_look

FRAMES, DRAWS = 1500, 300
FIRST = risk_of_look([50])


class Site:
    """Frames of very unequal size. Each detection is right with its `chance`, and the calibration says `told` of it."""

    def __init__(self, low=0.0, told=lambda chance: chance, seed=0):
        rng = np.random.default_rng(seed)
        self.frame = np.arange(FRAMES).repeat(rng.geometric(0.15, FRAMES) - 1)
        self.chance = low + (1 - low) * rng.beta(0.3, 0.3, len(self.frame))  # as a detector's, most are near an end
        self.is_right, self.told = rng.random(len(self.frame)) < self.chance, told(self.chance)
        self.objects = np.bincount(self.frame, self.is_right, FRAMES) + rng.poisson(0.3, FRAMES)

    def accepting(self, threshold):
        """The forecast, and each frame's right and accepted detections."""
        accepted = self.chance >= threshold
        forecast = Forecast.of(self.frame, 0 * self.frame, self.told, accepted, np.array([0.7]), FRAMES)
        return forecast, np.bincount(self.frame, accepted & self.is_right, FRAMES), forecast.accepted


def draws(*forecasts, count=DRAWS):
    rng, empty = np.random.default_rng(1), Draw(frame_shares(forecasts))
    return [empty.extended(50, rng) for _ in range(count)]


def covered(intervals, truth):
    low, high = np.transpose(intervals)
    return (low <= truth) & (truth <= high)


def test_frames_are_drawn_as_often_as_stated_also_after_an_extension_and_evenly_for_a_calibration():
    rng, shares, trials = np.random.default_rng(0), np.tile([1.0, 2, 5, 1, 3], 8), 2500
    shares[7] = 100
    counts = np.zeros((3, len(shares)))
    for _ in range(trials):
        second = (first := Draw(shares).extended(6, rng)).extended(8, rng)
        assert len(set(second.frames)) == 14
        for row, frames in enumerate([first.frames, second.frames, second.even(10, rng)]):
            counts[row, frames] += 1
    others = shares / (shares.sum() - 100)
    expected = [np.minimum(5 * others, 1), np.minimum(13 * others, 1), np.full(40, 1 / 4)]
    assert counts / trials == pytest.approx(np.array(expected), abs=0.035)
    assert second.probability == pytest.approx(expected[1])


def test_a_draw_takes_from_every_stretch_but_follows_no_rhythm():
    frames = Draw(np.ones(1000)).extended(50, np.random.default_rng(0)).frames
    assert (frames // 20).tolist() == list(range(50))
    assert 15 < (frames % 2).sum() < 35


@pytest.mark.parametrize(
    "site",
    [
        Site(),
        Site(told=lambda chance: 1 - chance),
        Site(told=np.ones_like),
        Site(low=0.99),
        Site(0.99, lambda p: p / 2),
    ],
    ids=["sound", "reversed", "certain", "precise", "precise and wrong"],
)
def test_the_intervals_cover_whatever_the_calibration_says(site):
    forecast, right, accepted = site.accepting(0.5)
    samples = draws(forecast, count=1000)
    for estimate, trials in (precision_of, accepted), (recall_of, site.objects):
        ratios = [estimate(each, forecast, right[each.frames], trials[each.frames]) for each in samples]
        truth = right.sum() / trials.sum()
        assert covered([each.interval(FIRST) for each in ratios], truth).mean() >= 0.93
        assert np.mean([each.value for each in ratios]) == pytest.approx(truth, abs=0.01)


def test_a_sound_calibration_saves_a_third_of_the_frames():
    forecast, right, accepted = Site().accepting(0.5)
    ratios = [precision_of(each, forecast, right[each.frames], accepted[each.frames]) for each in draws(forecast)]
    width = np.mean([np.diff(each.interval(FIRST)) for each in ratios])
    plain_std = (right - right.sum() / accepted.sum() * accepted).std() / accepted.mean()
    assert width < 2 * 1.96 * plain_std / np.sqrt(75)


@pytest.mark.parametrize("looks", [[50, 51], [50, 100], [20, 40, 60, 80, 100, 500]])
def test_all_looks_together_miss_one_time_in_twenty_at_most(looks):
    steps = np.random.default_rng(0).normal(size=(400_000, len(looks))) * np.sqrt(np.diff(looks, prepend=0))
    limits = [-ndtri(risk_of_look(looks[: number + 1]) / 2) for number in range(len(looks))]
    missed = (np.abs(steps.cumsum(axis=1)) / np.sqrt(looks) > limits).any(axis=1)
    assert 0.047 < missed.mean() < 0.051


def test_extending_until_an_interval_misses_seldom_succeeds():
    forecast, right, accepted = Site().accepting(0.5)
    rng, truth, missed = np.random.default_rng(2), right.sum() / accepted.sum(), []
    risks = [risk_of_look([50, 100, 150, 200][:count]) for count in (1, 2, 3, 4)]
    for draw in draws(forecast):
        ratios = []
        for _ in risks:
            ratios.append(precision_of(draw, forecast, right[draw.frames], accepted[draw.frames]))
            draw = draw.extended(50, rng)
        split, unsplit = (
            [each.interval(risk) for each, risk in zip(ratios, own, strict=True)] for own in (risks, [0.05] * 4)
        )
        missed.append([not covered(intervals, truth).all() for intervals in (split, unsplit)])
    split, unsplit = np.mean(missed, axis=0)
    assert split <= 0.07 < unsplit


@pytest.mark.parametrize("other", [0.505, 0.55, 0.8])
def test_a_paired_difference_covers_and_is_narrower_than_an_unpaired_one(other):
    site = Site()
    both = site.accepting(0.5), site.accepting(other)
    intervals, unpaired = [], []
    for draw in draws(both[0][0], both[1][0]):
        ratios = [recall_of(draw, own, right[draw.frames], site.objects[draw.frames]) for own, right, _ in both]
        intervals.append(difference(*ratios, FIRST)[1:])
        unpaired.append(np.hypot(*(np.diff(each.interval(FIRST)) for each in ratios)))
    assert covered(intervals, (both[0][1].sum() - both[1][1].sum()) / site.objects.sum()).mean() >= 0.93
    assert np.diff(intervals).mean() < (0.6 if other < 0.6 else 0.95) * np.mean(unpaired)
