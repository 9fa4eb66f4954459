"""Predictions as COCO results."""

from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.core.labels import Labels
from uqdet.data.detections.jsonrows import JsonRows
from uqdet.data.detections.raw import RawDetections, box_family, frames_named
from uqdet.data.jsonfile import JsonFile
from uqdet.data.labels import coco
from uqdet.data.text import at, identifier, mapping


def read_coco(file: JsonFile, key: str | None, labels: Labels | None) -> RawDetections:
    """Names count for more than ids. Ids are looked up in the file's own tables, or else in the labels'."""
    image_ids = _own_table(file, "images", "file_name") or getattr(labels, "image_ids", {})
    rows, by_id = JsonRows(), []
    for count, entry in enumerate(file.items(key), start=1):
        with at(f"{file.where}, detection {count}"):
            item = mapping(entry, "the detection")
            name = item.get("category_name") or item.get("category")
            by_id.append(not name)
            label = identifier(name, "category_name") if name else coco.id_of(item.get("category_id"), "category_id")
            rows.add(_image_of(item, image_ids), label, coco.corners_of(item), item)
    table = rows.table()
    if any(by_id):
        used = set(table.loc[by_id, "label"])
        names = _category_names(used, _own_table(file, "categories", "name"), labels, file.where)
        table.loc[by_id, "label"] = table.loc[by_id, "label"].map(names)
    with at(file.where):
        family = box_family(rows.families)
    return RawDetections(
        table, frames_named(rows.images), lambda row: f"{file.where}, detection {row + 1}", "xywh", family
    )


def _own_table(file: JsonFile, key: str, field: str) -> dict[str, set[str]]:
    with at(f"{file.where}, {key}"):
        entries = [mapping(entry, "an entry") for entry in file.items(key)]
        return {coco.id_of(entry.get("id"), "id"): {identifier(entry.get(field), field)} for entry in entries}


def _image_of(item: dict[str, Any], image_ids: dict[str, set[str]]) -> str:
    if item.get("file_name"):
        return identifier(item["file_name"], "file_name")
    key = coco.id_of(item.get("image_id"), "image_id")
    named = image_ids.get(key, {identifier(item["image_id"], "image_id")})
    if len(named) > 1:
        raise ValueError(f"image_id {key} may be {' or '.join(sorted(named))}, as the labels are several files")
    if image_ids and key not in image_ids and key.isdigit():
        raise ValueError(f"image_id {key} is not an image of the labels, so they may not belong together")
    return next(iter(named))


def _category_names(used: set[str], own: dict[str, set[str]], labels: Labels | None, where: str) -> dict[str, str]:
    known = own or getattr(labels, "category_ids", {})
    numbered = {key for key in used if key.isdigit()}
    if labels is None and not known:
        return {key: key for key in used}
    if numbered and not known:
        raise UqdetError(
            f"{where} gives classes by category_id, and these labels do not number their classes. "
            "Add `category_name` to each detection, or give the labels as COCO JSON."
        )
    if numbered and not own and not getattr(labels, "image_ids", None):
        known = _yolo_ids(numbered, known, where)
    for key in sorted(numbered):
        if len(known.get(key, ())) != 1:
            listed = ", ".join(f"{other} is {' or '.join(sorted(names))}" for other, names in list(known.items())[:10])
            raise UqdetError(f"{where}: category_id {key} is no one class of the labels ({listed}). Use their ids.")
    return {key: min(known.get(key, {key})) for key in used}


def _yolo_ids(used: set[str], from_zero: dict[str, set[str]], where: str) -> dict[str, set[str]]:
    """YOLO's tools have written results with classes counted from 0 and from 1."""
    if "0" in used:
        return from_zero
    if str(len(from_zero)) in used:
        return {str(int(key) + 1): names for key, names in from_zero.items()}
    raise UqdetError(f"{where}: category_id may count the classes from 0 or from 1. Add `category_name` to each.")
