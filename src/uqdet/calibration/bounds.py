"""An upper confidence bound on a pooled error rate. Thresholds, and conformal boxes on video, are fitted with it."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

CONFIDENCE = 0.9
"""The share of calibration sets that keep a promise."""
RISK = 0.025
"""The bound's nominal risk. A few crowded frames or hard videos hold most errors, so 1 - CONFIDENCE is not enough."""
MIN_UNITS = 3
_SHORTEST_RUN = 5
"""On video an error is taken to last at least this many frames, also where no error was seen to measure that."""


@dataclass(frozen=True)
class Units:
    """Groups rows into independent pieces of evidence: by frame, or on video by sequence."""

    of_row: np.ndarray
    """`(rows,)` numbers from 0."""
    run: float = 1.0
    """The fewest rows that fail together. It is above 1 on video."""

    @classmethod
    def of(cls, frame: np.ndarray, unit: np.ndarray) -> Self:
        """`frame` is `(rows,)` each row's frame, and `unit` is `(frames,)` each frame's unit."""
        return cls(unit[frame], min(_SHORTEST_RUN, len(unit) / (unit.max() + 1)) if len(unit) else 1)

    def take(self, rows: np.ndarray | slice) -> "Units":
        return Units(self.of_row[rows], self.run)


def upper_bound(failed: np.ndarray, units: Units, risk: float = RISK) -> float:
    """A bound on the share of rows that fail in new units. `failed` is `(rows,)` bool.

    It is Clopper and Pearson's bound on an effective number of rows (Korn and Graubard, 1998), which comes from the
    jackknife over units, and shrinks with their number as a t quantile grows.
    """
    sizes = np.bincount(units.of_row)
    failures, sizes = np.bincount(units.of_row, failed)[sizes > 0], sizes[sizes > 0]
    count, rows = len(sizes), len(failed)
    if count < MIN_UNITS or failed.all():
        return 1.0
    rate = failures.sum() / rows
    variance = (count - 1) / count * np.square((failures - rate * sizes) / (rows - sizes)).sum()
    if units.run > 1:
        # The jackknife hardly sees how far one dominant sequence lies from the rest. All of them show how far one may.
        shares = sizes / rows
        overlap = shares @ shares
        variance = max(variance, shares @ np.square(failures / sizes - rate) * overlap / (1 - overlap))
    design_effect = max(variance * rows / (rate * (1 - rate)) if rate else 0, units.run)
    effective = rows / design_effect * (scipy.special.ndtri(risk) / scipy.special.stdtrit(count - 1, risk)) ** 2
    return float(scipy.special.betaincinv(rate * effective + 1, (1 - rate) * effective, 1 - risk))


def highest_cut(values: np.ndarray, units: Units, share: float) -> float | None:
    """The highest finite value below which at most `share` of new units' values lie, by `upper_bound`."""
    cuts = np.unique(values[np.isfinite(values)])

    def fails(cut: float) -> bool:
        return upper_bound(values < cut, units) > share

    if not len(cuts) or fails(cuts[0]):
        return None
    return float(cuts[bisect_left(cuts, True, lo=1, key=fails) - 1])
