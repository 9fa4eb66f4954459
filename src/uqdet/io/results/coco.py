"""Predictions as COCO results. Plain ones are parsed straight into columns, which is far faster than one by one."""

from dataclasses import replace
from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.io.jsonfile import JsonFile
from uqdet.io.labels import coco
from uqdet.io.labels.coco import id_of
from uqdet.io.results.jsonrows import JsonRows
from uqdet.io.results.merged import from_json_fields
from uqdet.io.results.raw import RawDetections, box_family, frames_named
from uqdet.io.text import at, identifier, mapping


class _Plain(msgspec.Struct, gc=False):
    """Every other field that the full reader heeds must be absent or null."""

    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    score: float
    file_name: None = None
    category_name: None = None
    category: None = None
    attributes: None = None
    score_var: None = None
    bbox_std: None = None
    bbox_covar: None = None
    bbox_family: None = None


def plain_rows(content: bytes) -> pd.DataFrame | None:
    """As `JsonRows.table`. None for any other file, which the full reader then reads, or names the fault in."""
    try:
        entries = msgspec.json.decode(content, type=list[_Plain])
        images, labels = (np.fromiter(map(attrgetter(key), entries), object) for key in ("image_id", "category_id"))
        (image, distinct_images), (label, distinct_labels) = pd.factorize(images), pd.factorize(labels)
        names = {
            "image": pd.array([identifier(each, "image_id") for each in distinct_images], "str").take(image),
            "label": pd.array([id_of(each, "category_id") for each in distinct_labels], "str").take(label),
        }
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    boxes = np.fromiter(chain.from_iterable(map(attrgetter("bbox"), entries)), float).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    score = np.fromiter(map(attrgetter("score"), entries), float)
    return pd.DataFrame(names | dict(zip(CORNERS, boxes.T, strict=True)) | {"score": score})


def read_coco(file: JsonFile, key: str | None) -> RawDetections:
    """Names count for more than ids. Ids that the file has no table for are left for the labels to settle."""
    content = file.content() if key is None else None
    if content is not None and (rows := plain_rows(content)) is not None:
        raw = _raw(file.where, rows, np.ones(len(rows), bool), np.ones(len(rows), bool))
    else:
        raw = _read_each(file, key)
    raw = _with_image_names(raw, _own_table(file, "images", "file_name"))
    if raw.label_is_id is not None and raw.label_is_id.any() and (categories := _own_table(file, "categories", "name")):
        raw = _with_class_names(raw, categories)
    return from_json_fields(raw, file.first(key))


def _read_each(file: JsonFile, key: str | None) -> RawDetections:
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
    raw = _raw(file.where, rows.table(), np.array(image_is_id, bool), np.array(label_is_id, bool))
    return replace(raw, has_covariance=rows.has_covariance, family=family)


def _raw(where: str, rows: pd.DataFrame, image_is_id: np.ndarray, label_is_id: np.ndarray) -> RawDetections:
    """It takes the file's name alone, so that `place` does not keep the parsed file alive."""
    return RawDetections(
        rows,
        frames_named(rows["image"].unique().tolist()),
        where,
        lambda row: f"{where}, detection {row + 1}",
        "xywh",
        may_have_copies=True,
        image_is_id=image_is_id,
        label_is_id=label_is_id,
    )


def image_keys(raw: RawDetections) -> dict[str, str]:
    """From each image_id as written to its key in a table of ids: "007" gives "7"."""
    if raw.image_is_id is None:
        return {}
    return {text: coco.id_of(text, "image_id") for text in raw.rows.loc[raw.image_is_id, "image"].unique()}


def _own_table(file: JsonFile, key: str, field: str) -> dict[str, str]:
    with at(f"{file.where}, {key}"):
        entries = [mapping(entry, "an entry") for entry in file.items(key)]
        return {coco.id_of(entry.get("id"), "id"): identifier(entry.get(field), field) for entry in entries}


def _with_image_names(raw: RawDetections, known: dict[str, str]) -> RawDetections:
    if raw.image_is_id is None or not known:
        return raw
    images, keys = raw.rows["image"], image_keys(raw)
    for text, key in keys.items():
        if key.isdigit() and key not in known:
            row = int(((images == text) & raw.image_is_id).argmax())
            raise UqdetError(f"{raw.place(row)}: image_id {key} is not among the file's images. Correct or remove it.")
    images = images.mask(raw.image_is_id, images.map({text: known.get(key, text) for text, key in keys.items()}))
    frames = frames_named(list(images.unique()))
    return replace(raw, rows=raw.rows.assign(image=images.astype("str")), frames=frames, image_is_id=None)


def _with_class_names(raw: RawDetections, known: dict[str, str]) -> RawDetections:
    classes = raw.rows["label"]
    if (unknown := raw.label_is_id & classes.str.isdigit() & ~classes.isin(known)).any():
        row = int(unknown.argmax())
        raise UqdetError(f"{raw.place(row)}: category_id {classes[row]} is not among the file's categories. Add it.")
    classes = classes.mask(raw.label_is_id & classes.isin(known), classes.map(known).astype("str"))
    return replace(raw, rows=raw.rows.assign(label=classes), label_is_id=None)
