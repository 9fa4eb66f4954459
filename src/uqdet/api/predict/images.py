"""Images as users hand them over (files, folders, arrays or PIL images), and pictures of their predictions."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from uqdet.api.predict.kinds import PICTURE, save_picture
from uqdet.core.errors import UqdetError
from uqdet.core.files import require_writable
from uqdet.core.outputs import require_replaceable
from uqdet.core.progress import counted
from uqdet.io.images.reader import decode, to_rgb
from uqdet.io.images.source import open_source
from uqdet.io.names import distinct_steps
from uqdet.report.draw import draw_detections
from uqdet.tables.detections import Detections
from uqdet.tables.names import is_image

ImageInput = str | os.PathLike[str] | np.ndarray | Image.Image
Picture = Path | np.ndarray | Image.Image


def named_pictures(images: ImageInput | Iterable[ImageInput]) -> tuple[dict[str, Picture], list[str]]:
    """The pictures by name, and remarks on the files in a folder that are no images.

    A file's name is its path below the folder that was given, without the extension. An array or PIL image goes by its
    position. If two given folders or files lead to one name, all paths start at the folder that holds them all.
    """
    is_one = isinstance(images, str | os.PathLike | Image.Image) or (isinstance(images, np.ndarray) and images.ndim < 4)
    found: dict[Path | int, tuple[str, Picture]] = {}
    remarks: list[str] = []
    for position, image in enumerate([images] if is_one else images):  # type: ignore[arg-type]
        if isinstance(image, np.ndarray | Image.Image):
            found[position] = str(position), image
            continue
        path = Path(os.path.abspath(Path(image).expanduser()))  # type: ignore[arg-type]  # noqa: PTH100 (keeps links)
        for file in _files(path, remarks):
            found.setdefault(file, (_text(file.relative_to(path.parent if file == path else path)), file))
    paths = distinct_steps([name for name, _ in found.values()])
    if len(set(paths)) < len(paths):
        top = os.path.commonpath([file.parent for file in found if isinstance(file, Path)])
        paths = distinct_steps([_text(key.relative_to(top)) if isinstance(key, Path) else str(key) for key in found])
    named: dict[str, Picture] = {}
    for steps, (_, picture) in zip(paths, found.values(), strict=True):
        name = "/".join(steps)
        earlier = named.setdefault(name, picture)
        if earlier is not picture and not (
            isinstance(earlier, Path) and isinstance(picture, Path) and earlier.samefile(picture)
        ):
            both = [_text(each) if isinstance(each, Path) else f"image {name}" for each in (earlier, picture)]
            raise UqdetError(f"{' and '.join(both)} would get the same name. Rename one of them.")
    return named, remarks


def pixels_of(picture: Picture) -> np.ndarray:
    """`(height, width, 3)` uint8 RGB."""
    if isinstance(picture, Path):
        try:
            return decode(picture.read_bytes(), _text(picture))
        except OSError as error:
            raise UqdetError(f"{_text(picture)} cannot be read: {error.strerror}.") from None
    if isinstance(picture, Image.Image):
        return to_rgb(picture)
    if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,), (4,)) or not picture.size:
        raise UqdetError(
            f"an image array must be uint8 RGB of shape (height, width, 3), not {picture.dtype} of {picture.shape}."
        )
    return to_rgb(Image.fromarray(picture))


def _files(path: Path, remarks: list[str]) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UqdetError(f"{path} does not exist. Give image files or folders.")
    files = [path / name for name in sorted(open_source(path).names())]
    if others := [_text(file.relative_to(path)) for file in files if not is_image(file.name)]:
        remarks.append(f"{_text(path)}: left out, as they are of no known image type: {', '.join(others)}")
    if len(others) == len(files):
        raise UqdetError(f"{_text(path)} holds no images.")
    return [file for file in files if is_image(file.name)]


def _text(path: Path) -> str:
    """The path as text. A byte that is not UTF-8 is written as in a URL, %E9, since no table can hold it."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", path.as_posix())


def validate_folder(folder: Path, images: Sequence[Path], force: bool = False) -> None:
    """Check the folder for `--draw`. Among the images, its pictures would be read as input the next time."""
    files = {name: file for name, file in named_pictures(images)[0].items() if isinstance(file, Path)}
    given = {path.expanduser().resolve() for path in images}
    taken = {place for file in files.values() for place in (file.parent.resolve(), file.resolve().parent)}
    for target in {(folder / f"{name}.png").parent.resolve() for name in files}:
        if target in taken or given.intersection([target, *target.parents]):
            raise UqdetError(f"--draw: {target} is among the images. Give a folder of its own.")
    require_writable(folder)
    for name in files:
        require_replaceable(folder / f"{name}.png", PICTURE, force)


def write_pictures(detections: Detections, pictures: Mapping[str, Picture], folder: Path) -> None:
    for name in counted(detections.frames["image"], "drawing", "image"):
        save_picture(draw_detections(pixels_of(pictures[name]), detections.select([name])), folder / f"{name}.png")
