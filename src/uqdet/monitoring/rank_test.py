"""The permutation test behind the alarm: Wilcoxon's rank sum of a window among the reference frames, two-sided."""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

_EXACT_UP_TO = 3_000_000
"""Additions that counting every permutation may take. Beyond it the normal approximation is close, and cautious."""


@dataclass(frozen=True)
class RankTest:
    """U counts the pairs of a window frame and a reference frame in which the reference frame is the lower."""

    pairs: int
    critical: int
    """The test fires if U is within this of 0 or of `pairs`."""
    rate: float
    """The chance of that for exchangeable frames: the largest possible one within the rate asked for."""

    def fires(self, below: np.ndarray) -> np.ndarray:
        """`below` is `(..., window)`: how many reference frames lie below each frame."""
        u = below.sum(axis=-1)
        return np.minimum(u, self.pairs - u) <= self.critical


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
