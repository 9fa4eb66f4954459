"""What every reader returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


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


def in_memory(name: str, image: np.ndarray, target: np.ndarray) -> Example:
    return Example(name, lambda: image, lambda _: target)
