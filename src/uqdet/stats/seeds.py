"""Intervals over seeds and frames together.

The mean over replicates varies with the frames, which the bootstrap measures, and with the seeds, which are too few to
resample: that part is a t interval. The two arms add in quadrature, which errs on the wide side (Banerjee, 1961).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uqdet.stats.estimate import Estimate, Measured, mean_of


@dataclass(frozen=True)
class Pooled:
    """The mean over replicates. `std` is that of one replicate's value, and `error` that of the mean."""

    mean: Estimate
    std: float
    error: float
    seeds: int

    def measured(self, level: float) -> Measured:
        return replace(self.mean.measured(level), seed_error=self.error, seeds=self.seeds)


def pool(replicates: Sequence[Estimate]) -> Pooled:
    """Average replicates' estimates from the same frames. Those that agree in every resample count as one seed."""
    mean = mean_of(replicates)
    if not mean.known:
        return Pooled(mean, math.nan, math.nan, len(replicates))
    distinct = {(each.value, b"" if each.draws is None else each.draws.tobytes()): each.value for each in replicates}
    error = _std(list(distinct.values())) / math.sqrt(len(distinct))
    notes = dict.fromkeys(note for each in replicates for note in each.note.split("; ") if note)
    mean = replace(mean, symmetric=replicates[0].symmetric, note="; ".join(notes))
    return Pooled(mean, _std([each.value for each in replicates]), error, len(distinct))


def pool_difference(own: Sequence[Estimate], theirs: Sequence[Estimate]) -> Pooled:
    """The mean difference between two groups of replicates.

    Equally many are paired in order, which cancels a base that a pair shares.

    Otherwise the two sides' errors add, and the side with fewer seeds sets the degrees of freedom.
    """
    if len(own) == len(theirs):
        return pool([first - second for first, second in zip(own, theirs, strict=True)])
    first, second = pool(own), pool(theirs)
    spreads = math.hypot(first.std, second.std), math.hypot(first.error, second.error)
    return Pooled(first.mean - second.mean, *spreads, min(first.seeds, second.seeds))


def pool_ratio(own: Sequence[Estimate], theirs: Sequence[Estimate]) -> Pooled:
    """The ratio of the two means, with its error by the delta method. Noise would push a mean of ratios above 1."""
    below = mean_of(theirs)
    ratio = mean_of(own) / below
    if not ratio.known:
        return Pooled(ratio, math.nan, math.nan, min(len(own), len(theirs)))
    residual = pool_difference(own, [replace(each, value=ratio.value * each.value) for each in theirs])
    return Pooled(ratio, residual.std / below.value, residual.error / below.value, residual.seeds)


def _std(values: Sequence[float]) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
