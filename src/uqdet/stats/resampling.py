"""The bootstrap over independent frames, and the jackknife over sequences.

A resample is a weight per frame, so nothing is matched or sorted twice.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import scipy

from uqdet.core.seeds import stable_seed
from uqdet.stats.estimate import ANY, UNIT, Bounds, Estimate, divide

RANK_CELLS = 200
"""Resamples of a rank statistic are computed on this many quantile cells. Its value never is."""
_MOST_LEFT_OUT = 200
"""More sequences than this are left out in random groups."""
_EXACT_IN_FLOAT32 = 2**24
_MANY_DRAWS, _MANY_FRAMES = 256, 2000
_DENSE_FROM = 0.1
"""Rows for each entry of a table, from which a dense product is the faster."""
SURE = 2.5
"""Standard errors at which a term's sign, or its distance from the maximum, is taken as known."""


class Resamples:
    """The bootstrap of some frames.

    `weights` is `(frames, 1 + resamples)`: how often each frame is drawn. The first column is the data as it is.

    `unit` is each frame's sequence, or the frame itself.
    Methods take `frame`, the index of each row's frame, and their last axis runs over those columns.
    """

    def __init__(self, frames: int, count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.unit = np.arange(frames)
        self.weights = np.ones((frames, 1 + count))
        for column in range(1, 1 + count if frames else 0):
            self.weights[:, column] = np.bincount(rng.integers(frames, size=frames), minlength=frames)

    def draws(self, values: np.ndarray) -> np.ndarray:
        """Turn a statistic's values under the columns of `weights` into its value and draws. Here they are the same."""
        return values

    def sequences_in(self, *frames: np.ndarray) -> int | None:
        """The fewest sequences that any of these sets of rows lies in. None, as the frames are independent."""
        return None

    def estimate(self, values: np.ndarray, frame: np.ndarray, reason: str, bounds: Bounds = ANY) -> Estimate:
        """Make an Estimate from a statistic's value under each column of `weights`.

        `frame` holds the frames of the rows that it rests on, and `reason` explains a value that is not defined.
        """
        return self.estimate_of_kinds(values, [frame], reason, bounds)

    def estimate_of_kinds(
        self, values: np.ndarray, frames: Sequence[np.ndarray], reason: str, bounds: Bounds = ANY
    ) -> Estimate:
        """As `estimate`, for a statistic that needs rows of each of several kinds. The scarcest kind counts."""
        estimate = Estimate.of(self.draws(values), min(map(count_frames, frames)), reason, bounds)
        sequences = self.sequences_in(*frames)
        return estimate if sequences is None else replace(estimate, sequences=sequences)

    def total(self, frame: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """`(1 + resamples,)` sums of `values`, or counts of rows."""
        sums = np.bincount(frame, values, minlength=len(self.weights))
        # A class of many is in few frames, and reading every frame's weights would take most of the time.
        used, weights = np.flatnonzero(sums), self._weights_for(np.abs(sums).sum(), values, whole=False)
        narrow = sums.astype(weights.dtype)
        totals = (narrow[used] @ weights[used] if 4 * len(used) < len(sums) else narrow @ weights).astype(float)
        if weights is not self.weights:
            totals[0] = sums.sum()
        return totals

    def totals(self, frame: np.ndarray, cell: np.ndarray, cells: int, values: np.ndarray | None = None) -> np.ndarray:
        """`(cells, 1 + resamples)` sums or counts within each cell."""
        exact = np.bincount(cell, values, cells).astype(float)
        if self.weights.shape[1] == 1:
            return exact[:, None]
        sums = self._narrow_totals(frame, cell, exact, values)
        return sums if sums.dtype == float else np.concatenate([exact[:, None], sums[:, 1:]], axis=1)

    def _narrow_totals(
        self, frame: np.ndarray, cell: np.ndarray, exact: np.ndarray, values: np.ndarray | None
    ) -> np.ndarray:
        """`totals` in the type of `_weights_for`. `exact` holds each cell's sum on the data as it is."""
        cells, frames = len(exact), len(self.weights)
        is_dense = (len(frame) if values is None else np.count_nonzero(values)) > _DENSE_FROM * cells * frames
        if is_dense:
            table = np.bincount(cell * frames + frame, values, cells * frames).reshape(cells, frames)
        else:
            # Frame by frame, each one's weights are read once, and the sums stay in the processor's cache.
            table = cell_by_frame(frame, cell, (cells, frames), values)
        weights = self._weights_for(np.abs(exact).max(initial=0), values, whole=not is_dense)
        return table.astype(weights.dtype, copy=False) @ weights

    def _weights_for(self, largest: float, values: np.ndarray | None, whole: bool) -> np.ndarray:
        """The narrowest type that serves sums up to `largest`, as each halving doubles the speed.

        Counts stay exact. Other sums keep six digits in the resamples, and only where many frames make that matter.
        """
        largest *= self._most_drawn
        if values is not None and values.dtype != bool:
            return self._narrow_weights if len(self.weights) >= _MANY_FRAMES and largest < 1e30 else self.weights
        if whole and largest < 2**16:
            return self._whole_weights
        return self._narrow_weights if largest <= _EXACT_IN_FLOAT32 else self.weights

    @cached_property
    def frames(self) -> np.ndarray:
        """`(1 + resamples,)` how many frames each resample has."""
        return self.weights.sum(axis=0)

    @cached_property
    def _narrow_weights(self) -> np.ndarray:
        return self.weights.astype(np.float32)

    @cached_property
    def _whole_weights(self) -> np.ndarray:
        return self.weights.astype(np.uint16)

    @cached_property
    def _most_drawn(self) -> float:
        return float(self.weights.max(initial=0))

    def mean(self, frame: np.ndarray, values: np.ndarray, reason: str, bounds: Bounds = ANY) -> Estimate:
        """The mean over rows. `reason` says what it means that there are none."""
        return self.estimate(divide(self.total(frame, values), self.total(frame)), frame, reason, bounds)

    def ranked(
        self,
        statistic: Callable[[np.ndarray], np.ndarray],
        frame: np.ndarray,
        key: np.ndarray,
        columns: Sequence[np.ndarray],
        mass: np.ndarray | None = None,
        narrow: bool = False,
    ) -> np.ndarray:
        """A statistic of the rows in order of rising `key`, as `(..., 1 + resamples)`.

        `statistic` maps `(columns, cells, draws)` sums, which it may overwrite, to `(..., draws)`. Rows with equal keys
        share a cell. The resamples' cells hold about equally many rows, or equal sums of `mass`. `narrow` says that
        six digits of the sums are enough for the statistic, so that many frames' resamples may be float32.
        """
        cell, cells = rank_cells(key)
        exact = statistic(np.array([np.bincount(cell, column, cells) for column in columns], float)[..., None])
        if self.weights.shape[1] == 1:
            return exact
        cell, cells = coarsen(cell, cells, RANK_CELLS, mass)
        used = [np.flatnonzero(column) for column in columns]
        stacked = np.concatenate([cell[rows] + number * cells for number, rows in enumerate(used)])
        values = np.concatenate([column[rows] for column, rows in zip(columns, used, strict=True)])
        sums = np.bincount(stacked, values, len(columns) * cells)
        totals = self._narrow_totals(frame[np.concatenate(used)], stacked, sums, values)
        least = np.float32 if narrow and len(self.weights) >= _MANY_FRAMES else float
        totals = totals.astype(np.promote_types(totals.dtype, least), copy=False)
        totals[:, 0] = sums
        coarse = statistic(totals.reshape(len(columns), cells, self.weights.shape[1])).astype(float, copy=False)
        result = exact + (coarse - coarse[..., :1])
        result[..., :1] = exact
        return result


class Jackknife(Resamples):
    """The jackknife over sequences: each resample leaves one out.

    A bootstrap of few, unequal sequences gives intervals that are too narrow.

    `draws` turns those few values into `count` normal draws with the jackknife's variances and covariances. So
    estimates are subtracted and averaged as the bootstrap's are, also those of other frames.
    """

    def __init__(self, unit: np.ndarray, count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        groups = min(int(unit.max()) + 1, _MOST_LEFT_OUT, max(count - 1, 0))
        self.unit = unit
        self._group = (rng.permutation(unit.max() + 1) % groups)[unit] if groups else unit
        self.weights = (self._group[:, None] != np.arange(-1, groups)).astype(float)
        # Orthogonal to each other and to a constant, so that the draws' mean and variance are exact.
        basis = np.linalg.qr(np.column_stack([np.ones(count), rng.standard_normal((count, groups))]))[0]
        self._mixing = basis[:, 1:].T * np.sqrt(count * (1 - 1 / max(groups, 1)))

    def draws(self, values: np.ndarray) -> np.ndarray:
        if values.shape[-1] == 1:
            return values
        value, left_out = values[..., :1], values[..., 1:]
        noise = (left_out - left_out.mean(axis=-1, keepdims=True)) @ self._mixing
        return np.concatenate([value, value + noise], axis=-1)

    def sequences_in(self, *frames: np.ndarray) -> int:
        return min(count_frames(self._group[frame]) for frame in frames)


def resamples_of(unit: np.ndarray, fingerprint: int, count: int, seed: int) -> Resamples:
    """The bootstrap of independent frames, or the jackknife if frames share a `unit`.

    The same frames get the same resamples, which pairs variants. Other frames get their own.
    """
    is_grouped = unit.max(initial=-1) + 1 < len(unit)
    units = unit.astype(np.int64).tobytes() if is_grouped else len(unit)
    return _resamples(units, count, stable_seed("resamples", fingerprint, seed))


@lru_cache(maxsize=4)
def _resamples(units: int | bytes, count: int, seed: int) -> Resamples:
    if isinstance(units, int):
        return Resamples(units, count, seed)
    return Jackknife(np.frombuffer(units, np.int64), count, seed)


def cell_by_frame(
    frame: np.ndarray, cell: np.ndarray, shape: tuple[int, int], values: np.ndarray | None = None
) -> "scipy.sparse.csc_array":
    """`(cells, frames)` sums of `values`, or counts of rows."""
    if values is None:
        return scipy.sparse.csc_array((np.ones(len(frame)), (cell, frame)), shape=shape)
    used = values != 0
    return scipy.sparse.csc_array((values[used].astype(float), (cell[used], frame[used])), shape=shape)


def running(combine: np.ufunc, cells: np.ndarray) -> np.ndarray:
    """`combine.accumulate` over the first axis, in place. With many draws, NumPy's own is several times slower."""
    if cells[:1].size < _MANY_DRAWS:
        return combine.accumulate(cells, out=cells)
    for before, row in pairwise(cells):
        combine(before, row, out=row)
    return cells


def count_frames(frame: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(frame)))


def frames_by_key(key: np.ndarray, frame: np.ndarray, keys: int) -> np.ndarray:
    """`(keys,)` in how many frames each key from 0 has a row."""
    pairs = np.sort(frame * keys + key)
    return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % keys, minlength=keys)


def rank_cells(key: np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's place among the distinct keys, and their number."""
    if key.dtype.kind == "i" and len(key) and np.ptp(key) < len(key):
        is_used = np.bincount(key - key.min()) > 0  # no sort
        return (is_used.cumsum() - 1)[key - key.min()], int(is_used.sum())
    distinct, cell = np.unique(key, return_inverse=True)
    return cell, len(distinct)


def middle_ranks(key: np.ndarray) -> np.ndarray:
    """`[7, 3, 7]` gives `[2, 0.5, 2]`: the rows below each one, and half of those equal to it."""
    cell, _ = rank_cells(key)
    size = np.bincount(cell)
    return (size.cumsum() - size / 2)[cell]


def coarsen(cell: np.ndarray, cells: int, limit: int, mass: np.ndarray | None = None) -> tuple[np.ndarray, int]:
    """Merge neighbouring cells into at most `limit` of about equal size."""
    if cells <= limit:
        return cell, cells
    size = np.bincount(cell, mass, cells)
    merged, count = rank_cells((size.cumsum() - size) * limit // size.sum())
    return merged[cell], count


def leading_totals(totals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`(columns, shares, draws)` sums over the first share of the rows. See `totals_of_first`."""
    return totals_of_first(totals, shares[:, None] * totals[0].sum(axis=0))


def totals_of_first(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`(columns, counts, draws)` sums over the first rows, from `(columns, cells, draws)` sums.

    `counts` is `(counts, draws)` or `(counts, 1)`, and the first column counts rows. A cell that is cut counts in
    proportion, as if ties were broken at random.
    """
    so_far = totals.cumsum(axis=1)
    wanted = np.minimum(counts, so_far[0, -1])
    cut = np.stack([(so_far[0] < rows).sum(axis=0) for rows in wanted]).clip(max=totals.shape[1] - 1)[None]
    through, within = np.take_along_axis(so_far, cut, axis=1), np.take_along_axis(totals, cut, axis=1)
    return through - within * np.nan_to_num(divide(through[0] - wanted, within[0]))


def sum_of_magnitudes(
    resamples: Resamples, terms: np.ndarray, frame: np.ndarray, least_error: np.ndarray | float = 0.0
) -> Estimate:
    """Σ |term|, from `(terms, 1 + resamples)` values. `least_error` is a floor under each term's standard error.

    A term that may be 0 adds up to E|noise| = sqrt(2/π) standard errors of bias; one far from 0 adds none.
    """
    terms, frames, sequences = resamples.draws(terms), count_frames(frame), resamples.sequences_in(frame)
    point = terms[:, 0]
    if terms.shape[1] == 1:
        return Estimate(float(np.abs(point).sum()), np.empty(0), frames, UNIT)
    noise = np.nan_to_num(terms[:, 1:] - terms[:, :1])
    error = np.maximum(noise.std(axis=1), least_error)
    bias = np.sqrt(2 / np.pi) * error[np.abs(point) < SURE * error].sum()
    value = float(np.abs(point).sum())
    return Estimate(value, value + np.sign(point) @ noise, frames, UNIT, too_high=float(bias), sequences=sequences)


def maximum(terms: np.ndarray, value: float, frames: int, sequences: int | None = None) -> Estimate:
    """The largest of `(terms, 1 + resamples)` draws, a grid on a curve whose exact maximum is `value`.

    The bias is at most the expected largest noise among the terms that may be the true maximum. The draws are those
    of the largest term, so the upper end also makes room for a noisier one that may lie above it in truth.
    """
    if terms.shape[1] == 1:
        return Estimate(value, np.empty(0), frames, UNIT)
    point = terms[:, 0]
    noise = terms[:, 1:] - terms[:, :1]
    filled = np.nan_to_num(noise)
    error, largest = filled.std(axis=1), point.argmax()
    contenders = point >= point.max() - SURE * error.max()
    bias = max(float(filled[contenders].max(axis=0).mean()), 0.0)
    reach = point + SURE * error
    room = float(reach.max() - reach[largest])
    return Estimate(value, value + noise[largest], frames, UNIT, too_high=bias, too_low=room, sequences=sequences)
