"""Permutation tests of whether frames depend on each other.

`values` is `(frames, signals)` with NaN where a frame has none, and `group` is `(frames,)` from 0.
"""

from collections.abc import Callable

import numpy as np

_FEWEST_FRAMES = 12
_PERMUTATIONS = 999
_WORTH_TESTING, _BEYOND_DOUBT = 2.5, 20.0
"""Standard scores between which the permutations decide."""
_LEAST_CORRELATION = 0.1
"""A weaker one changes an interval by a tenth at most, though many frames would prove it."""


def neighbours_alike(values: np.ndarray, group: np.ndarray) -> bool:
    """Whether, in any signal, a frame is more like the next one of its group than like the group's other frames."""
    order = np.argsort(group, kind="stable")
    values, group = values[order], group[order]
    is_pair = (np.diff(group) == 0).astype(float)
    if is_pair.sum() < _FEWEST_FRAMES - 1:
        return False

    def score(rows: np.ndarray) -> float:
        correlation = (is_pair @ (rows[:-1] * rows[1:])).max() / is_pair.sum()
        return float(correlation * np.sqrt(is_pair.sum())) if correlation >= _LEAST_CORRELATION else 0.0

    return _beyond_chance(score, _standardised(centred(values, group)))


def groups_differ(values: np.ndarray, group: np.ndarray) -> bool:
    """Whether any signal differs between three or more groups by more than their frames' own spread explains."""
    sizes = np.bincount(group)
    if len(sizes) < 3 or len(group) - len(sizes) < _FEWEST_FRAMES:
        return False

    def score(rows: np.ndarray) -> float:
        between = max((np.bincount(group, column) ** 2 / sizes).sum() for column in rows.T)
        return float((between - len(sizes) + 1) / np.sqrt(2 * (len(sizes) - 1) * (1 - len(sizes) / len(group))))

    return _beyond_chance(score, _standardised(centred(values, np.zeros_like(group))))


def group_means(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """`(groups, signals)`, NaN where a group has no value."""
    sums, counts = (
        np.column_stack([np.bincount(group, column) for column in table.T])
        for table in (np.nan_to_num(values), ~np.isnan(values))
    )
    return sums / np.where(counts, counts, np.nan)


def centred(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The values less their group's mean."""
    return values - group_means(values, group)[group]


def _standardised(deviations: np.ndarray) -> np.ndarray:
    """Scale each signal to a variance of 1.

    A missing value becomes 0, as does a signal that varies only by rounding.
    """
    filled = np.nan_to_num(deviations)
    spread = filled.std(axis=0)
    return filled / np.where(spread > 1e-9, spread, np.inf)


def _beyond_chance(score: Callable[[np.ndarray], float], rows: np.ndarray) -> bool:
    """Whether the score is above that of every permutation. The first one as high ends the test."""
    observed, rng = score(rows), np.random.default_rng(0)
    if not _WORTH_TESTING < observed < _BEYOND_DOUBT:
        return observed >= _BEYOND_DOUBT
    return all(score(rows[rng.permutation(len(rows))]) < observed for _ in range(_PERMUTATIONS))
