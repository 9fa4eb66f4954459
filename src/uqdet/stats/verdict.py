"""The rule that turns an interval into a verdict."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

import scipy

Verdict = Literal["holds", "does not hold", "inconclusive"]


@dataclass(frozen=True)
class Side:
    """The open range that a claim puts its statistic in."""

    above: float = -math.inf
    below: float = math.inf

    def verdict(self, low: float, high: float) -> Verdict:
        """Judge the claim by an interval. Without one, or with one that touches a margin, it is inconclusive."""
        if self.above < low and high < self.below:
            return "holds"
        if high < self.above or self.below < low:
            return "does not hold"
        return "inconclusive"

    def __contains__(self, value: float) -> bool:
        return self.above < value < self.below

    def __str__(self) -> str:
        if math.isinf(self.above):
            return f"< {self.below:g}"
        return f"> {self.above:g}" if math.isinf(self.below) else f"within {self.above:g} to {self.below:g}"


def adjust(
    value: float, low: float, high: float, level: float, rows: int, ratio: bool = False, sequences: int | None = None
) -> tuple[float, float]:
    """Bonferroni's widening of one of `rows` intervals, so that all of them hold together at `level`.

    Each arm grows as a normal quantile does, since the far tail of a thousand resamples is too thin to read.
    Over `sequences` it grows as Student's does, which is far faster. The arms of a `ratio` grow on the log scale.
    """
    quantile = scipy.special.ndtri if sequences is None else partial(scipy.special.stdtrit, sequences - 1)
    stretch = float(quantile((1 - level) / (2 * rows)) / quantile((1 - level) / 2))
    if ratio and value > 0:
        return value * (low / value) ** stretch, max(value * (high / value) ** stretch, high)
    return value - stretch * (value - low), value + stretch * (high - value)


ABOUT_LEVEL = Side(above=0.8, below=1.25)
"""The range within which a ratio counts as about 1."""
