"""Cutting `test` and `val` from the training images, where the data has no such split."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.core.seeds import shuffled, stable_seed
from uqdet.pixels.data.files import Dataset, Example
from uqdet.pixels.data.params import Splits
from uqdet.pixels.split import fitted
from uqdet.pixels.studies import Task
from uqdet.stats.dependence import centred
from uqdet.stats.sequences import Sequences, find_sequences
from uqdet.stats.splitting import take_about

_RUNS = 8
"""A split that is cut from frames is this many runs of neighbours, since neighbours often show the same scene."""
_THUMBNAIL = (3, 3, 1)


def with_all_splits(dataset: Dataset, task: Task, splits: Splits) -> Dataset:
    """Cut `test` and then `val` from the training images."""
    parts, remarks = dict(dataset.splits), list(dataset.remarks)
    missing = {name: share for name, share in (("test", splits.test), ("val", splits.val)) if name not in parts}
    sequences = _sequences(parts["train"], task, splits.sequences) if missing and splits.by_sequence else Sequences()
    for name, share in missing.items():
        train = parts["train"]
        names = [example.name for example in train]
        count = max(1, round(share * len(train)))
        if count >= len(train):
            raise UqdetError(f"{len(dataset.splits['train'])} images are too few to train, validate and test on.")
        if sequences.independent or (name == "val" and task != "classification" and sequences.in_blocks(names)):
            rng = np.random.default_rng(stable_seed(name, splits.seed))
            is_cut = _runs(len(train), count, count if task == "classification" else min(_RUNS, count), rng)
            is_kept = ~is_cut
        else:
            is_cut, is_kept = _by_sequence(np.array(names), _classes(train, task), sequences, share, name, splits.seed)
        parts[name], parts["train"] = ([train[row] for row in np.flatnonzero(mask)] for mask in (is_cut, is_kept))
        remarks.append(f"The data has no {name} split, so {len(parts[name]):,} training images were set aside for it.")
        if between := int((~is_cut & ~is_kept).sum()):
            remarks.append(f"{between:,} images next to those of {name} are near copies of them, and are in no split.")
    return replace(dataset, splits=parts, remarks=tuple(remarks))


def _sequences(examples: list[Example], task: Task, rule: str) -> Sequences:
    def brightness() -> np.ndarray:
        thumbnails = np.array([fitted(example.image(), _THUMBNAIL).ravel() for example in examples], float)
        return centred(thumbnails, _classes(examples, task))

    return find_sequences(pd.DataFrame({"image": [example.name for example in examples]}), rule, brightness)


def _classes(examples: list[Example], task: Task) -> np.ndarray:
    """Each image's class, or 0 where images have none."""
    is_classed = task == "classification"
    return np.array([int(each.target((1, 1)).item()) if is_classed and each.target else 0 for each in examples])


def _by_sequence(
    names: np.ndarray, classes: np.ndarray, sequences: Sequences, share: float, split: str, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which images are cut, and which stay. Each class is cut by itself, so that none is lost to training."""
    cut, near = [], []
    for number in np.unique(classes):
        own = names[classes == number].tolist()
        units = sequences.unit_names(own)
        count = min(max(1, round(share * len(own))), len(own) - 1)
        taken = take_about(units, shuffled(units, split, seed, drawn_by=units), count)
        cut += taken
        near += sequences.near(own, taken)
    return np.isin(names, cut), ~np.isin(names, cut + near)


def _runs(total: int, count: int, runs: int, rng: np.random.Generator) -> np.ndarray:
    """`(total,)` bool with `count` true ones: a run at a random place within each of `runs` equal stretches."""
    is_cut, edges = np.zeros(total, bool), np.arange(runs + 1)
    for stretch, length in zip(
        np.split(is_cut, edges[1:-1] * total // runs), np.diff(edges * count // runs), strict=True
    ):
        start = rng.integers(max(len(stretch) - length, 0) + 1)
        stretch[start : start + length] = True
    return is_cut
