"""From a list of files to stored splits. Every image and target is read once."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_json
from uqdet.core.progress import counted
from uqdet.core.seeds import random_rows
from uqdet.io.names import part_of
from uqdet.pixels.data.classes import read_classes
from uqdet.pixels.data.files import Dataset, Example, File
from uqdet.pixels.data.folders import holds_targets, read_folders
from uqdet.pixels.data.matlab import MAKE3D_DEPTH, NYU_FRAMES, read_make3d, read_nyu
from uqdet.pixels.data.params import LabelCoding, Splits
from uqdet.pixels.data.targets import require_plausible_depths
from uqdet.pixels.split import ABOUT, IMAGES, TARGETS, Split, fitted, nearest
from uqdet.pixels.studies import VOID, DataKind, Task
from uqdet.tables.names import is_image

DESCRIPTION = "description.json"


def write_splits(
    dataset: Dataset, task: Task, labels: LabelCoding, size: tuple[int, int] | None, kind: DataKind, folder: Path
) -> list[str]:
    """Store each split, with all images at `size`, or else at that of the first training image.

    Returns the remarks for the report, which are stored too.
    """
    first = dataset.splits["train"][0].image()
    shape, remarks = (*(size or first.shape[:2]), first.shape[2]), list(dataset.remarks)
    dataset = replace(dataset, splits=dict(dataset.splits))
    for name, examples in dataset.splits.items():
        if name == "other":
            trained = np.load(folder / "train" / IMAGES, mmap_mode="r")
            examples = dataset.splits[name] = _not_trained_on(examples, trained, remarks)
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


def _not_trained_on(examples: list[Example], trained: np.ndarray, remarks: list[str]) -> list[Example]:
    """Leave out the examples whose stored pixels equal a training image's, and add a remark that counts them."""
    known = {hashlib.sha256(image.tobytes()).digest() for image in trained}
    pixels = (fitted(example.image(), trained.shape[1:]).tobytes() for example in examples)
    kept = [each for each, own in zip(examples, pixels, strict=True) if hashlib.sha256(own).digest() not in known]
    if not kept:
        raise UqdetError("data.other: all of its images are training images. Give another data set.")
    if left_out := len(examples) - len(kept):
        remarks.append(f"{left_out:,} images of data.other are training images, and are left out.")
    return kept


def _on_depths(labels: LabelCoding, folder: Path) -> list[str]:
    share = np.mean([(target != VOID).mean() for target in _targets(folder / "test")])
    crop = ", within labels.crop," if labels.crop else ""
    return [f"Depths up to {labels.max_depth:g} m{crop} are scored. That is {share:.0%} of the test pixels."]


def _on_classes(dataset: Dataset, labels: LabelCoding, folder: Path) -> list[str]:
    seen = {int(index) for target in _targets(folder / "train") for index in np.unique(target)} - {VOID}
    if len(seen) < 2:
        message = f"all training labels are of the class {dataset.classes[seen.pop()]}"
        if file := dataset.splits["train"][0].target_file:
            message += f" or void, as in {file}. Void is {labels.void}: if that is a class, give it the next id"
        raise UqdetError(f"{message}. A model needs two classes or more.")
    unseen = ", ".join(name for index, name in enumerate(dataset.classes) if index not in seen)
    return [f"No training label is of the classes {unseen}. For your own data, check labels.classes."] if unseen else []


def _write_arrays(examples: list[Example], task: Task, shape: tuple[int, ...], folder: Path) -> int:
    """Store the images and the targets, and return how many images were resized."""
    images, targets, resized = open_memmap(folder / IMAGES, "w+", np.uint8, (len(examples), *shape)), None, 0
    size = (1, 1) if task == "classification" else shape[:2]
    if examples[0].target:
        targets = open_memmap(
            folder / TARGETS, "w+", np.float32 if task == "depth" else np.int16, (len(examples), *size)
        )
    for index, example in enumerate(counted(examples, f"preparing {folder.name}", "image")):
        image = example.image()
        images[index], resized = fitted(image, shape), resized + (image.shape[:2] != shape[:2])
        if example.target and targets is not None:
            target = example.target(image.shape[:2])
            targets[index] = target if target.shape == size else nearest(target, size)
    return resized


def _limit_depths(examples: list[Example], labels: LabelCoding, folder: Path) -> None:
    """Check the unit of the stored depths. Then mark as void what lies too far, or outside `labels.crop`."""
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


def read_dataset(files: Sequence[File], task: Task, labels: LabelCoding) -> Dataset:
    """Read a data set in the layout that its file names show. Images and targets are loaded only when asked for."""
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
        examples = read_nyu(files, "depth", LabelCoding()).splits["test"]
    elif images := [file for file in files if is_image(file.path.name) and not holds_targets(file)]:
        tested = [file for file in images if part_of(str(file.path.parent)) == "test"]
        examples = [Example(file.path.stem, file.pixels, None) for file in tested or images]
    else:
        try:
            digits = LabelCoding(classes=[str(index) for index in range(256)])
            examples = list(read_classes(files, digits).splits.values())[-1]
        except UqdetError:
            raise UqdetError("found no images. Give a folder or an archive of images.") from None
    return [
        replace(examples[row], target=None) for row in random_rows(len(examples), splits.other, "other", splits.seed)
    ]
