"""How often the shift alarm fires on a split."""

import numpy as np

from uqdet.calibration.alarm import too_few_frames
from uqdet.calibration.rank_test import pooled_ranks, rank_test, reference_below
from uqdet.stats.estimate import Estimate

_WINDOWS = 2000


def alarm_rate(reference: np.ndarray, stream: np.ndarray, window: int, rate: float, seed: int) -> Estimate:
    """The share of windows of distinct frames that fire, given this reference.

    The frames are split into windows many times. The interval counts only the windows of one split as evidence.
    """
    test = rank_test(len(reference), window, rate)
    if test is None:
        return Estimate.missing(too_few_frames(len(reference), window, rate))
    windows = len(stream) // window
    if not windows:
        return Estimate.missing(f"there are fewer than {window} frames")
    rng = np.random.default_rng(seed)
    below = reference_below(pooled_ranks(reference, stream, rng), len(reference))
    orders = rng.permuted(np.tile(below, (-(-_WINDOWS // windows), 1)), axis=1)
    return Estimate(float(test.fires(orders[:, : windows * window].reshape(-1, window)).mean()), trials=windows)
