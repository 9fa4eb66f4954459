"""Image files as people have them, decoded to one kind of array, and frames read from their folder or archive."""

import io
import logging
import os
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from uqdet.core.errors import UqdetError
from uqdet.io.images.source import Source, open_source, read_bytes

MAX_PIXELS = 80_000_000

# The content decides the format, not the suffix. Pillow knows more, but some of those run other programs.
IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "PPM")

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS refuses these files
logging.getLogger("PIL").addHandler(logging.NullHandler())  # it logs some of the faults that it raises


def decode(content: bytes, name: str) -> np.ndarray:
    """`(height, width, 3)` uint8 RGB. `name` is for messages."""
    too_large = UqdetError(f"{name} has more than {MAX_PIXELS:,} pixels. Scale it down or cut it into tiles.")
    try:
        with Image.open(io.BytesIO(content), formats=IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            return to_rgb(image)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise UqdetError(
            f"{name} is not a JPEG, PNG, BMP, TIFF, WebP, AVIF or PPM image. Replace or remove it."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:  # the last from the AVIF decoder
        raise UqdetError(f"{name} cannot be decoded ({error}). Replace or remove it.") from None


def to_rgb(image: Image.Image) -> np.ndarray:
    """`(height, width, 3)` uint8 RGB, upright as a viewer shows it: EXIF rotation is applied. Alpha is dropped."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow's own conversion would clip at 255
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":
        grey = np.nan_to_num(np.asarray(image))
        image = Image.fromarray((grey * (255 if grey.max() <= 1 else 1)).round().clip(0, 255).astype(np.uint8))
    elif image.mode == "P":
        image = image.convert("RGBA")
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


class FrameReader:
    """Reads the `source` and `file` of a prepared frame. Threads may share one; it survives pickling and forking."""

    def __init__(self, sources: Mapping[str, Path]) -> None:
        self.sources = dict(sources)
        self._per_process: dict[int, tuple[threading.Lock, dict[str, Source]]] = {}

    def __reduce__(self) -> tuple[type, tuple[dict[str, Path]]]:
        return FrameReader, (self.sources,)

    def read(self, source: str, file: str) -> np.ndarray:
        """`(height, width, 3)` uint8 RGB."""
        # A forked worker must not share its parent's position in an archive, nor inherit a held lock.
        lock, opened = self._per_process.setdefault(os.getpid(), (threading.Lock(), {}))
        with lock:
            if source not in opened:
                opened[source] = open_source(self.sources[source])
            content = read_bytes(opened[source], file)
        return decode(content, opened[source].describe(file))
