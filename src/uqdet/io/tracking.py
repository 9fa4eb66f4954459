"""The text files of MOTChallenge, KITTI tracking and VisDrone, whose labels and results have the same columns.

MOTChallenge     a file per video   frame, track, left, top, width, height, score, class, ...
VisDrone video   a file per video   as MOTChallenge, and then truncation and occlusion
VisDrone         a file per image   left, top, width, height, score, class, truncation, occlusion
KITTI tracking   a file per video   frame, track, class, truncation, occlusion, angle, left, top, right, bottom,
                                    seven 3D values, score
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from uqdet.core.errors import UqdetError
from uqdet.io.images.source import Source
from uqdet.io.names import short_names
from uqdet.io.text import number, read_text, with_plain_numbers

Layout = Literal["MOTChallenge", "VisDrone", "KITTI tracking"]
Lines = dict[int, list[str]]
"""The fields of each line that is not blank or a comment, by its number."""

FIRST_FRAME: dict[Layout, int] = {"MOTChallenge": 1, "KITTI tracking": 0}
SCORE_FIELD: dict[Layout, int] = {"MOTChallenge": 6, "VisDrone": 4, "KITTI tracking": 17}
MAX_FRAMES = 2_000_000
"""The limit for all videos together.

Each frame up to the last gets a row, so one wrong number could fill the memory.
"""
_BOX_FIELD: dict[Layout, int] = {"MOTChallenge": 2, "VisDrone": 0, "KITTI tracking": 6}
_LEAST_FIELDS: dict[Layout, int] = {"MOTChallenge": 7, "VisDrone": 6, "KITTI tracking": 17}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_WHOLE = re.compile(r"-?\d+(\.0*)?|-?\d\.\d+e\+\d+")  # the second as NumPy's savetxt writes them
_HEADER = re.compile(r"\W*frame\w*\W+\w*id\W+(\w*left|x)\W+(\w*top|y)\W+(\w*width|w)\W", re.IGNORECASE)
"""A line that names MOTChallenge's own columns. Any other header is an odd row."""
_QUOTED_COMMA = re.compile(r'"-?[\d.]+,[\d.]+"')
_SAMPLE = 50


class Row(NamedTuple):
    frame: int
    """0 in a file per image."""
    track: float
    """NaN: none."""
    corners: tuple[float, float, float, float]
    score: float
    """In labels, 0 marks a box that is not scored. NaN in KITTI's labels."""


def lines_of(source: Source, name: str) -> Lines:
    return _split(read_text(source, name))[0]


