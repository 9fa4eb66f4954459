"""The shift alarm: do windows of frames differ from the reference frames? It needs no labels.

It assumes independent frames. Consecutive frames of a video are not, and fire more often.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.stats.estimate import Estimate

_PERMUTATIONS, _WINDOWS = 1999, 2000
_EXACT_UP_TO = 3_000_000
"""Additions that counting every permutation may take. Beyond it the normal approximation is close, and cautious."""


@dataclass(frozen=True)
class RankTest:
    """Wilcoxon's two-sided rank-sum test of a window among the reference frames.

    U counts the pairs of a window frame and a reference frame in which the reference frame is the lower.
    """

    pairs: int
    critical: int
    """The test fires if U is within this of 0 or of `pairs`."""
    rate: float
    """The chance of that for exchangeable frames: the largest possible one within the rate asked for."""

    def fires(self, below: np.ndarray) -> np.ndarray:
        """`below` is `(..., window)`: how many reference frames lie below each frame."""
        u = below.sum(axis=-1)
        return np.minimum(u, self.pairs - u) <= self.critical


@dataclass(frozen=True)
class Watch:
    """The alarm's result on consecutive windows."""

    fired: np.ndarray
    higher: np.ndarray
    """`(windows,)` whether each fired, and whether it lies above the reference."""
    expected: float
    """Windows that fire by chance."""
    p_value: float
    """The chance that so many fire without a shift."""


def watch(reference: np.ndarray, stream: np.ndarray, window: int, rate: float, seed: int = 0) -> Watch:
    """Test each whole window of the stream.

    The windows share one reference, so their count is not binomial: its p-value comes from permuting all frames.
    """
    test = rank_test(len(reference), window, rate)
    if test is None:
        raise UqdetError(
            f"{too_few_frames(len(reference), window, rate)}. Add frames, or raise the window or the rate."
        )
    rng = np.random.default_rng(seed)
    ranks = pooled_ranks(reference, stream[: len(stream) // window * window], rng)

    def windows(order: np.ndarray) -> np.ndarray:
        return reference_below(order, len(reference)).reshape(-1, window)

    fired = test.fires(windows(ranks))
    as_many = sum(test.fires(windows(rng.permutation(ranks))).sum() >= fired.sum() for _ in range(_PERMUTATIONS))
    higher = windows(ranks).sum(axis=1) > test.pairs / 2
    return Watch(fired, higher, test.rate * len(fired), float((1 + as_many) / (1 + _PERMUTATIONS)))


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


def too_few_frames(reference: int, window: int, rate: float) -> str:
    return (
        f"{reference} reference frames are too few for a false-alarm rate of {rate:g} on windows of {window}, "
        f"which takes {smallest_reference(window, rate)}"
    )


@lru_cache
def rank_test(reference: int, window: int, rate: float) -> RankTest | None:
    """None if even the most extreme window is more likely than `rate`."""
    pairs, orders = reference * window, math.comb(reference + window, window)
    if 2 / orders > rate:
        return None
    if pairs * min(reference, window) > _EXACT_UP_TO:
        u = NormalDist(pairs / 2, math.sqrt(pairs * (reference + window + 1) / 12))
        critical = max(math.floor(u.inv_cdf(rate / 2) - 0.5), 0)
        return RankTest(pairs, critical, min(2 * u.cdf(critical + 0.5), rate))
    chance = (2 * _orders_with_u(reference, window).cumsum() / orders).astype(float)
    critical = int(np.searchsorted(chance, rate, "right")) - 1
    return RankTest(pairs, critical, float(chance[critical]))


def smallest_reference(window: int, rate: float) -> int:
    """The fewest reference frames with which a window can fire at this rate."""
    low, high = 1, math.ceil(2 / rate)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if 2 / math.comb(middle + window, window) > rate else (low, middle)
    return low


def pooled_ranks(reference: np.ndarray, stream: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The ranks of the reference values, then of the stream's, among both.

    NaN, a frame without detections, ranks lowest. Ties are broken at random, which keeps the test exact.
    """
    values = np.concatenate([reference, stream])
    return np.argsort(np.lexsort((rng.random(len(values)), np.where(np.isnan(values), -np.inf, values))))


def reference_below(ranks: np.ndarray, reference: int) -> np.ndarray:
    """For each stream frame, how many of the first `reference` ranks are lower."""
    return np.bincount(ranks[:reference], minlength=len(ranks)).cumsum()[ranks[reference:]]


def _orders_with_u(reference: int, window: int) -> np.ndarray:
    """How many orders give each U: the Gaussian binomial's coefficients, in whole numbers since floats cancel."""
    small, large = sorted((reference, window))
    counts = np.zeros(small * large // 2 + 1, dtype=object)
    counts[0] = 1
    for step in range(1, small + 1):
        counts[large + step :] = counts[large + step :] - counts[: -(large + step)]
        for start in range(step):
            counts[start::step] = counts[start::step].cumsum()
    return counts
