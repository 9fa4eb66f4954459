"""Seeded divisions of frames: every half, fold and sample that the analyses and the calibrator draw.

`names` maps each frame to the name that it is drawn by. Frames that share that name, as those of a sequence do, stay
together. `frame` is `(rows,)`: the number of each row's frame, or of its sequence.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np

from uqdet.core.seeds import shuffled

FOLDS = 5


def halves(names: Mapping[str, str], seed: int = 0) -> tuple[list[str], list[str]]:
    """Divide the frames into two seeded halves.

    Each frame or sequence in turn goes to the smaller half, or to the first of two equal ones.
    """
    both: tuple[list[str], list[str]] = [], []
    for _, frames in groupby(shuffled(names, "half", seed, drawn_by=names), names.get):
        min(both, key=len).extend(frames)
    return both


def share_of(names: Mapping[str, str], share: float, seed: int) -> list[str]:
    """Draw about this share of the frames, in whole sequences."""
    count = int(share * len(names))
    return take_about(names, shuffled(names, "borrow", seed, drawn_by=names), count) if count else []


def take_about(names: Mapping[str, str], order: Sequence[str], count: int) -> list[str]:
    """Take whole sequences with about `count` frames in all.

    In `order`, it takes each one that brings the total nearer to `count`, so of independent frames the first `count`.
    It takes at least one sequence if `count` is positive, and leaves one if it can.
    """
    units = [list(frames) for _, frames in groupby(order, names.get)]
    taken: list[str] = []
    for frames in units:
        if len(taken) + len(frames) / 2 < count and (len(taken) + len(frames) < len(order) or count >= len(order)):
            taken += frames
    return min(units, key=len) if count and not taken else taken


def folds(frame: np.ndarray, count: int = FOLDS, seed: int = 0) -> np.ndarray:
    """`(rows,)` each row's fold for cross-validation, from 0 to `count` - 1."""
    return _random_places(frame, seed) % count


def sample(frame: np.ndarray, rows: int, min_frames: int) -> np.ndarray:
    """The indices of all rows of some frames: as few frames as hold `rows` rows, but at least `min_frames`."""
    place = _random_places(frame)
    enough = np.searchsorted(np.bincount(place).cumsum(), rows) + 1
    return np.flatnonzero(place < max(int(enough), min_frames))


def _random_places(frame: np.ndarray, seed: int = 0) -> np.ndarray:
    """`(rows,)` the place of each row's frame in a seeded order of the frames."""
    distinct, position = np.unique(frame, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct))[position]
