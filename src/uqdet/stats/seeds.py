"""Intervals over seeds and frames together.

The mean over replicates varies with the frames, which the bootstrap measures, and with the seeds, which are too few to
resample: that part is a t interval. The two arms add in quadrature, which errs on the wide side (Banerjee, 1961).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from uqdet.stats.estimate import Estimate, mean_of
from uqdet.stats.verdict import Side, adjust

MIN_SEEDS = 3
"""With fewer, the spread of training is unknown, and a result is about the checkpoints at hand."""


@dataclass(frozen=True)
class Measured:
    """A value with its interval over frames alone, and its standard error over seeds."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    note: str = ""
    seed_error: float = 0.0
    seeds: int = 1

    @property
    def known(self) -> bool:
        return not math.isnan(self.value)

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    def __neg__(self) -> "Measured":
        return replace(self, value=-self.value, low=-self.high, high=-self.low)

    def interval(self, level: float, rows: int = 1, ratio: bool = False) -> tuple[float, float]:
        """Over seeds and frames, as one of `rows` intervals that hold together at `level`."""
        down, up, seeds = self._arms(level, rows, ratio)
        return self.value - math.hypot(down, seeds), self.value + math.hypot(up, seeds)

    def growth_to_settle(self, side: Side, level: float, rows: int = 1, ratio: bool = False) -> float:
        """How many times the frames give a verdict, if the value stays. Infinite if frames alone cannot."""
        down, up, seeds = self._arms(level, rows, ratio)
        if self.value <= side.above:
            gaps = [(up, side.above - self.value)]
        elif self.value >= side.below:
            gaps = [(down, self.value - side.below)]
        else:
            gaps = [(down, self.value - side.above), (up, side.below - self.value)]
        return max(arm**2 / (gap**2 - seeds**2) if gap > seeds else math.inf for arm, gap in gaps)

    def _arms(self, level: float, rows: int, ratio: bool) -> tuple[float, float, float]:
        """Down and up over frames, and either way over seeds."""
        low, high = adjust(self.value, self.low, self.high, level, rows, ratio)
        # Student's tail grows far faster with the rows than the normal one that `adjust` follows.
        t = stdtrit(self.seeds - 1, 1 - (1 - level) / (2 * rows)) if self.seeds >= MIN_SEEDS else 0.0
        return self.value - low, high - self.value, float(t * self.seed_error)


@dataclass(frozen=True)
class Pooled:
    """The mean over replicates. `std` is that of one replicate's value, and `error` that of the mean."""

    mean: Estimate
    std: float
    error: float
    seeds: int


def pool(replicates: Sequence[Estimate]) -> Pooled:
    """Of estimates from the same frames. Replicates that agree in every resample are one model, and count once."""
    mean = mean_of(replicates)
    if not mean.known:
        return Pooled(mean, math.nan, math.nan, len(replicates))
    distinct = {(each.value, b"" if each.draws is None else each.draws.tobytes()): each.value for each in replicates}
    error = _std(list(distinct.values())) / math.sqrt(len(distinct))
    notes = dict.fromkeys(note for each in replicates for note in each.note.split("; ") if note)
    mean = replace(mean, symmetric=replicates[0].symmetric, note="; ".join(notes))
    return Pooled(mean, _std([each.value for each in replicates]), error, len(distinct))


def pool_difference(own: Sequence[Estimate], theirs: Sequence[Estimate]) -> Pooled:
    """Equally many replicates are paired in order, which cancels a base that a pair shares.

    Otherwise the two sides' errors add, and the side with fewer seeds sets the degrees of freedom.
    """
    if len(own) == len(theirs):
        return pool([first - second for first, second in zip(own, theirs, strict=True)])
    first, second = pool(own), pool(theirs)
    spreads = math.hypot(first.std, second.std), math.hypot(first.error, second.error)
    return Pooled(first.mean - second.mean, *spreads, min(first.seeds, second.seeds))


def _std(values: Sequence[float]) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
