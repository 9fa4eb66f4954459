import numpy as np
import pytest

from uqdet.stats.resampling import Resamples


def test_narrow_resamples_of_many_frames_keep_five_digits_and_the_exact_value():
    rng = np.random.default_rng(0)
    resamples, frame, key = Resamples(2000, 20, seed=0), rng.integers(2000, size=9000), rng.integers(50, size=9000)
    right = rng.random(9000) < 0.4

    def mean_precision(totals):
        return (totals[1].cumsum(axis=0) / totals[0].cumsum(axis=0)).mean(axis=0)

    found = resamples.ranked(mean_precision, frame, key, [np.ones(9000, bool), right], narrow=True)
    weights = resamples.weights[frame]
    expected = np.mean(
        [np.average(right[key <= k, None] + 0 * weights[key <= k], 0, weights[key <= k]) for k in range(50)], 0
    )
    assert found[0] == pytest.approx(expected[0], abs=1e-12)
    assert found == pytest.approx(expected, rel=1e-5)
