"""Images as users hand them over: files, folders, arrays or PIL images."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from uqdet.core.errors import UqdetError
from uqdet.data.names import is_image, short_names, steps
from uqdet.images.decode import decode, to_rgb
from uqdet.images.source import open_source

ImageInput = str | os.PathLike[str] | np.ndarray | Image.Image
Picture = Path | np.ndarray | Image.Image


def named_pictures(images: ImageInput | Iterable[ImageInput]) -> dict[str, Picture]:
    """Files go by their stem, with folders where stems repeat. An array or PIL image goes by its position."""
    is_one = isinstance(images, str | os.PathLike | Image.Image) or (isinstance(images, np.ndarray) and images.ndim < 4)
    found: dict[tuple[str, ...], Picture] = {}
    for position, image in enumerate([images] if is_one else images):  # type: ignore[arg-type]
        if isinstance(image, np.ndarray | Image.Image):
            found[(str(position),)] = image
            continue
        for file in _files(Path(image).expanduser().absolute()):  # type: ignore[arg-type]
            earlier = found.setdefault(steps(file.as_posix()), file)
            if isinstance(earlier, Path) and not earlier.samefile(file):
                raise UqdetError(f"{earlier} and {file} would get the same name. Rename one of them.")
    return dict(zip(short_names(list(found)), found.values(), strict=True))


def pixels_of(picture: Picture) -> np.ndarray:
    """`(height, width, 3)` uint8 RGB."""
    if isinstance(picture, Path):
        return decode(picture.read_bytes(), str(picture))
    if isinstance(picture, Image.Image):
        return to_rgb(picture)
    if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,), (4,)) or not picture.size:
        raise UqdetError(
            f"an image array must be uint8 RGB of shape (height, width, 3), not {picture.dtype} of {picture.shape}."
        )
    return to_rgb(Image.fromarray(picture))


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UqdetError(f"{path} does not exist. Give image files or folders.")
    files = [path / name for name in sorted(open_source(path).names()) if is_image(name)]
    if not files:
        raise UqdetError(f"{path} holds no images.")
    return files
