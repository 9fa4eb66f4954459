"""KITTI's object labels: type, truncation, occlusion, angle, left, top, right, bottom, then seven 3D values.

Its tracking labels put the frame and the track's id before these.
"""

import re
from collections.abc import Collection

from uqdet.io.images.source import Source
from uqdet.io.labels.classes import KITTI_NEIGHBOURS, class_key
from uqdet.io.labels.raw import RawLabels
from uqdet.io.labels.textlabels import image_of, label_files, listed_parts, rows_of
from uqdet.io.labels.videos import Video
from uqdet.io.names import NameIndex, folder_of, part_within
from uqdet.io.text import number

_OCCLUDED = {0.0: False, 1.0: True, 2.0: True}  # 3 is "unknown", and DontCare has -1
_NUMBER = re.compile(r"[-+]?\.?\d")


def is_kitti(fields: list[str]) -> bool:
    return len(fields) >= 8 and not _NUMBER.match(fields[0]) and all(map(_NUMBER.match, fields[-4:]))


def read_kitti(source: Source, names: list[str], raw: RawLabels) -> None:
    files = {image_of(name): name for name in label_files(source, names)}
    # KITTI has no validation part of its own, so most users add ImageSets/train.txt and val.txt. Their test.txt
    # lists other frames, whose numbers start again from 0.
    parts = listed_parts(source, [name for name in names if not name.endswith("test.txt")], NameIndex(files), raw)
    for image, name in files.items():
        if parts and image not in parts:
            raw.tally.add("frames", "left out, in no list of train or val images", example=name)
            continue
        frame = raw.add_frame(image, parts.get(image) or part_within(source.path, folder_of(name)), name)
        for line, fields in rows_of(source, name):
            try:
                words = 2 if len(fields) > 15 and not _NUMBER.match(fields[1]) else 1  # as in "traffic light"
                if len(fields) - words not in (14, 15):
                    raise ValueError(f"it has {len(fields)} fields, and a KITTI label has 15")
                _, occlusion, _, *corners = (number(field, "a field") for field in fields[words : words + 7])
                raw.add_box(frame, " ".join(fields[:words]), corners, occluded=_OCCLUDED.get(occlusion), entry=line)
            except ValueError as error:
                raw.add_odd(f"{source.describe(name)}, line {line}", error)


def read_kitti_tracking(source: Source, videos: list[Video], raw: RawLabels) -> None:
    used = {fields[2] for video in videos for _, _, fields in video.rows}
    names = {name: tracking_class(name, used) for name in used}
    for video in videos:
        for line, row, fields in video.rows:
            try:
                occluded = _OCCLUDED.get(number(fields[4], "the occlusion"))
            except ValueError as error:
                raw.add_odd(f"{source.describe(video.file)}, line {line}", error)
                continue
            name, frame = names[fields[2]], video.frames[row.frame]
            is_neighbour = class_key(name) in KITTI_NEIGHBOURS
            raw.add_box(
                frame, name, row.corners, occluded=occluded, track=row.track, distractor=is_neighbour, entry=line
            )


def tracking_class(name: str, used: Collection[str]) -> str:
    """Rename KITTI tracking's `Person`, which beside `Pedestrian` means one who sits."""
    return "Person_sitting" if name == "Person" and "Pedestrian" in used else name
