"""KITTI's object labels: type, truncation, occlusion, angle, left, top, right, bottom, then seven 3D values."""

import re

from uqdet.data.labels.raw import RawLabels
from uqdet.data.labels.textlabels import image_of, label_files, listed_images, parts_by_image, rows_of
from uqdet.data.names import NameIndex, folder_of, part_within
from uqdet.data.text import at, number
from uqdet.images.source import Source

_OCCLUDED = {0.0: False, 1.0: True, 2.0: True}  # 3 is "unknown", and DontCare has -1
_NUMBER = re.compile(r"[-+]?\.?\d")


def is_kitti(fields: list[str]) -> bool:
    return len(fields) >= 8 and not _NUMBER.match(fields[0]) and all(map(_NUMBER.match, fields[-4:]))


def read_kitti(source: Source, names: list[str], raw: RawLabels) -> None:
    files = {image_of(name): name for name in label_files(names)}
    parts = _listed_parts(source, names, NameIndex(files))
    for image, name in files.items():
        if parts and image not in parts:
            raw.tally.add("frames", "left out, in no list of train or val images", example=name)
            continue
        frame = raw.add_frame(image, parts.get(image) or part_within(source.path, folder_of(name)), name)
        for place, fields in rows_of(source, name):
            with at(place):
                words = 2 if len(fields) > 15 and not _NUMBER.match(fields[1]) else 1  # as in "traffic light"
                if len(fields) - words not in (14, 15):
                    raise ValueError(f"it has {len(fields)} fields, and a KITTI label has 15")
                _, occlusion, _, *corners = (number(field, "a field") for field in fields[words : words + 7])
                raw.add_box(frame, " ".join(fields[:words]), corners, occluded=_OCCLUDED.get(occlusion))


def _listed_parts(source: Source, names: list[str], images: NameIndex) -> dict[str, str]:
    """KITTI has no validation part of its own; most users add ImageSets/train.txt and val.txt."""
    lists = {part: name for part in ("train", "val") for name in names if f"/{name}".endswith(f"/{part}.txt")}
    if len(lists) < 2:
        return {}
    members = {part: listed_images(source, name, images) for part, name in lists.items()}
    return parts_by_image(members, source.describe(lists["val"]))
