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
