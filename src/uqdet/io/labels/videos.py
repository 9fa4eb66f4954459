"""Labels with a file per video: MOTChallenge's, KITTI tracking's and VisDrone's, and which frames each video has."""

import configparser
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from uqdet.core.errors import UqdetError
from uqdet.io.images.source import Source, with_file
from uqdet.io.labels.raw import RawLabels
from uqdet.io.names import folder_of, part_of, part_within
from uqdet.io.text import at, number, read_text
from uqdet.io.tracking import FIRST_FRAME, Layout, Row, frame_name, lines_of, parse, require_few_frames, video_names
from uqdet.tables.names import is_image, video_steps

_MOT17_COPY = re.compile(r"(MOT17-\d\d)-(DPM|FRCNN|SDP)")
"""MOT17 holds each video three times, once for each of its public detectors."""


@dataclass(frozen=True)
class Video:
    name: str
    file: str
    rows: list[tuple[int, Row, list[str]]]
    """Each line's number, what all layouts share of it, and its fields."""
    frames: dict[int, int]
    """From a frame's number in the file to its number in the RawLabels."""


def read_rows(source: Source, name: str, layout: Layout, raw: RawLabels) -> list[tuple[int, Row, list[str]]]:
    rows = []
    for line, fields in lines_of(source, name).items():
        try:
            row = parse(fields, layout)
            if layout != "KITTI tracking" and row.score not in (0, 1, -1):
                raise ValueError(f"it has a score of {row.score:g}, as results do; labels have 0 or 1 there")
            rows.append((line, row, fields))
        except ValueError as error:
            raw.add_odd(f"{source.describe(name)}, line {line}", error)
    return rows


def read_videos(
    source: Source, files: Sequence[str], layout: Layout, images: Sequence[str], raw: RawLabels
) -> Iterator[Video]:
    """Add every frame of each video, also those without a box.

    A video's length comes from seqinfo.ini, else from KITTI's seqmap, else from its images, else from its last box.
    """
    names, pictured, mapped = video_names(source, files), _last_images(images), _seqmap(source)
    originals = [match[1] if (match := _MOT17_COPY.fullmatch(name)) else name for name in names]
    for name, file, original in zip(names, files, originals, strict=True):
        rows, (length, size) = read_rows(source, file, layout, raw), _seqinfo(source, file)
        part, short = part_within(source.path, folder_of(file)), name.rpartition("/")[2]
        numbers = {row.frame for _, row, _ in rows}
        first = min(numbers | {FIRST_FRAME[layout]})
        if length := length or mapped.get(short):
            last: int | None = first + length - 1
        else:
            last = pictured.get((part, short)) or pictured.get(("", short))
        if last is None:
            raw.open_ended.add(name)
        if last is None or not length:
            last = max(numbers | {last or first})
        require_few_frames(len(raw.frames) + last - first + 1, source.describe(file))
        attributes = {"sequence": original if originals.count(original) > 1 else name}
        frames = {n: raw.add_frame(frame_name(name, n), part, file, attributes, size) for n in range(first, last + 1)}
        for line, row, _ in rows:
            if row.frame > last:
                problem = ValueError(f"frame {row.frame} lies beyond the {length:,} frames of {name}")
                raw.add_odd(f"{source.describe(file)}, line {line}", problem)
        yield Video(name, file, [each for each in rows if each[1].frame <= last], frames)


def _seqinfo(source: Source, file: str) -> tuple[int | None, tuple[float, float] | None]:
    """The video's length and size, from the file beside its folder `gt`."""
    if (found := with_file(source, f"{folder_of(file) or '.'}/../seqinfo.ini")) is None:
        return None, None
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        settings.read_file(read_text(source, found).splitlines(), found)
    except configparser.Error as error:
        cause = " ".join(str(error).split())[:160]
        raise UqdetError(f"{source.describe(found)} is not a valid INI file ({cause}). Correct it.") from None
    with at(source.describe(found)):
        keys = ("seqLength", "imWidth", "imHeight")
        texts = {key: settings.get("Sequence", key, fallback="").strip('"') for key in keys}
        length, width, height = (number(text or 0, key) for key, text in texts.items())
    return int(length) if length >= 1 else None, (width, height) if min(width, height) > 0 else None


def _seqmap(source: Source) -> dict[str, int]:
    """The lengths in lines such as `0000 empty 000000 000154`."""
    name = with_file(source, "evaluate_tracking.seqmap.training") or with_file(source, "evaluate_tracking.seqmap")
    lines = re.findall(r"^(\S+) +\S+ +\d+ +(\d{1,9})\s*$", read_text(source, name) if name else "", re.MULTILINE)
    return {video: int(length) for video, length in lines}


def _last_images(images: Sequence[str]) -> dict[tuple[str, str], int]:
    """The highest number among the images of each part and video."""
    last: dict[tuple[str, str], int] = {}
    for image in filter(is_image, images):
        *folders, name = video_steps(image)
        if folders and name.isdecimal():
            key = part_of(folder_of(image)), folders[-1]
            last[key] = max(last.get(key, 0), int(name))
    return last
