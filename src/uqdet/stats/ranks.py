"""Statistics of ranks: the two-sample Kolmogorov-Smirnov statistic, sup |F - G|, and rank correlation.

Both allow for values that come clustered in frames.
"""

from dataclasses import dataclass

import numpy as np

from uqdet.stats.estimate import Estimate, divide, fewest
from uqdet.stats.resampling import Resamples, cell_by_frame, coarsen, count_frames, maximum, middle_ranks, rank_cells

_CELLS = 400
_PERMUTATIONS_AT_ONCE = 100


@dataclass(frozen=True)
class ClusteredValues:
    """One or more values, each with the index of its frame."""

    values: np.ndarray
    frame: np.ndarray
    resamples: Resamples


def ks_statistic(first: ClusteredValues, second: ClusteredValues, one_sided: bool = False) -> Estimate:
    """The Kolmogorov-Smirnov statistic of two samples.

    `one_sided` gives sup (F - G), which is large when `first` lies lower.
    """
    cell, cells = rank_cells(np.concatenate([first.values, second.values]))
    cut = len(first.values)
    exact = _cdf(np.bincount(cell[:cut], minlength=cells)) - _cdf(np.bincount(cell[cut:], minlength=cells))
    cell, cells = coarsen(cell, cells, _CELLS)
    gaps = first.resamples.draws(_cdf(first.resamples.totals(first.frame, cell[:cut], cells)))
    gaps -= second.resamples.draws(_cdf(second.resamples.totals(second.frame, cell[cut:], cells)))
    frames = min(count_frames(first.frame), count_frames(second.frame))
    sequences = fewest(*(side.resamples.sequences_in(side.frame) for side in (first, second)))
    if one_sided:
        return maximum(gaps, float(exact.max()), frames, sequences)
    return maximum(np.concatenate([gaps, -gaps]), float(np.abs(exact).max()), frames, sequences)


def ks_permutation_test(
    first: ClusteredValues, second: ClusteredValues, permutations: int, seed: int
) -> tuple[float, float]:
    """The p-value from permuting whole units between the two sides, and the statistic's mean over the permutations."""
    cell, cells = coarsen(*rank_cells(np.concatenate([first.values, second.values])), _CELLS)
    # Units without values are left out, so that no permutation leaves a side empty.
    first_frame, first_count = rank_cells(first.resamples.unit[first.frame])
    second_frame, second_count = rank_cells(second.resamples.unit[second.frame])
    frames = first_count + second_count
    counts = cell_by_frame(np.concatenate([first_frame, second_frame + first_count]), cell, (cells, frames))
    pooled = counts.sum(axis=1)[:, None]

    def statistic(is_first: np.ndarray) -> np.ndarray:
        permuted = counts @ is_first.T.astype(float)
        return np.abs(_cdf(permuted) - _cdf(pooled - permuted)).max(axis=0)

    actual = np.arange(frames) < first_count
    rng = np.random.default_rng(seed)
    batches = np.diff([*range(0, permutations, _PERMUTATIONS_AT_ONCE), permutations])
    null = np.concatenate([statistic(rng.permuted(np.tile(actual, (size, 1)), axis=1)) for size in batches])
    as_large = np.count_nonzero(null >= statistic(actual[None])[0] - 1e-12)
    return (1 + as_large) / (1 + permutations), float(null.mean())


def _cdf(counts: np.ndarray) -> np.ndarray:
    running = counts.cumsum(axis=0)
    return divide(running, running[-1])


def spearman(
    resamples: Resamples, frame: np.ndarray, first: np.ndarray, second: np.ndarray, given: np.ndarray | None = None
) -> Estimate:
    """Spearman's correlation, or the partial one that is left once the ranks of `given` are regressed out."""
    if len(frame) < 3:
        return Estimate.missing("fewer than three matched detections")
    x, y = _centred_ranks(first), _centred_ranks(second)
    if given is not None and (z := _centred_ranks(given)).any():
        x, y = x - z * (x @ z) / (z @ z), y - z * (y @ z) / (z @ z)
    count = resamples.total(frame)
    mx, my, xx, yy, xy = (divide(resamples.total(frame, term), count) for term in (x, y, x * x, y * y, x * y))
    spread = np.sqrt(((xx - mx**2) * (yy - my**2)).clip(min=0))
    correlation = divide(xy - mx * my, np.where(spread < 1e-9, 0, spread))
    return resamples.estimate(correlation, frame, "one of the two does not vary", (-1.0, 1.0))


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    return middle_ranks(values) / len(values) - 0.5
