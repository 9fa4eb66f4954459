import numpy as np
import pytest
from scipy.stats import binom

from uqdet.metrics.calibration_error import Forecasts, error_when_perfect


@pytest.mark.parametrize(("count", "score", "tolerance"), [(20, 0.5, 0.02), (510, 0.01, 0.02), (8, 0.5, 0.3)])
def test_the_error_of_perfect_scores_is_the_binomials(count, score, tolerance):
    """The first two are just full enough for the closed form, and the last is simulated."""
    right = np.arange(count + 1)
    expected = binom.pmf(right, count, score) @ np.abs(right / count - score)
    forecasts = Forecasts(np.arange(count), np.full(count, score), np.arange(count) % 2 == 0)
    assert error_when_perfect(forecasts, 10, 0).value == pytest.approx(expected, rel=tolerance)


def test_on_video_the_error_of_perfect_scores_is_what_such_videos_show():
    """Each of 12 videos has 4 tracks of 50 frames, and a track is right or wrong throughout."""
    rng, frame, errors, expected = np.random.default_rng(0), np.arange(2400), [], []
    for _ in range(300):
        right = (rng.random(48) < 0.7).repeat(50)
        errors.append(abs(right.mean() - 0.7))
        expected.append(error_when_perfect(Forecasts(frame, np.full(2400, 0.7), right), 10, 0, frame // 200).value)
    assert np.mean(expected) == pytest.approx(np.mean(errors), rel=0.12)
    too_low = Forecasts(frame, np.full(2400, 0.2), right)
    assert error_when_perfect(too_low, 10, 0, frame // 200).value == pytest.approx(expected[-1])
