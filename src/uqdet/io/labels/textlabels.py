"""What YOLO, KITTI and VOC share: one file per image, and lists that split the images into parts."""

import re
from collections.abc import Iterator

from uqdet.core.errors import UqdetError
from uqdet.io.images.source import Source
from uqdet.io.labels.raw import RawLabels
from uqdet.io.names import NameIndex, folder_of, part_of
from uqdet.io.text import read_text, with_plain_numbers
from uqdet.io.tracking import layout_of

_OTHER_TEXT = re.compile(r"(readme.*|licen[cs]e.*|classes|labels|train|val(id(ation)?)?|trainval|test)\.txt", re.I)
_CVAT_SUBSET = re.compile(r"((?:.*/)?)obj_([^/]+)_data/")
_LABEL_FOLDER = re.compile(r"^(.*/)?label(s|_\d)?(?=/)", re.IGNORECASE)
_RUN = re.compile(r"(^|/)runs/(detect|segment|pose|obb|train|val)/")
_ROW = re.compile(r"\S+( [-+]?\.?\d\S*){4}( .*\d)?")
_LISTS = {"train": ("train",), "val": ("val", "valid"), "test": ("test",), "trainval": ("trainval",)}


def label_files(source: Source, names: list[str], with_runs: bool = False) -> list[str]:
    """The text files in `labels` or `label_2` folders; all text files if there is no such folder.

    Ultralytics' `runs` holds predictions, in folders that are called `labels` too.
    """
    texts = [name for name in names if name.lower().endswith(".txt") and (with_runs or not _RUN.search(name))]
    # CVAT lists the images of obj_NAME_data in NAME.txt, and its user chooses the name.
    lists = {f"{match[1]}{match[2]}.txt" for name in texts if (match := _CVAT_SUBSET.match(name))}
    texts = [name for name in texts if name not in lists]
    texts = [name for name in texts if not _OTHER_TEXT.fullmatch(name.rpartition("/")[2]) or _has_rows(source, name)]
    return [name for name in texts if _LABEL_FOLDER.search(name)] or texts


def image_of(label_file: str) -> str:
    """Where the image lies by convention, less its extension: `labels/a.txt` belongs to `images/a`."""
    return _LABEL_FOLDER.sub(lambda match: f"{match[1] or ''}image{match[2] or ''}", label_file[: -len(".txt")])


def labels_of(image_folder: str) -> str:
    """The folder of labels for a folder of images, by convention: its last step `images` becomes `labels`."""
    return re.sub(r"^(.*/)images(?=/|$)", r"\1labels", image_folder)


def rows_of(source: Source, name: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that is not blank or a comment. Decimal commas become points."""
    text = with_plain_numbers(read_text(source, name))
    for count, line in enumerate(text.splitlines(), start=1):
        if fields := line.partition("#")[0].split():
            yield count, fields


def listed_images(source: Source, listing: str, images: NameIndex) -> set[str]:
    """The images that a file such as train.txt names, one to a line. A namesake in another part is not meant."""
    listed: set[str] = set()
    for line in filter(str.strip, read_text(source, listing).replace("\\", "/").splitlines()):
        part = part_of(folder_of(line).rpartition("/")[2])
        found = images.find(f"{folder_of(listing)}/{line.strip()}")
        listed.update(image for image in found if not part or part_of(folder_of(image)) in ("", part))
    return listed


def listed_parts(source: Source, names: list[str], images: NameIndex, raw: RawLabels) -> dict[str, str]:
    """Each image's part, by train.txt or trainval.txt, and val.txt or test.txt. Empty without two such lists."""
    members: dict[str, set[str]] = {}
    for part, stems in _LISTS.items():
        for name in names:
            if name.rpartition("/")[2].removesuffix(".txt") in stems:
                members.setdefault(part, set()).update(listed_images(source, name, images))
    both = members.pop("trainval", set())
    if not members.get("train"):
        members["train"] = both - members.get("val", set())
    if not members.get("train") or not (members.get("val") or members.get("test")):
        return {}
    return parts_by_image(members, str(source.path), raw)


def parts_by_image(members: dict[str, set[str]], where: str, raw: RawLabels) -> dict[str, str]:
    """Each image's part, given each part's images. An image in several is in the first of val, test and train."""
    for held_out in ("val", "test"):
        if both := members.get("train", set()) & members.get(held_out, set()):
            raw.leak = raw.leak or f"{where}: {min(both)} is in both train and {held_out}"
    return {image: part for part in ("train", "test", "val") for image in members.get(part, ())}


def _has_rows(source: Source, name: str) -> bool:
    """Whether a file such as license_plate_1.txt holds boxes, and not the licence that its name suggests."""
    try:
        first = list(rows_of(source, name))[:1]
        return any(_ROW.fullmatch(" ".join(fields)) for _, fields in first) or layout_of(source, [name]) is not None
    except UqdetError:
        return False
