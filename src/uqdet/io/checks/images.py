"""Which labelled frame each image of the results is: by the labels' ids or by file name, and in which part."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.io.checks.boxes import plain_reading
from uqdet.io.checks.evidence import Meeting, Pairs, confident
from uqdet.io.names import NameIndex, folder_of, part_of, steps, suffix_of
from uqdet.io.results.align import with_sizes_of
from uqdet.io.results.boxformats import boxes_as, corner_array, sizes_of
from uqdet.io.results.coco import image_keys
from uqdet.io.results.options import Stated
from uqdet.io.results.raw import RawDetections
from uqdet.tables.labels import Labels
from uqdet.tables.names import renamed

_Matches = dict[str, list[str]]
"""From each name or id in the results to the frames that it may mean."""
_Reading = dict[str, str]
_PAIRS = 100_000


def fit_images(raw: RawDetections, labels: Labels, stated: Stated) -> RawDetections:
    by_name = _by_name(list(raw.frames["image"]), labels)
    ids, keys = getattr(labels, "image_ids", {}), image_keys(raw)
    by_id = by_name | {text: sorted(ids.get(key, ())) for text, key in keys.items() if key in ids or key.isdigit()}
    if not ids or by_id == by_name:
        reading, remarks = _in_one_part(by_name, raw, labels, stated)
    else:
        reading, remarks = _id_or_stem(by_id, by_name, raw, labels, stated)
    _require_distinct(reading, raw.where)
    rows = raw.rows.assign(image=renamed(raw.rows["image"], reading))
    frames = raw.frames.assign(image=raw.frames["image"].map(reading).astype("str")).drop_duplicates("image")
    return replace(raw, rows=rows, frames=frames, image_is_id=None, remarks=(*raw.remarks, *remarks))


def _by_name(names: list[str], labels: Labels) -> _Matches:
    index, exact = NameIndex(labels.frames["image"]), set(labels.frames["image"])
    found = {name: [name] if name in exact else index.find(name) for name in names}
    for name, matches in found.items():
        # Of two images with one name, the folder says which is meant: val2017/0001.jpg is the one in val.
        if len(matches) > 1 and (part := part_of(folder_of(name))):
            found[name] = [match for match in matches if part_of(folder_of(match)) == part] or matches
    return found


def _id_or_stem(
    by_id: _Matches, by_name: _Matches, raw: RawDetections, labels: Labels, stated: Stated
) -> tuple[_Reading, list[str]]:
    """Ultralytics writes the number in a file's name as its image_id, whatever id the labels give it."""
    if stated.image_ids == "stems":
        return _in_one_part(by_name, raw, labels, stated)
    stems_fit = all(by_name.values())
    if unknown := [text for text, matches in by_id.items() if not matches and text.isdigit()]:
        if stems_fit and not stated.image_ids:
            reading, remarks = _in_one_part(by_name, raw, labels, stated)
            known = {text: matches[0] for text, matches in by_id.items() if len(matches) == 1}
            if not _clearly_better(known, reading, raw, labels, stated):
                remark = f"image_id {unknown[0]} is no id of the labels, so image_id is read as the file's name"
                return reading, [f"{remark} (--image-ids stems).", *remarks]
        place = raw.place(int((raw.rows["image"] == unknown[0]).argmax()))
        raise UqdetError(
            f"{place}: image_id {int(unknown[0])} is not an image of the labels, so they may not belong together. "
            "Correct or remove it."
        )
    reading, remarks = _in_one_part(by_id, raw, labels, stated)
    named = {text: matches for text, matches in by_name.items() if matches}
    for other in _per_part(named, labels).values():
        if _clearly_better(other, reading, raw, labels, stated):
            problem = (
                "the boxes fit the labels far better if image_id is the number in a file's name, not the labels' id"
            )
            if not stated.image_ids:
                raise UqdetError(f"{raw.where}: {problem}. Give --image-ids stems, or --image-ids labels to insist.")
            return reading, [*remarks, f"{problem} (--image-ids stems)."]
    return reading, remarks


def _in_one_part(found: _Matches, raw: RawDetections, labels: Labels, stated: Stated) -> tuple[_Reading, list[str]]:
    """Where parts number their frames alike, the results are taken to be of one part."""
    if unknown := [name for name, matches in found.items() if not matches]:
        raise UqdetError(
            f"{raw.where}: {len(unknown):,} of its {len(found):,} images are not in the labels, such as {unknown[0]} "
            f"(the labels have names like {min(labels.frames['image'], default='none')}). "
            "Give the labels of these images."
        )
    unclear = next((name for name, matches in found.items() if len(matches) > 1), None)
    if unclear is None:
        return {name: matches[0] for name, matches in found.items()}, []
    readings = _per_part(found, labels)
    for part, reading in readings.items():
        rivals = [other for other in readings.values() if other is not reading]
        if all(_clearly_better(reading, other, raw, labels, stated) for other in rivals):
            return reading, [
                f"names such as {unclear} are in several parts of the labels. Only {part} fits, and is used."
            ]
    raise UqdetError(
        f"{raw.where}: the image {unclear} may be {found[unclear][0]} or {found[unclear][1]}. Give --labels the file "
        "or folder of one part, or name the images with their folder and extension."
    )


def _per_part(found: _Matches, labels: Labels) -> dict[str, _Reading]:
    """For each part that has every image once, those frames. One reading under "" if no image is unclear."""
    if all(len(matches) == 1 for matches in found.values()):
        return {"": {name: matches[0] for name, matches in found.items()}}
    parts, readings = dict(zip(labels.frames["image"], labels.frames["part"], strict=True)), {}
    for part in sorted(set(parts.values())):
        within = {name: [match for match in matches if parts[match] == part] for name, matches in found.items()}
        if all(len(matches) == 1 for matches in within.values()):
            readings[part] = {name: matches[0] for name, matches in within.items()}
    return readings


def _clearly_better(first: _Reading, second: _Reading, raw: RawDetections, labels: Labels, stated: Stated) -> bool:
    """Judged on the images that both readings know, and read differently."""
    differing = [name for name, image in first.items() if second.get(name, image) != image]
    rows = raw.rows[raw.rows["image"].isin(differing)].reset_index(drop=True)
    if rows.empty:
        return False
    rows = rows.loc[confident(rows.assign(image=rows["image"].map(first).astype("str")), labels, _PAIRS).index]
    box_format, scale = plain_reading(raw, stated)

    def meeting(reading: _Reading) -> Meeting:
        named = rows.assign(image=rows["image"].map(reading).astype("str"))
        frames = pd.DataFrame({"image": named["image"].unique(), "width": np.nan, "height": np.nan})
        boxes = boxes_as(corner_array(rows), raw, box_format, scale, sizes_of(named, with_sizes_of(labels, frames)))
        return Pairs(named["image"], labels).meet(boxes)

    return meeting(first).clearly_beats(meeting(second))


def _require_distinct(reading: _Reading, where: str) -> None:
    """Two spellings of one name may share a frame. Two folders or two extensions may not."""
    taken: dict[str, str] = {}
    for name, image in reading.items():
        if (other := taken.setdefault(image, name)) == name:
            continue
        in_two_folders = folder_of(name) and folder_of(other) and steps(name) != steps(other)
        if in_two_folders or len({suffix_of(name), suffix_of(other)} - {""}) > 1:
            raise UqdetError(f"{where}: {other} and {name} both match the labels' {image}. Remove one of them.")
