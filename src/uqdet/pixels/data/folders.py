"""Folders of images with their masks or depth maps, paired by name."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from uqdet.core.errors import UqdetError
from uqdet.io.names import part_named
from uqdet.pixels.data.files import Dataset, Example, File, require_one_folder, split_named
from uqdet.pixels.data.params import LabelCoding
from uqdet.pixels.data.targets import are_black_and_white, read_black_and_white, read_depth, read_mask
from uqdet.pixels.studies import Task
from uqdet.tables.names import is_image, steps

_ROLES = (
    dict.fromkeys(["images", "image", "imgs", "img", "rgb"], "image")
    | dict.fromkeys(["masks", "mask", "labels", "label", "labels40", "annotations", "annotation"], "mask")
    | dict.fromkeys(["depth", "depths"], "depth map")
)


class _Place(NamedTuple):
    split: str
    """Empty where no folder names one."""
    role: str
    name: str


def read_folders(files: Sequence[File], task: Task, labels: LabelCoding) -> Dataset:
    role, read = ("depth map", read_depth) if task == "depth" else ("mask", read_mask)
    found: dict[tuple[str, str], dict[str, File]] = defaultdict(dict)
    for file in files:
        if (place := _place_of(file)) is None or place.role not in ("image", role):
            continue
        if (earlier := found[place.split, place.role].setdefault(place.name, file)) is not file:
            raise UqdetError(f"{earlier} and {file} are two {place.role}s of one name. Remove one of them.")
    # A split's images may come without targets, as a benchmark's test images do.
    named = [split for split in ("train", "val", "test") if found[split, role]]
    if not named and not found["", role]:
        folder = "depth" if task == "depth" else "masks"
        raise UqdetError(
            f"found no {role}s. Give folders such as train/images and train/{folder}, with the same file names in both."
        )
    if named and found["", role]:
        stray = next(iter(found["", role].values()))
        raise UqdetError(f"{stray} lies in no folder called train, val or test, as the others do. Move it into one.")
    if not named:
        require_one_folder({str(file.path.parents[name.count("/")]) for name, file in found["", "image"].items()})
    splits, remarks = {}, []
    all_targets = (file for split in named or [""] for file in found[split, role].values())
    if task == "segmentation" and len(labels.classes) == 2 and are_black_and_white(all_targets):
        read = read_black_and_white
        remarks.append(f"The masks hold only 0 and 255, which are read as {' and '.join(labels.classes)}.")
    for split in named or [""]:
        images, targets = found[split, "image"], found[split, role]
        for name in sorted(images.keys() ^ targets.keys()):
            file, lacking = (images[name], role) if name in images else (targets[name], "image")
            raise UqdetError(f"{file} has no {lacking} of the same name. Add one, or remove the file.")
        splits[split or "train"] = [
            Example(name, images[name].pixels, partial(read, targets[name], labels), str(targets[name]))
            for name in sorted(images)
        ]
    is_jpeg = any(file.is_jpeg for split in named or [""] for file in found[split, "image"].values())
    remarks += (
        f"The {len(found[split, 'image']):,} images of {split} have no {role}s, and are left out."
        for split in ("val", "test")
        if found[split, "image"] and split not in named
    )
    return Dataset(splits, () if task == "depth" else tuple(labels.classes), is_jpeg, tuple(remarks))


def _place_of(file: File) -> _Place | None:
    """Tell a file's split, role and name from its folders. None for a file that is no part of the data.

    It knows `train/images/`, `images/train/` and `images/`, and SegNet's `train/` and `trainannot/`.
    """
    if not is_image(file.path.name) and file.path.suffix.lower() != ".npy":
        return None
    *folders, name = steps(str(file.path.with_suffix("")) + ".png")
    words = [folder.lower() for folder in folders]
    if words and words[-1].endswith("annot") and (split := part_named(words[-1].removesuffix("annot"))):
        return _Place(split, "mask", name)
    for index in reversed(range(len(words))):
        if role := _ROLES.get(words[index]):
            above, below = words[max(index - 1, 0) : index], words[index + 1 : index + 2]
            if below and (split := split_named(below[0])):
                return _Place(split, role, "/".join([*folders[index + 2 :], name]))
            return _Place(split_named(above[0]) if above else "", role, "/".join([*folders[index + 1 :], name]))
    return _Place(split, "image", name) if words and (split := part_named(words[-1])) else None


def holds_targets(file: File) -> bool:
    """Whether its folder is one of masks or of depth maps."""
    place = _place_of(file)
    return place is not None and place.role != "image"
