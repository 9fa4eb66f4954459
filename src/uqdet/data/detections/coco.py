"""Predictions as COCO results, and the names that their image and category ids stand for."""

from dataclasses import replace

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.core.labels import Labels
from uqdet.data.detections.jsonrows import JsonRows
from uqdet.data.detections.raw import RawDetections, box_family, frames_named
from uqdet.data.jsonfile import JsonFile
from uqdet.data.labels import coco
from uqdet.data.text import at, identifier, mapping

_Names = dict[str, set[str]]
"""From an id to its names. Labels that are several files may use one id twice."""


def read_coco(file: JsonFile, key: str | None) -> RawDetections:
    """Names count for more than ids. Ids that the file has no table for are left to `resolve_ids`."""
    rows, image_is_id, label_is_id = JsonRows(), [], []
    for count, entry in enumerate(file.items(key), start=1):
        with at(f"{file.where}, detection {count}"):
            item = mapping(entry, "the detection")
            name = item.get("category_name") or item.get("category")
            label = identifier(name, "category_name") if name else coco.id_of(item.get("category_id"), "category_id")
            field = "file_name" if item.get("file_name") else "image_id"
            rows.add(identifier(item.get(field), field), label, coco.corners_of(item), item)
            image_is_id.append(field == "image_id")
            label_is_id.append(not name)
    with at(file.where):
        family = box_family(rows.families)
    where = file.where  # so that `place` does not keep the parsed file alive
    raw = RawDetections(
        rows.table(),
        frames_named(rows.images),
        where,
        lambda row: f"{where}, detection {row + 1}",
        "xywh",
        family,
        may_have_copies=True,
        image_is_id=np.array(image_is_id, bool),
        label_is_id=np.array(label_is_id, bool),
    )
    raw = _with_image_names(raw, _own_table(file, "images", "file_name"))
    if any(label_is_id) and (categories := _own_table(file, "categories", "name")):
        raw = _with_class_names(raw, categories)
    return raw


def resolve_ids(raw: RawDetections, labels: Labels) -> RawDetections:
    """With the labels' names in place of image and category ids."""
    image_ids, categories = getattr(labels, "image_ids", {}), getattr(labels, "category_ids", {})
    raw = _with_image_names(raw, image_ids)
    if raw.label_is_id is None:
        return raw
    numbered = {key for key in raw.rows.loc[raw.label_is_id, "label"].unique() if key.isdigit()}
    if numbered and not categories:
        raise UqdetError(
            f"{raw.where} gives classes by category_id, and these labels do not number their classes. "
            "Add `category_name` to each detection, or give the labels as COCO JSON."
        )
    if numbered and not image_ids:
        categories = _yolo_ids(numbered, categories, raw.where)
    return _with_class_names(raw, categories)


def image_keys(raw: RawDetections) -> dict[str, str]:
    """From each image_id as written to its key in a table of ids: "007" gives "7"."""
    if raw.image_is_id is None:
        return {}
    return {text: coco.id_of(text, "image_id") for text in raw.rows.loc[raw.image_is_id, "image"].unique()}


def _own_table(file: JsonFile, key: str, field: str) -> _Names:
    with at(f"{file.where}, {key}"):
        entries = [mapping(entry, "an entry") for entry in file.items(key)]
        return {coco.id_of(entry.get("id"), "id"): {identifier(entry.get(field), field)} for entry in entries}


def _with_image_names(raw: RawDetections, known: _Names) -> RawDetections:
    if raw.image_is_id is None or not known:
        return raw
    images, names = raw.rows["image"], {}
    for text, key in image_keys(raw).items():
        named = known.get(key, {text})
        if len(named) > 1:
            problem = f"may be {' or '.join(sorted(named))}, as the labels are several files"
        elif key not in known and key.isdigit():
            problem = "is not an image of the labels, so they may not belong together"
        else:
            names[text] = min(named)
            continue
        row = int(((images == text) & raw.image_is_id).argmax())
        raise UqdetError(f"{raw.place(row)}: image_id {key} {problem}. Correct or remove it.")
    images = images.mask(raw.image_is_id, images.map(names).astype("str"))
    frames = frames_named(list(images.unique()))
    return replace(raw, rows=raw.rows.assign(image=images), frames=frames, image_is_id=None)


def _with_class_names(raw: RawDetections, known: _Names) -> RawDetections:
    classes, names = raw.rows["label"], {}
    for key in sorted(classes[raw.label_is_id].unique()):
        if key.isdigit() and len(known.get(key, ())) != 1:
            listed = ", ".join(f"{other} is {' or '.join(sorted(each))}" for other, each in list(known.items())[:10])
            raise UqdetError(f"{raw.where}: category_id {key} is no one class of the labels ({listed}). Use their ids.")
        names[key] = min(known.get(key, {key}))
    classes = classes.mask(raw.label_is_id, classes.map(names).astype("str"))
    return replace(raw, rows=raw.rows.assign(label=classes), label_is_id=None)


def _yolo_ids(used: set[str], from_zero: _Names, where: str) -> _Names:
    """YOLO's tools have written results with classes counted from 0 and from 1."""
    if "0" in used:
        return from_zero
    if str(len(from_zero)) in used:
        return {str(int(key) + 1): names for key, names in from_zero.items()}
    raise UqdetError(f"{where}: category_id may count the classes from 0 or from 1. Add `category_name` to each.")
