"""MOTChallenge's gt.txt, by the benchmark's rules on what is scored."""

import re
from collections.abc import Iterator

from uqdet.io.images.source import Source, with_file
from uqdet.io.labels.raw import RawLabels
from uqdet.io.labels.videos import Video
from uqdet.io.names import folder_of
from uqdet.io.text import number, read_text
from uqdet.io.tracking import Row, whole_number

PEDESTRIAN = "pedestrian"
_DISTRACTORS = (2, 7, 8, 12)
"""A person on a vehicle, a static person, a distractor and a reflection."""
_MOT20_DISTRACTORS = (*_DISTRACTORS, 6)
"""And a vehicle without a motor."""
_NOT_SCORED = "left out, not scored in MOTChallenge"


def read_mot(source: Source, videos: list[Video], raw: RawLabels) -> None:
    """Add the videos' boxes to `raw`.

    The benchmark scores pedestrians alone, and other data in its format may have classes of its own.
    """
    boxes = [(video, *box) for video in videos for box in _boxes(video, source.describe(video.file), raw)]
    scored = {key for _, _, row, key, _ in boxes if row.score}
    names = {video.file: _class_names(source, video.file) for video in videos}
    is_named_so = all(re.match(r"MOT\d\d-", video.name) for video in videos)
    is_benchmark = not any(names.values()) and (scored <= {1} or is_named_so)
    if not any(names.values()):
        names = dict.fromkeys(names, {1: PEDESTRIAN} if is_benchmark else {key: str(key) for key in sorted(scored)})
    for key, name in dict.fromkeys(pair for own in names.values() for pair in own.items()):
        raw.declared.append(name)
        raw.category_ids.setdefault(str(key), set()).add(name)
    for video, line, row, key, occluded in boxes:
        if is_benchmark:
            is_distractor = key in (_MOT20_DISTRACTORS if video.name.startswith("MOT20") else _DISTRACTORS)
            category = PEDESTRIAN if is_distractor or (key == 1 and row.score) else None
        else:
            is_distractor, category = not row.score, names[video.file].get(key, str(key))
        if category is None:
            raw.tally.add("boxes", _NOT_SCORED)
        else:
            frame = video.frames[row.frame]
            raw.add_box(
                frame,
                category,
                row.corners,
                is_distractor,
                occluded,
                track=row.track,
                distractor=is_distractor,
                entry=line,
            )


def _boxes(video: Video, where: str, raw: RawLabels) -> Iterator[tuple[int, Row, int, bool | None]]:
    """Each line, its row, its class, and whether it is occluded. MOT15 has -1 or a position for the last two."""
    keys = [whole_number(fields, 7) for _, _, fields in video.rows]
    has_classes = 2 * sum(key is not None and key >= 0 for key in keys) > len(keys)
    for (line, row, fields), key in zip(video.rows, keys, strict=True):
        if not has_classes:
            yield line, row, 1, None
        elif key is None:
            raw.add_odd(f"{where}, line {line}", ValueError("its class is missing, or is no whole number"))
        else:
            try:
                visibility = number(fields[8], "the visibility")
            except (ValueError, IndexError):  # the box is good without it
                visibility = -1
            yield line, row, key, visibility < 1 if visibility >= 0 else None


def _class_names(source: Source, file: str) -> dict[int, str]:
    """Read the class names by id from CVAT's labels.txt beside gt.txt, which counts them from 1."""
    listing = with_file(source, f"{folder_of(file) or '.'}/labels.txt")
    lines = read_text(source, listing).splitlines() if listing and listing != file else []
    return dict(enumerate(filter(None, map(str.strip, lines)), start=1))
