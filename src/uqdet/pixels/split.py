"""A prepared split: images and targets of one size, which are read from the disk as they are needed."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from uqdet.pixels.studies import DataKind

IMAGES, TARGETS, ABOUT = "images.npy", "targets.npy", "about.json"


@dataclass(frozen=True)
class Split:
    names: list[str]
    images: np.ndarray
    """`(images, height, width, channels)` uint8."""
    targets: np.ndarray | None
    """`(images, height, width)` class indices or metres, with VOID. It is `(images, 1, 1)` for an image's class."""
    classes: tuple[str, ...]
    data_kind: DataKind

    @classmethod
    def open(cls, folder: Path) -> "Split":
        about = json.loads((folder / ABOUT).read_bytes())
        images, targets = (
            np.asarray(np.load(path, mmap_mode="r")) if path.exists() else None
            for path in (folder / IMAGES, folder / TARGETS)
        )
        assert images is not None
        return cls(about["names"], images, targets, tuple(about["classes"]), about["data_kind"])

    def __len__(self) -> int:
        return len(self.names)


def fitted(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`(height, width, channels)` uint8 pixels, stretched to `shape`, which has 1 channel for grey or 3."""
    if image.shape == shape:
        return np.ascontiguousarray(image)
    picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).convert("L" if shape[2] == 1 else "RGB")
    return np.array(picture.resize((shape[1], shape[0]), Image.Resampling.BICUBIC)).reshape(shape)


def nearest(values: np.ndarray, size: tuple[int, ...], offsets: tuple[float, float] = (0.5, 0.5)) -> np.ndarray:
    """A map at another size, without mixing values. `offsets` say where in each new cell its value is taken."""
    rows, columns = (
        ((np.arange(new) + offset) * old / new).astype(int)
        for old, new, offset in zip(values.shape, size, offsets, strict=True)
    )
    return values[rows][:, columns]
