"""The images of a data set: which file a label means, and how large it is."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from uqdet.core.errors import UqdetError
from uqdet.io.images.reader import IMAGE_FORMATS
from uqdet.io.images.source import Source, open_source, opened
from uqdet.io.names import NameIndex, folder_of, part_of
from uqdet.tables.names import is_image, steps

# BDD100K's 10k folder repeats names of 100k, and KITTI's image_3 is the other camera.
_PREFERRED_FOLDERS = {"100k", "images", "image_2", "image_02"}
QUARTER_TURNS = (5, 6, 7, 8)
"""The EXIF orientations of an image that is stored on its side."""


class Header(NamedTuple):
    size: tuple[float, float]
    """Width and height of the upright image."""
    orientation: int
    """EXIF's, from 1 (stored upright) to 8."""


class ImageFiles:
    def __init__(self, source: Source, checksums: Mapping[str, str] | None = None) -> None:
        """`checksums`, where they are known, list the files and show which namesakes are copies."""
        self.source = source
        self.checksums = checksums or {}
        self.names = list(self.checksums) or [name for name in source.names() if is_image(name)]
        self._index = NameIndex(self.names)
        self._headers: dict[str, Header | None] = {}

    def find(self, path: str, part: str = "") -> str | None:
        """The file for an image as the labels name it. Among namesakes, one in a folder of the frame's part."""
        files = self.find_all(path, part)
        self._require_one(path, files)
        return files[0] if files else None

    def find_all(self, path: str, part: str = "") -> list[str]:
        """As `find`, with the files that differ only in their extension: in YOLO, a.txt labels a.jpg and a.png."""
        # Numbered frames start again in each part, so a namesake from another part is another image.
        stated = part_of(folder_of(path))
        files = self._index.find(path)
        files = [file for file in files if not stated or part_of(folder_of(file)) in ("", stated, part)]
        if len(files) <= 1:
            return files

        def fit(file: str) -> tuple[bool, int, bool]:
            same_extension = file.rpartition(".")[2] == path.rpartition(".")[2]
            preferred = len(_PREFERRED_FOLDERS.intersection(steps(file)))
            return part_of(folder_of(file)) == (stated or part), preferred, same_extension

        top = max(map(fit, files))
        best = [file for file in files if fit(file) == top]
        twins = [file for file in best if steps(file) == steps(best[0])]
        self._require_one(path, [best[0], *(file for file in best if file not in twins)])
        return twins

    def _require_one(self, path: str, files: list[str]) -> None:
        if len({self.checksums.get(file, file) for file in files}) > 1:
            raise UqdetError(
                f"{self.source.path}: the frame {path} may be {files[0]} or {files[1]}. Remove one of them."
            )

    def size_of(self, file: str) -> tuple[float, float] | None:
        """Width and height after EXIF rotation. None if the file is missing or is no image."""
        header = self._headers[file] = self._read_header(file, whole=True)
        return header.size if header else None

    def header_of(self, path: str, part: str = "") -> Header | None:
        """Read the size and orientation of an image as the labels name it.

        None unless exactly one file is that image.
        """
        try:
            file = self.find(path, part) or ""
        except UqdetError:
            return None
        return self._headers.get(file) or self._read_header(file, whole=False)

    def _read_header(self, file: str, whole: bool) -> Header | None:
        """Read an image's size and EXIF tag. A PNG's tag may follow its pixels, and is found only with `whole`."""
        if not is_image(file):
            return None
        try:
            with opened(self.source, file) as content, Image.open(content, formats=IMAGE_FORMATS) as image:
                exif = image.getexif() if whole or image.format != "PNG" else Image.Image.getexif(image)
                tag = exif.get(ExifTags.Base.Orientation)
                upright = image.format == "TIFF" or tag not in QUARTER_TURNS  # Pillow turns a TIFF's size by itself
                return Header(
                    image.size if upright else (image.height, image.width), int(tag or 1) if tag in range(1, 9) else 1
                )
        except (OSError, ValueError, SyntaxError, RuntimeError, UqdetError, Image.DecompressionBombError):
            return None


def open_images(path: str | Path) -> ImageFiles:
    """List the images of a folder or a zip that the user named."""
    return ImageFiles(open_source(Path(path).expanduser()))
