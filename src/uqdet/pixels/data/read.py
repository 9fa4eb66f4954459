"""From a list of files to a data set with all its splits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.core.seeds import random_rows, stable_seed
from uqdet.data.names import is_image, part_of
from uqdet.pixels.data.classes import read_classes
from uqdet.pixels.data.dataset import Dataset, Example
from uqdet.pixels.data.files import File
from uqdet.pixels.data.folders import holds_targets, read_folders
from uqdet.pixels.data.matlab import MAKE3D_DEPTH, NYU_FRAMES, read_make3d, read_nyu
from uqdet.pixels.data.params import Labels, Splits
from uqdet.pixels.studies import Task

_RUNS = 8
"""A split that is cut from frames is this many runs of neighbours, since neighbours often show the same scene."""


def read_dataset(files: Sequence[File], task: Task, labels: Labels) -> Dataset:
    """The layout is told from the names of the files. Images and targets are read only when they are asked for."""
    names = {file.path.name for file in files}
    if task == "classification":
        dataset = read_classes(files, labels)
    elif NYU_FRAMES in names:
        dataset = read_nyu(files, task, labels)
    elif task == "depth" and any(name.startswith(MAKE3D_DEPTH) for name in names):
        dataset = read_make3d(files, labels)
    else:
        dataset = read_folders(files, task, labels)
    if "train" not in dataset.splits:
        raise UqdetError(
            f"the folders name only the splits {', '.join(dataset.splits)}. Add a folder train, or rename one."
        )
    return dataset


def read_other(files: Sequence[File], splits: Splits) -> list[Example]:
    """Images of another data set, without their targets: its test images if it has any, or else all."""
    if any(file.path.name == NYU_FRAMES for file in files):
        examples = read_nyu(files, "depth", Labels()).splits["test"]
    elif images := [file for file in files if is_image(file.path.name) and not holds_targets(file)]:
        tested = [file for file in images if part_of(str(file.path.parent)) == "test"]
        examples = [Example(file.path.stem, file.pixels, None) for file in tested or images]
    else:
        try:
            digits = Labels(classes=[str(index) for index in range(256)])
            examples = list(read_classes(files, digits).splits.values())[-1]
        except UqdetError:
            raise UqdetError("found no images. Give a folder or an archive of images.") from None
    return [
        replace(examples[row], target=None) for row in random_rows(len(examples), splits.other, "other", splits.seed)
    ]


def with_all_splits(dataset: Dataset, task: Task, splits: Splits) -> Dataset:
    """Cut `test` and then `val` from the training images, where the data has none."""
    parts, remarks = dict(dataset.splits), list(dataset.remarks)
    for name, share in (("test", splits.test), ("val", splits.val)):
        if name not in parts:
            train, count = parts["train"], max(1, round(share * len(parts["train"])))
            if count >= len(train):
                raise UqdetError(f"{len(dataset.splits['train'])} images are too few to train, validate and test on.")
            rng = np.random.default_rng(stable_seed(name, splits.seed))
            is_cut = _runs(len(train), count, count if task == "classification" else min(_RUNS, count), rng)
            parts[name] = [example for example, cut in zip(train, is_cut, strict=True) if cut]
            parts["train"] = [example for example, cut in zip(train, is_cut, strict=True) if not cut]
            remarks.append(
                f"The data has no {name} split, so {len(parts[name]):,} training images were set aside for it."
            )
    return replace(dataset, splits=parts, remarks=tuple(remarks))


def _runs(total: int, count: int, runs: int, rng: np.random.Generator) -> np.ndarray:
    """`(total,)` bool with `count` true ones: a run at a random place within each of `runs` equal stretches."""
    is_cut, edges = np.zeros(total, bool), np.arange(runs + 1)
    for stretch, length in zip(
        np.split(is_cut, edges[1:-1] * total // runs), np.diff(edges * count // runs), strict=True
    ):
        start = rng.integers(max(len(stretch) - length, 0) + 1)
        stretch[start : start + length] = True
    return is_cut
