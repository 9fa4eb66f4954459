"""The user's images, found by the names that labels and results give them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.io.images.files import ImageFiles
from uqdet.io.images.reader import FrameReader
from uqdet.io.images.source import open_source
from uqdet.tables.labels import Labels


class FramePictures:
    """The image file of each named frame, and remarks on the frames that have none."""

    def __init__(self, images: str | Path, names: Iterable[str], labels: Labels | None = None) -> None:
        """`images` is a folder or a zip. It must hold at least one of `names`."""
        path, names = Path(images).expanduser(), list(names)
        self.images, self._reader = ImageFiles(open_source(path)), FrameReader({"main": path})
        parts = {} if labels is None or "part" not in labels.frames else labels.frames.set_index("image")["part"]
        self.files = {name: file for name in names if (file := self.images.find(name, parts.get(name, "")))}
        absent = [name for name in names if name not in self.files]
        if absent and not self.files:
            raise UqdetError(f"{path} holds none of the frames, such as {absent[0]}. Give the folder of their images.")
        self.remarks = [f"{path}: {len(absent):,} frames have no image, such as {absent[0]}."] if absent else []

    def read(self, name: str) -> np.ndarray:
        """`(height, width, 3)` uint8 RGB."""
        if name not in self.files:
            raise UqdetError(f"there is no image of {name}.")
        return self._reader.read("main", self.files[name])
