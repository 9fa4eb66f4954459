"""Rows that share a key, such as a frame and a class."""

from collections.abc import Iterator

import numpy as np

_PAIRS_AT_ONCE = 500_000


def pairs_with_one_key(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of (index in `first`, index in `second`), in that order. No row of `first` spans two batches."""
    order = np.argsort(second, kind="stable")
    keys = second[order]
    rows = np.flatnonzero(np.isin(first, keys))
    start = np.searchsorted(keys, first[rows], "left")
    count = np.searchsorted(keys, first[rows], "right") - start
    cuts = np.searchsorted(count.cumsum(), np.arange(_PAIRS_AT_ONCE, count.sum(), _PAIRS_AT_ONCE))
    for batch in np.split(np.arange(len(count)), cuts):
        size = count[batch]
        left = np.repeat(rows[batch], size)
        yield left, order[np.arange(len(left)) + np.repeat(start[batch] - (size.cumsum() - size), size)]


def among_best(key: np.ndarray, score: np.ndarray, most: int) -> np.ndarray:
    """Whether each row is one of the `most` with the highest scores among those with its key."""
    keys, counts = np.unique(key, return_counts=True)
    crowded, kept = np.isin(key, keys[counts > most]), np.ones(len(key), bool)
    kept[crowded] = rank_within(key[crowded], score[crowded]) < most
    return kept


def rank_within(key: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Each row's place among those with its key: 0 for the highest score, and of equals for the first."""
    order = np.lexsort((-score, key))
    rank = np.empty(len(key), int)
    rank[order] = np.arange(len(key)) - np.searchsorted(key[order], key[order])
    return rank


def rows_by_key(key: np.ndarray, count: int) -> list[np.ndarray]:
    """For each key from 0 to `count` - 1, its rows in rising order. One sort serves a thousand classes."""
    order = np.argsort(key.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.bincount(key, minlength=count).cumsum()[:-1]) if count else []
