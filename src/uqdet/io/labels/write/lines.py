"""Edits to labels with a line per box: YOLO, KITTI, KITTI tracking, MOTChallenge and VisDrone."""

import json
import re
from collections.abc import Sequence

from uqdet.io.labels.raw import RawLabels
from uqdet.io.labels.write.edit import Corners, Edit
from uqdet.io.text import track_of

_NO_3D = "-1 -1 -1 -1000 -1000 -1000 -10"
_LAYOUTS = {
    "YOLO": (0, 1, "class x y width height"),
    "KITTI": (0, 4, f"class 0.00 3 -10 left top right bottom {_NO_3D}"),
    "KITTI video": (2, 6, f"frame track class 0 3 -10 left top right bottom {_NO_3D}"),
    "MOTChallenge video": (7, 2, "frame track left top width height 1 class 1"),
    "VisDrone": (5, 0, "left top width height 1 class 0 0"),
    "VisDrone video": (7, 2, "frame track left top width height 1 class 0 0"),
}
"""The field of the class, that of the box, and a new line. KITTI's numbers there say "unknown"."""
_WORD = re.compile(r"[^\d.+-]")


def edit_lines(content: bytes, edits: Sequence[Edit], raw: RawLabels) -> bytes:
    """Apply the edits to a text file. Other lines stay byte for byte, and so do an edited line's other fields."""
    encoding = json.detect_encoding(content)
    text = content.decode(encoding)
    lines, end = text.splitlines(keepends=True), "\r\n" if "\r\n" in text else "\n"
    rows = [row for line in lines if (row := line.partition("#")[0].strip())]
    separator = _separator(rows[len(rows) // 2] if rows else "", raw)
    at_class, at_box, blank = _LAYOUTS[f"{raw.format} video" if raw.is_tracking else raw.format]
    split = [row.split(separator) for row in rows]
    next_track = 1 + max((int(t) for row in split if row[1:] and (t := track_of(row[1].strip())) >= 0), default=0)
    added = []
    for edit in edits:
        if edit.entry is None:
            fields, rest = _new_fields(blank.split(), split[-1] if split else [], raw), end
            if raw.is_tracking:
                fields[:2], next_track = [str(int(edit.frame.path.rpartition("/")[2])), str(next_track)], next_track + 1
        else:
            row = lines[edit.entry - 1].partition("#")[0].rstrip()
            fields, rest = row.split(separator), lines[edit.entry - 1][len(row) :]
        if raw.format == "KITTI" and not raw.is_tracking and _WORD.match(fields[1]):  # as in "traffic light"
            fields[:2] = [" ".join(fields[:2])]
        if edit.category is not None and not (raw.format == "MOTChallenge" and _lacks_classes(fields)):
            fields[at_class] = _class_field(edit.category, raw)
        if edit.corners is not None:
            if raw.format == "YOLO" and len(fields) > 6:
                raise ValueError("its lines hold polygons or keypoints, which a detection's box cannot replace")
            fields[at_box : at_box + 4] = _box_fields(edit.corners, edit.frame.size, raw)
        line = "" if edit.removes else (separator or " ").join(fields) + rest
        if edit.entry is None:
            added.append(line)
        else:
            lines[edit.entry - 1] = line
    kept = "".join(lines)
    if added and kept and not kept.endswith(("\n", "\r")):
        kept += end
    return (kept + "".join(added)).encode(encoding)


def _separator(row: str, raw: RawLabels) -> str | None:
    """The separator of a row's fields. None for white space."""
    if ";" in row:
        return ";"
    return None if raw.format in ("YOLO", "KITTI") or re.search(r"\d\s+[-\w]", row) else ","


def _new_fields(blank: list[str], last: list[str], raw: RawLabels) -> list[str]:
    """The fields of a new line, as many as the file's other lines have."""
    if raw.format == "YOLO":
        return blank + ["-1"] * (len(last) - len(blank))  # no track
    if raw.format == "MOTChallenge" and last:
        known = blank[:7] if _lacks_classes(last) else blank
        return (known + ["-1"] * len(last))[: max(len(last), 7)]
    return blank


def _lacks_classes(fields: list[str]) -> bool:
    """Whether a MOTChallenge line has no class. MOT15 has -1 or a position in the world there."""
    return len(fields) < 8 or (fields[7] != "class" and not track_of(fields[7].strip()) >= 0)


def _class_field(category: str, raw: RawLabels) -> str:
    if raw.format == "KITTI":
        return category
    if keys := [key for key, names in raw.category_ids.items() if category in names]:
        return keys[0]
    raise ValueError(f"it has no number for the class {category}")


def _box_fields(corners: Corners, size: tuple[float, float] | None, raw: RawLabels) -> list[str]:
    x1, y1, x2, y2 = corners
    if raw.format == "YOLO":
        width, height = size or (1, 1)
        shares = (x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height
        return [f"{share:.6f}" for share in shares]
    if raw.format == "KITTI":
        return [f"{value:.2f}" for value in corners]
    left, top, right, bottom = map(round, corners)  # both benchmarks' labels are whole pixels
    return [str(value) for value in (left, top, max(right - left, 1), max(bottom - top, 1))]
