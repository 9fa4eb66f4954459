"""What a user may say outright about a file of results. The commands' flags bear the same names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, get_args

from uqdet.core.errors import UqdetError
from uqdet.tables.conventions import BoxFormat

ClassIds = Literal["labels", "from-0", "from-1", "labels+1", "labels-1", "coco91", "coco80", "coco80+1"]
ImageIds = Literal["labels", "stems"]
Part = Literal["train", "val", "test", "all"]
MergeMethod = Literal["dropout", "augmentation", "ensemble"]
MAX_SIDE = 10_000_000
"""Pixels. Slides of tissue reach about 200,000."""


class Conventions(TypedDict, total=False):
    """The options that say what results mean. None leaves the choice to the file and the labels."""

    class_ids: ClassIds | None
    image_ids: ImageIds | None
    box_format: BoxFormat | None
    box_scale: str | None
    """`pixels`, `fractions`, a factor, the detector's input as in `letterbox:640x640`, `padded` or `swapped`."""
    image_size: tuple[float, float] | None
    """Width and height of the images whose size neither the labels nor the results give."""
    part: Part | None
    """Which part of the labels to use. None leaves out `train` where the results also have `val` or `test`."""


class ReadOptions(Conventions, total=False):
    """The keyword arguments of every function that reads results."""

    class_map: Mapping[str, str | None] | None
    """From a class name or id in the results to a class, or to None, which leaves its detections out."""


@dataclass(frozen=True)
class Stated:
    """ReadOptions, validated."""

    class_map: Mapping[str, str | None] = field(default_factory=dict)
    class_ids: ClassIds | None = None
    image_ids: ImageIds | None = None
    box_format: BoxFormat | None = None
    box_scale: str | None = None
    image_size: tuple[float, float] | None = None
    part: Part | None = None

    @classmethod
    def of(cls, options: ReadOptions) -> "Stated":
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        choosable = {"class_ids": ClassIds, "image_ids": ImageIds, "box_format": BoxFormat, "part": Part}
        for key, choices in choosable.items():
            if key in given and given[key] not in get_args(choices):
                raise UqdetError(f"{key} is {given[key]!r}. Give one of {', '.join(get_args(choices))}.")
        if "image_size" in given and not _is_size(given["image_size"]):
            raise UqdetError(f"image_size is not a width and a height from 1 to {MAX_SIDE:,} pixels. Give those.")
        if not isinstance(class_map := given.get("class_map", {}), Mapping):
            raise UqdetError(f"class_map is {class_map!r}. Give a dict, as in {{'auto': 'car'}}.")
        given["class_map"] = {str(name): None if target is None else str(target) for name, target in class_map.items()}
        if "image_size" in given:
            given["image_size"] = tuple(given["image_size"])
        return cls(**given)


def _is_size(given: Any) -> bool:
    try:
        return len(given) == 2 and all(0 < side <= MAX_SIDE for side in given)
    except TypeError:
        return False
