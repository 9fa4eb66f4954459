"""VisDrone's annotations of images and of videos, by its toolkit's rules on what is ignored."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from uqdet.core.boxes import area, intersection
from uqdet.io.images.source import Source
from uqdet.io.labels.raw import RawLabels
from uqdet.io.labels.videos import Video, read_rows
from uqdet.io.names import folder_of, part_of, part_within
from uqdet.io.tracking import Row, whole_number

_REGION, _OTHERS = "ignored region", "others"
_CLASSES = ["pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor"]
_NAMES = dict(enumerate([_REGION, *_CLASSES, _OTHERS]))
_Line = tuple[int, Row, list[str]]
"""A line's number, what all layouts share of it, and its fields from the class on."""


def is_visdrone(videos: Sequence[Video]) -> bool:
    """Whether the lines end as VisDrone's do. MOT15 has ten fields too, but ends them with -1 or a position."""
    ends = [
        [whole_number(fields, at) for at in range(7, len(fields))]
        for video in videos
        for _, _, fields in video.rows[:100]
    ]
    fitting = sum(len(end) == 3 and end[0] in _NAMES and {*end[1:]} <= {0, 1, 2} for end in ends)
    return 2 * fitting > len(ends) and not any(video.file.endswith("gt.txt") for video in videos)


def read_visdrone_images(source: Source, files: Sequence[str], raw: RawLabels) -> None:
    _declare(raw)
    for name in files:
        image = re.sub(r"(^|/)annotations/", r"\1images/", name[: -len(".txt")])
        frame = raw.add_frame(image, part_within(source.path, folder_of(name)) or part_of(source.path.stem), name)
        lines = [(line, row, fields[5:]) for line, row, fields in read_rows(source, name, "VisDrone", raw)]
        _read_frame(lines, frame, source.describe(name), raw)


def read_visdrone_videos(source: Source, videos: Sequence[Video], raw: RawLabels) -> None:
    _declare(raw)
    for video in videos:
        frames = defaultdict(list)
        for line, row, fields in video.rows:
            frames[video.frames[row.frame]].append((line, row, fields[7:]))
        for frame, lines in frames.items():
            _read_frame(lines, frame, source.describe(video.file), raw)


def _declare(raw: RawLabels) -> None:
    raw.declared += _CLASSES
    raw.category_ids = {str(key): {name} for key, name in _NAMES.items() if name in _CLASSES}


def _read_frame(lines: Iterable[_Line], frame: int, where: str, raw: RawLabels) -> None:
    """Add one frame's boxes, and leave out objects that lie at least half within an ignored region."""
    boxes = []
    for line, row, fields in lines:
        key, occlusion = whole_number(fields, 0), whole_number(fields, 2)
        if key is not None and key in _NAMES:
            boxes.append((row, _NAMES[key], None if occlusion is None else occlusion > 0, line))
        else:
            raw.add_odd(f"{where}, line {line}", ValueError("its class is none of VisDrone's, 0 to 11"))
    corners = np.array([row.corners for row, *_ in boxes]).reshape(-1, 4)
    regions = corners[np.array([name == _REGION for _, name, *_ in boxes], bool)]
    covered = intersection(corners, regions).max(axis=1, initial=0)
    for (row, name, occluded, line), is_covered in zip(
        boxes, (covered > 0) & (covered >= area(corners) / 2), strict=True
    ):
        if is_covered and name != _REGION:
            raw.tally.add("boxes", "left out, within an ignored region")
        else:
            raw.add_box(frame, name, row.corners, not row.score, occluded, track=row.track, entry=line)
