"""What a user may say outright about a file of results. The commands' flags bear the same names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, get_args

from uqdet.core.errors import UqdetError
from uqdet.tables.conventions import BoxFormat

ClassIds = Literal["labels", "from-0", "from-1", "labels+1", "labels-1", "coco91", "coco80", "coco80+1"]
ImageIds = Literal["labels", "stems"]
MergeMethod = Literal["dropout", "augmentation", "ensemble"]


class Conventions(TypedDict, total=False):
    """None leaves the choice to the file and the labels."""

    class_ids: ClassIds | None
    image_ids: ImageIds | None
    box_format: BoxFormat | None
    box_scale: str | None
    """`pixels`, `fractions`, a factor, or the detector's input: `640x640`, `fit:1333x800`, `letterbox:640x640`."""
    image_size: tuple[float, float] | None
    """Width and height of the images whose size neither the labels nor the results give."""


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

    @classmethod
    def of(cls, options: ReadOptions) -> "Stated":
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        for key, choices in {"class_ids": ClassIds, "image_ids": ImageIds, "box_format": BoxFormat}.items():
            if key in given and given[key] not in get_args(choices):
                raise UqdetError(f"{key} is {given[key]!r}. Give one of {', '.join(get_args(choices))}.")
        if "image_size" in given and not _is_size(given["image_size"]):
            raise UqdetError(f"image_size is {given['image_size']!r}. Give a width and a height in pixels.")
        if not isinstance(class_map := given.get("class_map", {}), Mapping):
            raise UqdetError(f"class_map is {class_map!r}. Give a dict, as in {{'auto': 'car'}}.")
        given["class_map"] = {str(name): None if target is None else str(target) for name, target in class_map.items()}
        if "image_size" in given:
            given["image_size"] = tuple(given["image_size"])
        return cls(**given)


def _is_size(given: Any) -> bool:
    try:
        return len(given) == 2 and min(given) > 0
    except TypeError:
        return False
