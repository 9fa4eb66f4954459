"""From changes to a Labels table to the new content of the files that it was read from."""

import copy
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, in_order
from uqdet.core.errors import UqdetError
from uqdet.io.images.source import Source, opened
from uqdet.io.labels.classes import Target, class_key, resolve
from uqdet.io.labels.orientation import on_their_side
from uqdet.io.labels.raw import RawFrame, RawLabels
from uqdet.io.labels.read import name_frames
from uqdet.io.labels.scan import Fallback, scan
from uqdet.io.labels.textlabels import labels_of
from uqdet.io.labels.write.edit import Corners, Edit
from uqdet.io.labels.write.lines import edit_lines
from uqdet.io.labels.write.trees import edit_coco, edit_scalabel, edit_voc
from uqdet.tables.boxes import with_corners
from uqdet.tables.labels import Labels
from uqdet.tables.names import is_image

_SAME = 0.011
"""Pixels. Decisions hold boxes to two decimals."""
_ROUNDING = 1.01
"""Pixels that a format may move a side by."""


@dataclass(frozen=True)
class Change:
    """A label, as its class and box, before and after. One that is added has no `old`, one that is removed no `new`."""

    image: str
    old: tuple[str, Corners] | None
    new: tuple[str, Corners] | None


def changed_files(
    source: Source, fallback: Fallback | None, labels: Labels, changes: Sequence[Change]
) -> dict[str, bytes]:
    """The new content of each file that changes, by its name in the source. It has been read back and checked."""
    raw = scan(source, fallback=fallback)
    if raw.format in ("CVAT", "Label Studio"):
        raise UqdetError(
            f"{source.path}: uqdet does not write {raw.format}'s own format. Export the labels as COCO JSON, review "
            "that, and correct it."
        )
    boxes = _boxes(raw)
    name_frames(raw, raw.boxes(), source.path)
    numbers = defaultdict(list)
    for number, frame in enumerate(raw.frames):
        numbers[frame.image].append(number)  # several, if the frame is listed in several files
    meaning = {
        name: resolve(name, labels.classes, {}, kitti=raw.format == "KITTI")
        for name in [*raw.categories, *raw.declared]
    }
    # YOLO's boxes are fractions, which end at the image's sides whichever way is up.
    is_sized = raw.format != "YOLO" and "width" in labels.frames
    sideways = set(labels.frames["image"][on_their_side(labels)]) if is_sized else set()
    edits: defaultdict[str, list[Edit]] = defaultdict(list)
    taken: list[int] = []
    wanted: list[tuple[object, ...]] = []
    for change in changes:
        if change.image not in numbers:
            raise UqdetError(f"{source.path} has no frame {change.image}. Review these labels again.")
        for number in numbers[change.image]:
            frame, entry, category, corners = raw.frames[number], None, None, None
            if change.old:
                own = boxes[boxes["frame"] == number].drop(index=taken, errors="ignore")
                taken.append(_row_of(change.old, own, meaning, f"{source.path}, frame {change.image}"))
                entry = raw.entries[taken[-1]]
            if change.new:
                label, box = change.new
                if not change.old or label != change.old[0]:
                    category = _spelling(label, meaning)
                if not change.old or box != change.old[1]:
                    corners = box = box if raw.overhang or change.image in sideways else _within(box, frame)
                wanted.append((number, category or boxes.loc[taken[-1], "category"], *box))
            edits[_file_of(frame, raw)].append(Edit(frame, entry, category, corners))
    present = set(source.names())
    files = {name: _edited(source, name, name in present, own, raw) for name, own in edits.items()}
    _require_as_meant(source, fallback, files, raw, boxes.drop(index=taken), wanted)
    return files


def _boxes(raw: RawLabels) -> pd.DataFrame:
    """The raw labels' boxes, with their corners in order."""
    boxes = raw.boxes()
    table = boxes[["frame", "category", "ignore"]].astype({"category": object})
    return with_corners(table, in_order(boxes[CORNERS].to_numpy(float)))


def _row_of(old: tuple[str, Corners], boxes: pd.DataFrame, meaning: Mapping[str, Target], where: str) -> int:
    """Find the row of the label that a change is about. Of exact copies, it takes the last."""
    fits = (np.abs(boxes[CORNERS].to_numpy() - old[1]) <= _SAME).all(axis=1) & ~boxes["ignore"].to_numpy(bool)
    rows = [row for row in boxes.index[fits] if meaning[boxes.loc[row, "category"]] == Target(old[0])]
    if not rows:
        raise UqdetError(f"{where} has no {old[0]} at {list(old[1])}. Review these labels again.")
    return int(rows[-1])


