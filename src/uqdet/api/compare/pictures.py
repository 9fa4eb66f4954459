"""The images for the crops of objects that only one revision finds."""

import zlib
from collections.abc import Callable, Collection
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.analysis.breakdown import Breakdown
from uqdet.api.compare.sources import Source
from uqdet.api.pictures import FramePictures
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.params import Params
from uqdet.io.images.reader import decode
from uqdet.io.images.source import open_source, read_bytes
from uqdet.study.stages.frames import sources


def image_reader(
    images: Path | None, first: Source, pairs: Collection[Breakdown]
) -> Callable[[str], np.ndarray] | None:
    """A function that reads a frame's image, or None if there are no images.

    It reads the user's `images`, or else a study's own data, if a file is still what the revision saw.
    """
    if not pairs:
        return None
    frames = pd.concat([pair.first.split.labels.frames for pair in pairs]).drop_duplicates("image").set_index("image")
    if images is not None:
        pictures = FramePictures(images, frames.index, next(iter(pairs)).first.split.labels)
        log_remarks(pictures.remarks)
        return pictures.read
    if (revision := first.revision) is None or "checksum" not in frames:
        return None
    params = Params(revision.params)
    try:
        with chdir(revision.folder):  # a study's paths start there
            paths = {name: path.absolute() for name, path in sources(params, "images").items()}
    except UqdetError:  # an old revision may lack the keys, and the figures need no images
        return None
    opened = cache(lambda name: open_source(paths[name]))

    def read(image: str) -> np.ndarray:
        name, file, checksum = frames.loc[[image], ["source", "file", "checksum"]].iloc[0]
        content = read_bytes(opened(name), file)
        if f"{zlib.crc32(content):08x}-{len(content)}" != checksum:
            raise UqdetError(f"{file} has changed since {first.name}.")
        return decode(content, file)

    return read
