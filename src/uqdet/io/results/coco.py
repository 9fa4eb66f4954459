"""COCO results."""

import math
import sys
from array import array
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.io.jsonfile import JsonFile
from uqdet.io.labels.coco import corners_of
from uqdet.io.labels.geometry import around_rotated
from uqdet.io.results.form import FORM_FIELD, form_field, form_of
from uqdet.io.results.jsonrows import JsonRows
from uqdet.io.results.raw import RawDetections, foreign, frames_named
from uqdet.io.text import at, mapping, numbers
from uqdet.tables.names import id_of, identifier
from uqdet.tables.odd_rows import NO_NAME, ODD_LABEL
from uqdet.tables.provenance import Merge, Provenance

_PACKED_BOX = np.dtype([("tag", "u1"), ("numbers", [("tag", "u1"), ("value", ">f8")], 4)])
"""Four floats in MessagePack. By way of it, boxes become an array four times as fast as number by number."""


class _Plain(msgspec.Struct, gc=False):
    """A COCO result that the fast parser takes.

    Every other field that `read_coco` heeds must be absent or null. A name must be on all detections, or none.
    """

    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    score: float
    track_id: float | None = None
    file_name: str | None = None
    category_name: str | None = None
    category: None = None
    attributes: None = None
    score_var: None = None
    bbox_std: None = None
    bbox_covar: None = None
    bbox_family: None = None
    merged_passes: None = None
    uqdet_form: None = None


def read_plain_coco(file: JsonFile) -> RawDetections | None:
    """Parse names, boxes and scores straight into columns, far faster than `read_coco`. None for any other file."""
    try:
        batches = [_plain_columns(batch) for batch in file.batches(flat=True)]
        ((has_files, has_names),) = {named for named, _ in batches}  # ValueError without any, or if they differ
        images, labels, boxes, score, track = map(np.concatenate, zip(*(each for _, each in batches), strict=True))
        del batches
        (image, distinct_images), (label, distinct_labels) = pd.factorize(images), pd.factorize(labels)
        image_ids = [identifier(each, "image_id") for each in distinct_images.tolist()]
        class_ids = [(identifier if has_names else id_of)(each, "category_id") for each in distinct_labels.tolist()]
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    if has_names and any(map(str.isdecimal, class_ids)):
        return None
    names = {"image": pd.array(image_ids, "str").take(image), "label": pd.array(class_ids, "str").take(label)}
    x, y, width, height = boxes.T
    corners = dict(zip(CORNERS, (x.copy(), y.copy(), x + width, y + height), strict=True))
    rows = pd.DataFrame(names | corners | {"score": score}, copy=False)
    if not np.isnan(track).all():
        rows["track_id"] = np.where(track >= 0, track, np.nan)
    where = file.where
    origin = foreign(box_format="xywh", image_ids=not has_files, class_ids="text" if has_names else "coco")
    return RawDetections(rows, frames_named(image_ids), where, lambda row: f"{where}, detection {row + 1}", origin)


def _plain_columns(batch: bytes) -> tuple[tuple[bool, bool], tuple[np.ndarray, ...]]:
    """Whether the images and the classes have names, and the columns."""
    entries = msgspec.json.decode(batch, type=list[_Plain])
    files, names = _names([each.file_name for each in entries]), _names([each.category_name for each in entries])
    images = _ids([each.image_id for each in entries]) if files is None else files
    labels = _ids([each.category_id for each in entries]) if names is None else names
    packed = msgspec.msgpack.encode([each.bbox for each in entries])
    records = np.frombuffer(packed, _PACKED_BOX, len(entries), len(packed) - len(entries) * _PACKED_BOX.itemsize)
    boxes = records["numbers"]["value"].astype(float)
    if not boxes[boxes[:, 2] == 0].any(axis=1).all() and b'"segmentation"' in batch:
        raise ValueError("a box has to be taken from its mask")
    tracks = [each.track_id for each in entries] if b'"track_id"' in batch else np.full(len(entries), np.nan)
    columns = images, labels, boxes, np.array([each.score for each in entries], float), np.asarray(tracks, float)
    return (files is not None, names is not None), columns


def _names(values: list[Any]) -> np.ndarray | None:
    """The names as an array, or None if no detection has one. Equal names become one object, so that millions fit."""
    if (absent := values.count(None)) == len(values):
        return None
    if absent:
        raise ValueError("only some detections have a name")
    return np.array(list(map(sys.intern, values)), object)


def _ids(values: list[Any]) -> np.ndarray:
    try:
        return np.frombuffer(array("q", values), np.int64)
    except (TypeError, OverflowError):  # text, or a very long number
        return np.array(values, object)


