"""MOTChallenge's gt.txt, by the benchmark's rules on what is scored."""

from uqdet.io.images.source import Source, with_file
from uqdet.io.labels.raw import RawLabels
from uqdet.io.labels.videos import Video
from uqdet.io.names import folder_of
from uqdet.io.text import number, read_text

PEDESTRIAN = "pedestrian"
_DISTRACTORS = (2, 7, 8, 12)
"""A person on a vehicle, a static person, a distractor and a reflection."""
_MOT20_DISTRACTORS = (*_DISTRACTORS, 6)
"""And a vehicle without a motor."""
_NOT_SCORED = "left out, not scored in MOTChallenge"


def read_mot(source: Source, videos: list[Video], raw: RawLabels) -> None:
    """The benchmark scores pedestrians alone. Other data in its format may have classes of its own."""
    boxes = []
    for video in videos:
        for line, row, fields in video.rows:
            try:
                # MOT15 has no classes, and a position in the world in their place.
                key, visibility = (number(field, "a field") for field in fields[7:9]) if len(fields) == 9 else (1, -1)
                key = number(fields[7], "the class") if len(fields) == 8 else key
                boxes.append((video, row, 1 if key == -1 else int(key), visibility < 1 if visibility >= 0 else None))
            except ValueError as error:
                raw.add_odd(f"{source.describe(video.file)}, line {line}", error)
    scored = {key for _, row, key, _ in boxes if row.score}
    names = {video.file: _class_names(source, video.file) for video in videos}
    is_benchmark = not any(names.values()) and (scored <= {1} or all(each.name.startswith("MOT") for each in videos))
    if not any(names.values()):
        names = dict.fromkeys(names, {1: PEDESTRIAN} if is_benchmark else {key: str(key) for key in sorted(scored)})
    for key, name in dict.fromkeys(pair for own in names.values() for pair in own.items()):
        raw.declared.append(name)
        raw.category_ids.setdefault(str(key), set()).add(name)
    for video, row, key, occluded in boxes:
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
                frame, category, row.corners, is_distractor, occluded, track=row.track, distractor=is_distractor
            )


def _class_names(source: Source, file: str) -> dict[int, str]:
    """CVAT lists the classes in labels.txt beside gt.txt, and counts them from 1."""
    listing = with_file(source, f"{folder_of(file) or '.'}/labels.txt")
    lines = read_text(source, listing).splitlines() if listing and listing != file else []
    return dict(enumerate(filter(None, map(str.strip, lines)), start=1))