def _split(text: str, most: int | None = None) -> tuple[Lines, bool]:
    """The lines, and whether commas or semicolons separate their fields. Decimal commas become points."""
    if _QUOTED_COMMA.search(text):  # a spreadsheet quotes a number that holds the separator
        text = re.sub(r'("[^"\n]*")|,', lambda match: match[1] or ";", text)
    lines = {
        count: line
        for count, written in enumerate(text.replace('"', "").splitlines()[:most], start=1)
        if (line := written.strip().rstrip(" ,;")) and not line.startswith("#")
    }
    if lines and _HEADER.match(lines[min(lines)]):
        del lines[min(lines)]
    typical = list(lines.values())[len(lines) // 2] if lines else ""
    separator = ";" if ";" in typical else None if re.search(r"\d\s+[-\w]", typical) else ","
    if separator != ",":
        lines = dict(zip(lines, with_plain_numbers("\n".join(lines.values())).split("\n"), strict=True))
    fields = {count: line.split(separator) for count, line in lines.items()}
    return (_less_blank_columns(fields), True) if separator else (fields, False)


def _less_blank_columns(lines: Lines) -> Lines:
    """Drop the columns that are blank in every line. A spreadsheet may leave some, and they would shift the fields."""
    first = next(iter(lines.values()), [])
    blank = [
        at
        for at, field in enumerate(first)
        if not field and not any("".join(each[at : at + 1]) for each in lines.values())
    ]
    if not blank:
        return lines
    return {count: [field for at, field in enumerate(fields) if at not in blank] for count, fields in lines.items()}


def layout_of(source: Source, names: Sequence[str]) -> Layout | None:
    """The layout of most lines at the start of the first file that has any. None for other text, such as YOLO's."""
    for name in names:
        lines, has_commas = _split(read_text(source, name), _SAMPLE)
        if lines:
            is_mot = has_commas or _is_named(name, "gt") or _is_named(name, "det")
            layouts = Counter(_layout([each.strip() for each in fields], is_mot) for fields in lines.values())
            return max(layouts, key=lambda layout: (layouts[layout], layout is not None))
    return None


def _layout(fields: list[str], has_commas: bool) -> Layout | None:
    if len(fields) < 6 or not all(map(_NUMBER.fullmatch, [*fields[:2], *fields[3:6]])):
        return None
    starts_with_ids = all(map(_WHOLE.fullmatch, fields[:2]))
    if not _NUMBER.fullmatch(fields[2]):
        return "KITTI tracking" if starts_with_ids and len(fields) >= 10 else None
    # The fifth field is VisDrone's score, and MOTChallenge's width.
    if float(fields[4]) < 2:
        has_shape = len(fields) == 8 or (has_commas and len(fields) < 8)
        in_pixels = max(map(float, fields[1:4])) > 2
        return "VisDrone" if has_shape and in_pixels and all(map(_WHOLE.fullmatch, fields[5:])) else None
    # With spaces, a polygon in pixels has such numbers too, but never the -1 of an unused field.
    return "MOTChallenge" if starts_with_ids and len(fields) >= 7 and (has_commas or "-1" in fields) else None


def parse(fields: list[str], layout: Layout) -> Row:
    """Parse the fields that all layouts share. Raises ValueError."""
    if len(fields) < _LEAST_FIELDS[layout]:
        raise ValueError(f"it has {len(fields)} fields, and a line of {layout} has at least {_LEAST_FIELDS[layout]}")
    start, at_score = _BOX_FIELD[layout], SCORE_FIELD[layout]
    x, y, right, bottom = (number(field, "a value of the box") for field in fields[start : start + 4])
    corners = (x, y, right, bottom) if layout == "KITTI tracking" else (x, y, x + right, y + bottom)
    score = number(fields[at_score], "the score") if len(fields) > at_score else math.nan
    if layout == "VisDrone":
        return Row(0, math.nan, corners, score)
    frame, track = number(fields[0], "the frame"), number(fields[1], "the track's id")
    if not (frame.is_integer() and 0 <= frame <= MAX_FRAMES):
        raise ValueError(f"the frame is {frame:g}; it must be a whole number from 0 to {MAX_FRAMES:,}")
    return Row(int(frame), track if track >= 0 else math.nan, corners, score)


def whole_number(fields: list[str], position: int) -> int | None:
    """The integer in a field, or None if the field is missing or holds anything else."""
    text = fields[position].strip() if position < len(fields) else ""
    return int(value) if _NUMBER.fullmatch(text) and (value := float(text)).is_integer() else None


def own_files(names: Sequence[str], kind: Literal["gt", "det"]) -> list[str]:
    """The files of labels (`gt`) or of results (`det`). A benchmark's download holds both, and other text."""
    own = [name for name in names if _is_named(name, kind)]
    if kind == "gt":
        own = own or [name for name in names if re.search(r"(^|/)(label_02|annotations)/", name, re.IGNORECASE)]
    others = [name for name in names if not re.search(r"(^|/)seqmaps/|_(summary|detailed)\.txt$", name)]
    return own or [name for name in others if not _is_named(name, "det" if kind == "gt" else "gt")] or others


def _is_named(name: str, kind: str) -> bool:
    return name.rpartition("/")[2].lower() == f"{kind}.txt"


def video_names(source: Source, names: Sequence[str]) -> list[str]:
    """Name each file's video: `MOT17-02/gt/gt.txt` and `MOT17-02.txt` both give `MOT17-02`.

    Namesakes keep the folder that tells them apart.
    """
    top = source.path.absolute()
    paths = []
    for name in names:
        steps = [*top.parent.parts[1:], top.name.removesuffix(".zip"), *name[: -len(".txt")].split("/")]
        *folders, last = steps
        if len(folders) > 1 and folders[-1] in ("gt", "det") and last.lower().startswith(folders[-1]):
            *folders, last, _ = folders
        elif last.lower() in ("gt", "det"):
            *folders, last = folders
        paths.append((*(folder for folder in folders if folder not in ("label_02", "annotations")), last))
    if twice := [name for name, path in zip(names, paths, strict=True) if paths.count(path) > 1]:
        raise UqdetError(f"{source.path}: {twice[0]} and {twice[1]} are of one video. Give one of them.")
    return short_names(paths)


def frame_name(video: str, frame: int) -> str:
    return f"{video}/{frame:06d}"


def require_few_frames(count: int, where: str) -> None:
    if count > MAX_FRAMES:
        raise UqdetError(
            f"{where} brings the frames to {count:,}, over the limit of {MAX_FRAMES:,}. Check its numbers."
        )