def _spelling(label: str, meaning: Mapping[str, Target]) -> str:
    """The files' own word for a class, such as `pedestrian` for `person`."""
    own = [name for name, target in meaning.items() if target == Target(label)]
    return max(own, key=lambda name: (name == label, class_key(name) == class_key(label)), default=label)


def _within(box: Corners, frame: RawFrame) -> Corners:
    """Clip a box to its frame. One that lies mostly beyond the stated size is of a photo on its side, and stays."""
    x1, y1, x2, y2 = np.clip(box, 0, np.tile(frame.size or (np.inf, np.inf), 2)).tolist()
    return (x1, y1, x2, y2) if 2 * (x2 - x1) * (y2 - y1) > (box[2] - box[0]) * (box[3] - box[1]) else box


def _file_of(frame: RawFrame, raw: RawLabels) -> str:
    """The name of the frame's label file. A YOLO image without objects may have none yet, and gets a new name."""
    if raw.format == "YOLO" and is_image(frame.origin):
        folder, _, name = f"/{frame.origin}".rpartition("/")
        return f"{labels_of(folder)}/{name.rpartition('.')[0]}.txt".lstrip("/")
    return frame.origin


def _edited(source: Source, name: str, exists: bool, edits: list[Edit], raw: RawLabels) -> bytes:
    content = b""
    if exists:
        with opened(source, name) as file:
            content = file.read()
    edits = list({(edit.frame.path, edit.entry, edit.category, edit.corners): edit for edit in edits}.values())
    try:
        if raw.format == "COCO":
            return edit_coco(content, edits, raw.category_ids)
        if raw.format == "BDD100K":
            return edit_scalabel(content, edits)
        return edit_voc(content, edits) if raw.format == "VOC" else edit_lines(content, edits, raw)
    except ValueError as error:
        raise UqdetError(
            f"{source.describe(name)} cannot be corrected: {error}. Decide `unsure` on {edits[0].frame.image}, and "
            "correct it in a labelling tool."
        ) from None


def _require_as_meant(
    source: Source,
    fallback: Fallback | None,
    files: Mapping[str, bytes],
    raw: RawLabels,
    kept: pd.DataFrame,
    wanted: list[tuple[object, ...]],
) -> None:
    """Read the new files back, and refuse them unless they hold the decided boxes.

    Files come in more layouts than the writers know, and a wrong label is worse than a refusal.
    """
    again = scan(_with_files(source, files), fallback=fallback)
    new = pd.DataFrame(wanted, columns=["frame", "category", *CORNERS])
    meant, found = _by_frame(raw, [kept, new], files), _by_frame(again, [_boxes(again)], files)
    for key in sorted(meant.keys() | found.keys()):
        one, other = np.array(meant.get(key, [])).reshape(-1, 4), np.array(found.get(key, [])).reshape(-1, 4)
        close = (np.abs(one[:, None] - other) <= _ROUNDING).all(axis=2)
        if len(one) != len(other) or not (close.any(axis=0).all() and close.any(axis=1).all()):
            raise UqdetError(
                f"{source.describe(key[0])} has a layout that uqdet cannot write: {key[1]} would not read back as "
                "decided. Export the labels as COCO JSON, review that, and correct it."
            )


def _by_frame(
    raw: RawLabels, tables: list[pd.DataFrame], files: Mapping[str, bytes]
) -> dict[tuple[str, str, str], list[list[float]]]:
    """The corners in these files, by file, frame and category."""
    numbers = [number for number, frame in enumerate(raw.frames) if _file_of(frame, raw) in files]
    found = defaultdict(list)
    for table in tables:
        rows = table.loc[table["frame"].isin(numbers), ["frame", "category", *CORNERS]]
        for number, category, *corners in rows.itertuples(index=False):
            found[_file_of(raw.frames[number], raw), raw.frames[number].path, category].append(corners)
    return found


def _with_files(source: Source, files: Mapping[str, bytes]) -> Source:
    """The source as it would be. It keeps its path and its kind, since frames are named by those."""

    def stream(name: str) -> IO[bytes]:
        return io.BytesIO(files[name]) if name in files else source.stream(name)

    def size(name: str) -> int:
        return len(files[name]) if name in files else source.size(name)

    view = copy.copy(source)
    vars(view).update(stream=stream, size=size, names=lambda: sorted({*source.names(), *files}))
    return view