def read_coco(file: JsonFile, key: str | None) -> RawDetections:
    """Read COCO results of any layout, from the list at `key` or the file's own.

    Names count for more than ids. Ids that the file has no table for are left for the labels to settle.
    """
    rows, numbers_are_ids, forms = JsonRows(file.where), True, list[Any]()
    images = _Column("image_id", _own_table(file, "images", "file_name"), "images")
    classes = _Column("category_id", _own_table(file, "categories", "name"), "categories")
    for count, entry in enumerate(file.items(key), start=1):
        with at(f"{file.where}, detection {count}"):
            item = mapping(entry, "the detection")
            if "score" in item and (form := item.get(FORM_FIELD)) not in forms[-1:]:
                forms.append(form)
            name = item.get("category_name") or item.get("category")
            if not name and "" in (item.get("category_name"), item.get("category")) and "category_id" not in item:
                name = NO_NAME
            key_of_class = item.get("category_id")
            lacks_class = not name and (key_of_class is None or key_of_class != key_of_class)  # null or NaN
            label = ODD_LABEL if lacks_class else classes.read(name and identifier(name, "category_name"), item, id_of)
            if name and label.isdecimal():
                numbers_are_ids &= id_of(label, "category_name") == str(item.get("category_id"))
            name = item.get("file_name")
            image = images.read(name and identifier(name, "file_name"), item, identifier)
            rows.add(image, label, _without_class if lacks_class else _corners, item)
    # A name that only repeats its id says no more than a number in a CSV does.
    class_ids = "coco" if classes.has_ids(file.where) else "text" if numbers_are_ids else None
    origin = foreign(box_format="xywh", image_ids=images.has_ids(file.where), class_ids=class_ids)
    return replace(_with_merged_fields(rows.raw(origin), file.first(key)), form=form_of(forms, file.where))


def _without_class(item: dict[str, Any]) -> NoReturn:
    """In place of `_corners`, so that the row counts as odd."""
    raise ValueError("category_id is missing; it must be a name or an id")


def _corners(item: dict[str, Any]) -> tuple[float, float, float, float]:
    """A result's corners. Ultralytics' oriented boxes are `rbox`: the centre, the size, and an angle in radians."""
    if "bbox" in item or "rbox" not in item:
        return corners_of(item)
    x, y, width, height, angle = numbers(item["rbox"], 5, "rbox")
    return around_rotated((x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(angle))


class _Column:
    """The images or the classes of a file, each of which has a name or an id."""

    def __init__(self, field: str, known: dict[str, str], table: str) -> None:
        self._field, self._known, self._table = field, known, table
        self._ids, self._names = set[str](), set[str]()

    def read(self, name: str | None, item: dict[str, Any], parse: Any) -> str:
        if not name:
            text = parse(item.get(self._field), self._field)
            if not self._known:
                self._ids.add(text)
                return text
            if (key := id_of(text, self._field)).isdigit() and key not in self._known:
                raise ValueError(f"{self._field} {key} is not among the file's {self._table}")
            name = self._known.get(key, text)
        self._names.add(name)
        return name

    def has_ids(self, where: str) -> bool:
        if self._ids and (number := min(filter(str.isdecimal, self._names), default=None)):
            raise UqdetError(
                f"{where}: some detections have only {self._field}, and others the name {number}, which could be "
                "such an id. Give every detection a name, or none."
            )
        return bool(self._ids)


def _own_table(file: JsonFile, key: str, field: str) -> dict[str, str]:
    with at(f"{file.where}, {key}"):
        entries = [mapping(entry, "an entry") for entry in file.items(key)]
        return {id_of(entry.get("id"), "id"): identifier(entry.get(field), field) for entry in entries}


def merged_fields(provenance: Provenance) -> dict[str, Any]:
    """The form, and what `uqdet merge` records. COCO results have no header, so each detection bears these."""
    fields: dict[str, Any] = {FORM_FIELD: form} if (form := form_field(provenance)) else {}
    if provenance.merge is None:
        return fields
    fields |= {"merged_passes": provenance.passes, "merged_by": provenance.sampled_by}
    read_as = {"box_format": provenance.origin.box_format, "box_scale": provenance.origin.read_as.get("box_scale")}
    return fields | ({"merged_from": read_as} if read_as != {"box_format": "xywh", "box_scale": None} else {})


def _with_merged_fields(raw: RawDetections, first: dict[str, Any]) -> RawDetections:
    """Restore the provenance that `uqdet merge` wrote, from the fields of the file's `first` detection."""
    if first.get("merged_passes") is None:
        return raw
    try:
        passes, ways, read_as = first["merged_passes"], list(first["merged_by"]), dict(first.get("merged_from", {}))
        scale = {"box_scale": read_as["box_scale"]} if read_as.get("box_scale") else {}
        origin = foreign(
            **raw.origin.model_dump() | {"box_format": read_as.get("box_format", "xywh"), "read_as": scale}
        )
        merged = Provenance(
            name=Path(raw.where).stem,
            title=Path(raw.where).stem,
            classes=tuple(sorted(raw.rows["label"].unique())),
            box_family=raw.family or "gaussian",
            passes=passes,
            dropout="unstated" if "dropout" in ways else "none",
            views=passes if "augmentation" in ways else 1,
            members=passes if "ensemble" in ways else 1,
            merge=Merge(),
        )
    except (ValueError, KeyError, TypeError):
        raise UqdetError(f"{raw.place(0)}: the fields that start with merged_ are damaged. Merge again.") from None
    return replace(raw, provenance=merged, origin=origin)
