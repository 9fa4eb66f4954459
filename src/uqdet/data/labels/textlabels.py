"""What YOLO and KITTI share: one text file per image, and lists that split the images into parts."""

import re
from collections.abc import Iterator

from uqdet.core.errors import UqdetError
from uqdet.data.names import NameIndex, folder_of
from uqdet.data.text import read_text
from uqdet.images.source import Source

_NOT_LABELS = re.compile(r"(readme.*|licen[cs]e.*|classes|labels|train|val|valid|trainval|test)\.txt", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r"(^|/)label(s|_\d)?(?=/)", re.IGNORECASE)


def label_files(names: list[str]) -> list[str]:
    """The text files in `labels` or `label_2` folders; all text files if there is no such folder."""
    texts = [name for name in names if name.lower().endswith(".txt") and not _NOT_LABELS.fullmatch(_last(name))]
    return [name for name in texts if _LABEL_FOLDER.search(name)] or texts


def image_of(label_file: str) -> str:
    """Where the image lies by convention, less its extension: `labels/a.txt` belongs to `images/a`."""
    return _LABEL_FOLDER.sub(lambda match: f"{match[1]}image{match[2] or ''}", label_file[: -len(".txt")])


def rows_of(source: Source, name: str) -> Iterator[tuple[str, list[str]]]:
    """The place and the fields of each line that is not blank or a comment. Decimal commas become points."""
    for count, line in enumerate(read_text(source, name).splitlines(), start=1):
        if fields := re.sub(r"(?<=\d),(?=\d)", ".", line.partition("#")[0]).split():
            yield f"{source.describe(name)}, line {count}", fields


def listed_images(source: Source, listing: str, images: NameIndex) -> set[str]:
    """The images that a file such as train.txt names, one to a line."""
    lines = [line for line in read_text(source, listing).splitlines() if line.strip()]
    return {image for line in lines for image in images.find(f"{folder_of(listing)}/{line.strip()}")}


def parts_by_image(members: dict[str, set[str]], where: str) -> dict[str, str]:
    """Each image's part, given each part's images. A test part that repeats val is val."""
    for held_out in ("val", "test"):
        if both := members.get("train", set()) & members.get(held_out, set()):
            raise UqdetError(f"{where}: {min(both)} is in both train and {held_out}. Keep each frame in one part.")
    return {image: part for part in ("test", "val", "train") for image in members.get(part, ())}


def _last(path: str) -> str:
    return path.rpartition("/")[2]
