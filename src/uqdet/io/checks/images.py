"""Which labelled frame each image of the results is: by the labels' ids or by file name, and in which part."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.io.checks.boxes import plain_layout
from uqdet.io.checks.evidence import Meeting, Pairs, confident
from uqdet.io.names import folder_of, frames_by_name
from uqdet.io.results.boxformats import boxes_as, corner_array, sizes_of
from uqdet.io.results.options import Stated
from uqdet.io.results.raw import RawDetections
from uqdet.tables.labels import Labels
from uqdet.tables.names import id_of, is_among, renamed, steps, suffix_of, video_steps

_Matches = dict[str, list[str]]
"""From each name or id in the results to the frames that it may mean."""
_Pairing = dict[str, str]
"""From each name or id in the results to the one frame that it is taken for."""
_PAIRS = 100_000
_NAMES = 1_000
"""Where every id is known, so many are enough to show whether they fit better as names."""


def align_images(raw: RawDetections, labels: Labels, stated: Stated) -> RawDetections:
    """Give the results the labels' names and sizes of images."""
    names, ids, keys = raw.frames["image"].tolist(), labels.image_ids, _id_keys(raw)
    if keys and stated.image_ids != "stems" and ids.keys() >= set(keys.values()):
        names = names[:: len(names) // _NAMES + 1]
    by_name = frames_by_name(names, labels.short_names)
    by_id = by_name | {text: sorted(ids.get(key, ())) for text, key in keys.items() if key in ids or key.isdigit()}
    if not ids or by_id == by_name:
        pairing, remarks = _in_one_part(by_name, raw, labels, stated)
    else:
        pairing, remarks = _id_or_stem(by_id, by_name, raw, labels, stated)
    if absent := set(pairing.values()).difference(labels.frames["image"].tolist()):  # `select` keeps every id
        raise UqdetError(f"{raw.where}: the labels lack its image {min(absent)}. Give the labels of these images.")
    _require_distinct(pairing, raw.where)
    rows = raw.rows.assign(image=renamed(raw.rows["image"], pairing))
    frames = raw.frames.assign(image=renamed(raw.frames["image"], pairing)).drop_duplicates("image")
    frames = with_sizes_of(labels, frames, raw.where)
    return replace(raw, rows=rows, frames=frames).with_origin(image_ids=False).remarking(*remarks)


def without_unlabelled(raw: RawDetections, labels: Labels, stated: Stated) -> RawDetections:
    """Leave out the images that the labels lack. If they lack all, nothing is left out, and aligning refuses them."""
    names, keys = raw.frames["image"].tolist(), _id_keys(raw)
    known = {name: matches for name, matches in frames_by_name(names, labels.short_names).items() if matches}
    # Where the folders of some names agree, those of the others count: 0019/0007 is then not 0020/0007.
    folders = {name: [video_steps(each)[-2:-1] for each in (name, *matches)] for name, matches in known.items()}
    if any(own and own in theirs for own, *theirs in folders.values()):
        known = {name: known[name] for name, (own, *theirs) in folders.items() if not own or {own, ()} & {*theirs}}
    if keys and labels.image_ids and stated.image_ids != "stems":
        by_id = {name: matches for name, matches in known.items() if not keys[name].isdigit()}
        by_id |= {name: sorted(labels.image_ids[key]) for name, key in keys.items() if key in labels.image_ids}
        fewer, more = sorted([known, by_id], key=len)
        if not stated.image_ids and fewer != more and len(more) < len(names) and 2 * len(fewer) > len(more):
            raise UqdetError(
                f"{raw.where}: of its {len(names):,} images, the labels have {len(by_id):,} by their id, and "
                f"{len(known):,} by the number in their file's name. Give --image-ids labels or --image-ids stems."
            )
        known = by_id if stated.image_ids else more
    if len(known) in (0, len(names)):
        return raw
    frames = raw.frames[is_among(raw.frames["image"], known)]
    remark = f"{len(names) - len(known):,} of its {len(names):,} images are not in the labels, and are left out."
    return replace(raw.only(is_among(raw.rows["image"], known)), frames=frames).remarking(remark)


def has_labels(raw: RawDetections, labels: Labels) -> bool:
    """Whether the labels know any of the frames, by name or by id."""
    has_id = any(key in labels.image_ids for key in (_id_keys(raw).values() or raw.frames["image"]))
    return has_id or any(frames_by_name(list(raw.frames["image"]), labels.short_names).values())


def with_sizes_of(labels: Labels, frames: pd.DataFrame, where: str) -> pd.DataFrame:
    """Fill in the sizes that the labels know, and refuse sizes that differ. `frames` has the labels' image names."""
    sides, frames = ["width", "height"], frames.reset_index(drop=True)
    sizes = frames[sides].to_numpy(float)
    labelled = sizes_of(frames, labels.frames.reindex(columns=["image", *sides]))
    for row in np.flatnonzero((abs(sizes - labelled) > 1).any(axis=1))[:1]:
        here, there = (f"{width:g}x{height:g}" for width, height in (sizes[row], labelled[row]))
        raise UqdetError(
            f"{where}: {frames['image'].iloc[row]} is {here} here and {there} in the labels. Predict on the images "
            "that were labelled."
        )
    return frames.assign(**dict(zip(sides, np.where(np.isnan(sizes), labelled, sizes).T, strict=True)))


def _id_keys(raw: RawDetections) -> dict[str, str]:
    """From each image_id as written to its key in a table of ids: "007" gives "7"."""
    return {text: id_of(text) for text in raw.frames["image"]} if raw.origin.image_ids else {}


def _id_or_stem(
    by_id: _Matches, by_name: _Matches, raw: RawDetections, labels: Labels, stated: Stated
) -> tuple[_Pairing, list[str]]:
    """Decide whether image_id is the labels' id or the number in a file's name, as Ultralytics writes it."""
    if stated.image_ids == "stems":
        return _in_one_part(by_name, raw, labels, stated)
    stems_fit = all(by_name.values())
    if unknown := [text for text, matches in by_id.items() if not matches and text.isdigit()]:
        if stems_fit and not stated.image_ids:
            pairing, remarks = _in_one_part(by_name, raw, labels, stated)
            known = {text: matches[0] for text, matches in by_id.items() if len(matches) == 1}
            if not _clearly_better(known, pairing, raw, labels, stated):
                remark = f"image_id {unknown[0]} is no id of the labels, so image_id is read as the file's name"
                return pairing, [f"{remark} (--image-ids stems).", *remarks]
        is_on_it = raw.rows["image"] == unknown[0]
        place = raw.place(int(is_on_it.argmax())) if is_on_it.any() else raw.where
        raise UqdetError(
            f"{place}: image_id {int(unknown[0])} is not an image of the labels, so they may not belong together. "
            "Correct or remove it."
        )
    pairing, remarks = _in_one_part(by_id, raw, labels, stated)
    named = {text: matches for text, matches in by_name.items() if matches}
    for other in _per_part(named, labels).values():
        if _clearly_better(other, pairing, raw, labels, stated):
            problem = (
                "the boxes fit the labels far better if image_id is the number in a file's name, not the labels' id"
            )
            if not stated.image_ids:
                raise UqdetError(f"{raw.where}: {problem}. Give --image-ids stems, or --image-ids labels to insist.")
            return pairing, [*remarks, f"{problem} (--image-ids stems)."]
    return pairing, remarks


def _in_one_part(found: _Matches, raw: RawDetections, labels: Labels, stated: Stated) -> tuple[_Pairing, list[str]]:
    """Pick one frame for each image. Where parts number their frames alike, the results are taken to be of one part."""
    if unknown := [name for name, matches in found.items() if not matches]:
        raise UqdetError(
            f"{raw.where}: {len(unknown):,} of its {len(found):,} images are not in the labels, such as {unknown[0]} "
            f"(the labels have names like {min(labels.frames['image'], default='none')}). "
            "Give the labels of these images."
        )
    unclear = next((name for name, matches in found.items() if len(matches) > 1), None)
    if unclear is None:
        return {name: matches[0] for name, matches in found.items()}, []
    pairings = _per_part(found, labels)
    for part, pairing in pairings.items():
        rivals = [other for other in pairings.values() if other is not pairing]
        if all(_clearly_better(pairing, other, raw, labels, stated) for other in rivals):
            return pairing, [
                f"names such as {unclear} are in several parts of the labels. Only {part} fits, and is used."
            ]
    raise UqdetError(
        f"{raw.where}: the image {unclear} may be {found[unclear][0]} or {found[unclear][1]}. Give --labels the file "
        "or folder of one part, or name the images with their folder and extension."
    )


def _per_part(found: _Matches, labels: Labels) -> dict[str, _Pairing]:
    """For each part that has every image once, those frames. One pairing under "" if no image is unclear."""
    if all(len(matches) == 1 for matches in found.values()):
        return {"": {name: matches[0] for name, matches in found.items()}}
    parts, pairings = dict(zip(labels.frames["image"], labels.frames["part"], strict=True)), {}
    for part in sorted(set(parts.values())):
        within = {name: [match for match in matches if parts[match] == part] for name, matches in found.items()}
        if all(len(matches) == 1 for matches in within.values()):
            pairings[part] = {name: matches[0] for name, matches in within.items()}
    return pairings


def _clearly_better(first: _Pairing, second: _Pairing, raw: RawDetections, labels: Labels, stated: Stated) -> bool:
    """Whether the boxes fit the first pairing clearly better, on the images that the two pair differently."""
    differing = [name for name, image in first.items() if second.get(name, image) != image]
    rows = raw.rows[raw.rows["image"].isin(differing)].reset_index(drop=True)
    if rows.empty:
        return False
    rows = rows.loc[confident(rows.assign(image=renamed(rows["image"], first)), labels, _PAIRS).index]
    box_format, scale = plain_layout(raw, stated)

    def meeting(pairing: _Pairing) -> Meeting:
        named = rows.assign(image=renamed(rows["image"], pairing))
        sizes = sizes_of(named, labels.frames.reindex(columns=["image", "width", "height"]))
        boxes = boxes_as(corner_array(rows), raw, box_format, scale, sizes)
        return Pairs(named["image"], labels).meet(boxes)

    return meeting(first).clearly_beats(meeting(second))


def _require_distinct(pairing: _Pairing, where: str) -> None:
    """Refuse images in two folders, or with two extensions, that match one frame. Two spellings of one name may."""
    taken: dict[str, str] = {}
    for name, image in pairing.items():
        if (other := taken.setdefault(image, name)) == name:
            continue
        in_two_folders = folder_of(name) and folder_of(other) and steps(name) != steps(other)
        if in_two_folders or len({suffix_of(name), suffix_of(other)} - {""}) > 1:
            raise UqdetError(f"{where}: {other} and {name} both match the labels' {image}. Remove one of them.")
