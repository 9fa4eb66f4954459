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
) -> list[str]:
    """All images get `size`, or else that of the first training image. Returns the remarks, which are stored too."""
    first = dataset.splits["train"][0].image()
    shape, remarks = (*(size or first.shape[:2]), first.shape[2]), list(dataset.remarks)
    for name, examples in dataset.splits.items():
        about = {"names": [example.name for example in examples], "classes": dataset.classes, "data_kind": kind}
        write_json(folder / name / ABOUT, about)
        if resized := _write_arrays(examples, task, shape, folder / name):
            effect = "That alone can change their uncertainty." if name == "other" else "They count at that size."
            remarks.append(f"{resized:,} {name} images were resized to {shape[1]}x{shape[0]} pixels. {effect}")
        if task == "depth" and name != "other":
            _limit_depths(examples, labels, folder / name)
    for name in ("train", "val", "test"):
        if not any((target != VOID).any() for target in _targets(folder / name)):
            raise UqdetError(f"every pixel of the split {name} is void. Check the section labels of params.yaml.")
    remarks += _on_depths(labels, folder) if task == "depth" else _on_classes(dataset, labels, folder)
    description = {
        "counts": {name: len(examples) for name, examples in dataset.splits.items()},
        "size": shape[:2],
        "is_jpeg": dataset.is_jpeg,
        "remarks": remarks,
    }
    write_json(folder / DESCRIPTION, description)
    return remarks


def _on_depths(labels: Labels, folder: Path) -> list[str]:
    share = np.mean([(target != VOID).mean() for target in _targets(folder / "test")])
    crop = ", within labels.crop," if labels.crop else ""
    return [f"Depths up to {labels.max_depth:g} m{crop} are scored. That is {share:.0%} of the test pixels."]


def _on_classes(dataset: Dataset, labels: Labels, folder: Path) -> list[str]:
    seen = {int(index) for target in _targets(folder / "train") for index in np.unique(target)} - {VOID}
    if len(seen) < 2:
        message = f"all training labels are of the class {dataset.classes[seen.pop()]}"
        if file := dataset.splits["train"][0].target_file:
            message += f" or void, as in {file}. Void is {labels.void}: if that is a class, give it the next id"
        raise UqdetError(f"{message}. A model needs two classes or more.")
    unseen = ", ".join(name for index, name in enumerate(dataset.classes) if index not in seen)
    return [f"No training label is of the classes {unseen}. For your own data, check labels.classes."] * bool(unseen)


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
