"""What every reader returns."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.data.names import part_of


@dataclass(frozen=True)
class Example:
    name: str
    image: Callable[[], np.ndarray]
    """Reads `(height, width, channels)` uint8 pixels."""
    target: Callable[[tuple[int, ...]], np.ndarray] | None
    """Given the image's height and width, reads class indices or metres, with VOID. An image's class is `(1, 1)`."""
    target_file: str = ""
    """For messages."""


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, list[Example]]
    """`train`, and `val` and `test` if the data has them. Neighbouring frames are neighbours here."""
    classes: tuple[str, ...] = ()
    is_jpeg: bool = False
    remarks: tuple[str, ...] = ()
    """What was decided for the user, in sentences for the report."""


def in_memory(name: str, image: np.ndarray, target: np.ndarray) -> Example:
    return Example(name, lambda: image, lambda _: target)


def split_named(folder: str) -> str:
    """train, val or test, from a name such as `training_set` or `val2017`. Otherwise ""."""
    return part_of(folder).replace("pretrain", "")


def require_one_folder(folders: Collection[str]) -> None:
    """Of the images that no folder assigns to a split. One of several folders may be the user's test set."""
    if len(folders) > 1:
        first, second, *_ = sorted(folders)
        raise UqdetError(
            f"{first} and {second} both hold images, and name no split. Call them train, val or test, or merge them."
        )
