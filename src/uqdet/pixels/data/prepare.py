"""Reading every image and target once, and storing each split as arrays."""

from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from tqdm import tqdm

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_json
from uqdet.pixels.data.dataset import Dataset, Example
from uqdet.pixels.data.params import Labels
from uqdet.pixels.data.targets import require_plausible_depths
from uqdet.pixels.split import ABOUT, IMAGES, TARGETS, Split, fitted, nearest
from uqdet.pixels.studies import VOID, DataKind, Task

DESCRIPTION = "description.json"


def write_splits(
    dataset: Dataset, task: Task, labels: Labels, size: tuple[int, int] | None, kind: DataKind, folder: Path
) -> None:
    """All images get `size`, or else that of the first training image. Beside them, a description for the report."""
    first = dataset.splits["train"][0].image()
    shape, resized = (*(size or first.shape[:2]), first.shape[2]), 0
    for name, examples in dataset.splits.items():
        about = {"names": [example.name for example in examples], "classes": dataset.classes, "data_kind": kind}
        write_json(folder / name / ABOUT, about)
        changed = _write_arrays(examples, task, shape, folder / name)
        resized += changed * (name != "other")
        if task == "depth" and name != "other":
            _limit_depths(examples, labels, folder / name)
    for name in ("train", "val", "test"):
        if not any((target != VOID).any() for target in _targets(folder / name)):
            raise UqdetError(f"every pixel of the split {name} is void. Check the section labels of params.yaml.")
    seen = (
        set()
        if task == "depth"
        else {int(index) for target in _targets(folder / "train") for index in np.unique(target)}
    )
    description = {
        "counts": {name: len(examples) for name, examples in dataset.splits.items()},
        "size": shape[:2],
        "resized": resized,
        "is_jpeg": dataset.is_jpeg,
        "untrained_classes": [name for index, name in enumerate(dataset.classes) if index not in seen],
    }
    write_json(folder / DESCRIPTION, description)


def _write_arrays(examples: list[Example], task: Task, shape: tuple[int, ...], folder: Path) -> int:
    """Returns how many images were resized."""
    images, targets, resized = open_memmap(folder / IMAGES, "w+", np.uint8, (len(examples), *shape)), None, 0
    size = (1, 1) if task == "classification" else shape[:2]
    if examples[0].target:
        targets = open_memmap(
            folder / TARGETS, "w+", np.float32 if task == "depth" else np.int16, (len(examples), *size)
        )
    for index, example in enumerate(tqdm(examples, desc=f"prepare {folder.name}", unit="image", delay=2)):
        image = example.image()
        images[index], resized = fitted(image, shape), resized + (image.shape[:2] != shape[:2])
        if example.target and targets is not None:
            target = example.target(image.shape[:2])
            targets[index] = target if target.shape == size else nearest(target, size)
    return resized


def _limit_depths(examples: list[Example], labels: Labels, folder: Path) -> None:
    """Once the unit is known to be right, void what lies too far, and what is not scored."""
    targets = np.load(folder / TARGETS, mmap_mode="r+")
    medians = {
        example.target_file or example.name: float(np.median(target[target != VOID]))
        for example, target in zip(examples, targets, strict=True)
        if (target != VOID).any()
    }
    require_plausible_depths(medians, labels)
    for target in targets:
        target[target > labels.max_depth] = VOID
    if labels.crop and folder.name != "train":
        top, bottom, left, right = np.floor(np.repeat(targets.shape[1:], 2) * labels.crop + 0.5).astype(int)
        targets[:, :top] = targets[:, bottom:] = targets[:, :, :left] = targets[:, :, right:] = VOID


def _targets(folder: Path) -> np.ndarray:
    targets = Split.open(folder).targets
    assert targets is not None
    return targets
