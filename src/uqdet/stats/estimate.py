"""A number with its interval (`Measured`), and the resampled values that the interval comes from (`Estimate`)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import scipy  # it loads `special` on first use, which numbers without intervals need not wait for

from uqdet.stats.verdict import Side, adjust

MIN_FRAMES = 10
"""Below this many contributing frames, resampling says too little for an interval."""

MIN_SEEDS = 3
"""With fewer, the spread of training is unknown, and a result is about the checkpoints at hand."""

Bounds = tuple[float, float]
ANY: Bounds = (-math.inf, math.inf)
POSITIVE: Bounds = (0.0, math.inf)
UNIT: Bounds = (0.0, 1.0)


class NoInterval(StrEnum):
    """Why an estimate has no interval. The values are for notes."""

    FEW_FRAMES = f"no interval: fewer than {MIN_FRAMES} frames contribute"
    ONE_SEQUENCE = "no interval: it rests on a single sequence or block of frames"
    CONSTANT = "no interval: the resamples do not vary"
    NOT_RESAMPLED = "no interval: resamples is 0"


@dataclass(frozen=True)
class Measured:
    """A number with its interval over frames, as tables, verdicts and the report hold it.

    A null has its reason in `note`, or none if it does not apply. A mean over replicates also has an error over seeds.
    """

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    note: str = ""
    seed_error: float = 0.0
    seeds: int = 1
    no_interval: NoInterval | None = None
    sequences: int | None = None
    """The number of sequences that the interval is over, if it is not over frames."""

    @property
    def known(self) -> bool:
        return not math.isnan(self.value)

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def text(self) -> str:
        return number(self.value)

    @property
    def brackets(self) -> str:
        return f"[{number(self.low)}, {number(self.high)}]" if self.has_interval else ""

    def __str__(self) -> str:
        return f"{self.text} {self.brackets}".strip()

    def __neg__(self) -> "Measured":
        return replace(self, value=-self.value, low=-self.high, high=-self.low)

    def interval(self, level: float, rows: int = 1, ratio: bool = False) -> tuple[float, float]:
        """The interval over seeds and frames, widened so that `rows` such intervals hold together at `level`."""
        down, up, seeds = self._arms(level, rows, ratio)
        return self.value - math.hypot(down, seeds), self.value + math.hypot(up, seeds)

    def growth_to_settle(self, side: Side, level: float, rows: int = 1, ratio: bool = False) -> float:
        """The factor by which the frames must grow to give a verdict, if the value stays. Infinite if none would do."""
        down, up, seeds = self._arms(level, rows, ratio)
        if self.value <= side.above:
            gaps = [(up, side.above - self.value)]
        elif self.value >= side.below:
            gaps = [(down, self.value - side.below)]
        else:
            gaps = [(down, self.value - side.above), (up, side.below - self.value)]
        return max(arm**2 / (gap**2 - seeds**2) if gap > seeds else math.inf for arm, gap in gaps)

    def _arms(self, level: float, rows: int, ratio: bool) -> tuple[float, float, float]:
        """How far the interval over frames reaches down and up, and how far that over seeds reaches either way."""
        low, high = adjust(self.value, self.low, self.high, level, rows, ratio, self.sequences)
        t = scipy.special.stdtrit(self.seeds - 1, 1 - (1 - level) / (2 * rows)) if self.seeds >= MIN_SEEDS else 0.0
        return self.value - low, high - self.value, float(t * self.seed_error)


@dataclass(frozen=True)
class Estimate:
    """A value with its resampled draws. Estimates from the same frames share resamples, so arithmetic is paired."""

    value: float
    """NaN where there is none; `note` then says why."""
    draws: np.ndarray | None = None
    """`(resamples,)` values. None for a plain number such as a count."""
    frames: int = 0
    """How many frames contribute."""
    bounds: Bounds = ANY
    too_high: float = 0.0
    too_low: float = 0.0
    """How far bias may have moved the value up, and down."""
    bias: float = 0.0
    """A bias that is estimated, not only bounded, and so cancels in a difference. The interval allows for it."""
    symmetric: bool = False
    """Set for a difference, whose resamples' skew misleads: both arms of its interval take the longer's length."""
    trials: int = 0
    """Set for a share of this many independent trials, which has a closed-form interval."""
    note: str = ""
    sequences: int | None = None
    """How many sequences or blocks contribute. None for independent frames."""

    @classmethod
    def missing(cls, reason: str) -> "Estimate":
        return cls(math.nan, note=reason)

    @classmethod
    def of(cls, values: np.ndarray, frames: int, reason: str, bounds: Bounds = ANY) -> "Estimate":
        """Make an estimate from `(1 + resamples,)` values, the first on the data as it is.

        `reason` explains a value that is not defined.
        """
        return cls(float(values[0]), values[1:], frames, bounds) if np.isfinite(values[0]) else cls.missing(reason)

    @property
    def known(self) -> bool:
        return math.isfinite(self.value)

    def noting(self, note: str) -> "Estimate":
        return replace(self, note="; ".join(filter(None, [self.note, note])))

    def __sub__(self, other: "Estimate") -> "Estimate":
        if not (self.known and other.known):
            return other if self.known else self
        return Estimate(
            self.value - other.value,
            None if self.draws is None or other.draws is None else self.draws - other.draws,
            min(self.frames, other.frames),
            too_high=self.too_high + other.too_low,
            too_low=self.too_low + other.too_high,
            bias=self.bias - other.bias,
            symmetric=True,
            note=self.note if self.note == other.note else "",
            sequences=fewest(self.sequences, other.sequences),
        )

    def __truediv__(self, other: "Estimate") -> "Estimate":
        """The ratio of two positive, unbiased estimates."""
        if not (self.known and other.known):
            return other if self.known else self
        if other.value == 0:
            return Estimate.missing("the denominator is 0")
        draws = None if self.draws is None or other.draws is None else divide(self.draws, other.draws)
        frames, sequences = min(self.frames, other.frames), fewest(self.sequences, other.sequences)
        return Estimate(self.value / other.value, draws, frames, POSITIVE, sequences=sequences)

    def interval(self, level: float) -> tuple[float, float, NoInterval | None]:
        """Low, high, and the reason if they are NaN.

        The percentiles of the draws, moved so that their median is the value, stretched as Student's t stretches a
        normal interval on this few frames, and widened by the possible bias. Over sequences, it is Student's interval
        from the jackknife's standard error, which is the spread of the draws.
        """
        if self.known and self.trials and self.sequences is None:
            return (*wilson(self.value, self.trials, level), None)
        if not self.known or self.draws is None or not len(self.draws):
            return math.nan, math.nan, None
        draws = self.draws[np.isfinite(self.draws)]
        is_often_undefined = len(draws) < level * len(self.draws)
        if self.frames >= MIN_FRAMES and self.sequences is not None and (self.sequences < 2 or is_often_undefined):
            return math.nan, math.nan, NoInterval.ONE_SEQUENCE
        if self.frames < MIN_FRAMES or is_often_undefined:
            return math.nan, math.nan, NoInterval.FEW_FRAMES
        tail = (1 - level) / 2
        low, middle, high = np.quantile(draws, [tail, 0.5, 1 - tail])
        if high - low < 1e-12:
            return math.nan, math.nan, NoInterval.CONSTANT
        stretch = scipy.special.stdtrit(self.frames - 1, tail) / scipy.special.ndtri(tail)
        stretch *= math.sqrt(self.frames / (self.frames - 1))
        down, up = stretch * (middle - low), stretch * (high - middle)
        if self.sequences is not None:
            down = up = scipy.special.stdtrit(self.sequences - 1, 1 - tail) * draws.std()
        elif self.symmetric:
            down = up = max(down, up)
        return (
            max(self.value - down - self.too_high - max(self.bias, 0), self.bounds[0]),
            min(self.value + up + self.too_low - min(self.bias, 0), self.bounds[1]),
            None,
        )

    def measured(self, level: float) -> Measured:
        low, high, reason = self.interval(level)
        return Measured(
            self.value, low, high, self.noting(reason or "").note, no_interval=reason, sequences=self.sequences
        )


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of estimates from the same frames."""
    for estimate in estimates:
        if not estimate.known:
            return estimate
    draws = [estimate.draws for estimate in estimates if estimate.draws is not None]
    return Estimate(
        float(np.mean([estimate.value for estimate in estimates])),
        np.mean(draws, axis=0) if len(draws) == len(estimates) else None,
        min(estimate.frames for estimate in estimates),
        estimates[0].bounds,
        too_high=float(np.mean([estimate.too_high for estimate in estimates])),
        too_low=float(np.mean([estimate.too_low for estimate in estimates])),
        bias=float(np.mean([estimate.bias for estimate in estimates])),
        sequences=fewest(*(estimate.sequences for estimate in estimates)),
    )


def fewest(*sequences: int | None) -> int | None:
    """The least of some counts of sequences. None if all are of independent frames."""
    return min((count for count in sequences if count is not None), default=None)


def number(value: float) -> str:
    if math.isnan(value):
        return "n/a"
    if float(value).is_integer() or abs(value) >= 1000:
        return f"{value + 0.0:,.0f}"
    return f"{value:.2g}" if abs(value) < 0.01 else f"{value:.{3 if abs(value) < 10 else 1}f}"


def wilson(share: float, trials: int, level: float) -> Bounds:
    """Wilson's score interval for a proportion."""
    z = scipy.special.ndtri((1 + level) / 2)
    centre = share + z**2 / (2 * trials)
    reach = z * math.sqrt(share * (1 - share) / trials + z**2 / (4 * trials**2))
    shrink = 1 + z**2 / trials
    return (centre - reach) / shrink if share > 0 else 0.0, (centre + reach) / shrink if share < 1 else 1.0


def divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where the denominator is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)
