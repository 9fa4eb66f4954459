"""Predictions as COCO results or as Scalabel frames, with the optional uncertainty fields of either."""

import json
import math
import sys
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.core.labels import Labels
from uqdet.core.seeds import stable_seed
from uqdet.data.detections.raw import RawDetections, box_family, frames_named
from uqdet.data.detections.table import variance_columns
from uqdet.data.jsonfile import JsonFile
from uqdet.data.labels import coco, scalabel
from uqdet.data.names import steps
from uqdet.data.text import at, identifier, mapping, number, numbers

_OPTIONAL = ["score_var", *variance_columns("box")]


class _Rows:
    def __init__(self) -> None:
        self.images: list[str] = []
        self.labels: list[str] = []
        self.families: set[str] = set()
        self._values = array("d")

    def add(self, image: str, label: str, corners: Sequence[float], item: dict[str, Any]) -> None:
        score_var = math.nan if item.get("score_var") is None else number(item["score_var"], "score_var")
        self._values.extend((*corners, number(item.get("score"), "score"), score_var, *_box_variance(item)))
        self.images.append(sys.intern(image))
        self.labels.append(sys.intern(label))
        if item.get("bbox_family"):
            self.families.add(str(item["bbox_family"]))

    def table(self) -> pd.DataFrame:
        names = pd.DataFrame({"image": self.images, "label": self.labels}, dtype="str")
        values = pd.DataFrame(np.array(self._values).reshape(-1, 10), columns=[*CORNERS, "score", *_OPTIONAL])
        return names.join(values.drop(columns=[column for column in _OPTIONAL if values[column].isna().all()]))


def read_json(file: JsonFile, labels: Labels | None) -> RawDetections:
    if scalabel.is_scalabel(file) and "bbox" not in file.first():
        return _read_scalabel(file)
    if file.first() or file.whole == []:
        return _read_coco(file, None, labels)
    if file.first("annotations"):
        return _read_coco(file, "annotations", labels)
    raise UqdetError(f"{file.where} holds neither COCO results nor Scalabel frames. Give one of those, CSV or Parquet.")


def _read_scalabel(file: JsonFile) -> RawDetections:
    rows, images, positions, boxless = _Rows(), [], array("i"), 0
    seen: dict[tuple[str, ...], int] = {}
    for image, _, objects in scalabel.frames_of(file):
        content = stable_seed(json.dumps(objects, sort_keys=True))
        if steps(image) in seen:
            if seen[steps(image)] != content:
                raise UqdetError(f"{file.where}: the frame {image} appears twice, differently. Join the two entries.")
            continue
        seen[steps(image)] = content
        images.append(image)
        for count, entry in enumerate(objects, start=1):
            with at(f"{file.where}, frame {image}, object {count}"):
                item = mapping(entry, "the object")
                if item.get("box2d") is None:
                    boxless += 1
                    continue
                rows.add(image, identifier(item.get("category"), "category"), scalabel.corners_of(item), item)
                positions.append(count)
    with at(file.where):
        family = box_family(rows.families)
    return RawDetections(
        rows.table(),
        frames_named(images),
        lambda row: f"{file.where}, frame {rows.images[row]}, object {positions[row]}",
        "inclusive",
        family,
        remarks=(f"objects without box2d are left out: {boxless:,}.",) if boxless else (),
    )


def _read_coco(file: JsonFile, key: str | None, labels: Labels | None) -> RawDetections:
    """Names count for more than ids. Ids are looked up in the file's own tables, or else in the labels'."""
    image_ids = _own_table(file, "images", "file_name") or getattr(labels, "image_ids", {})
    rows, by_id = _Rows(), []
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


def _box_variance(item: dict[str, Any]) -> list[float]:
    """Left, top, right, bottom, in square pixels."""
    if item.get("bbox_std") not in (None, []):
        deviations = numbers(item["bbox_std"], 4, "bbox_std")
        if min(deviations) < 0:
            raise ValueError("bbox_std is negative; it must be a standard deviation in pixels, not its logarithm")
        return [deviation * deviation for deviation in deviations]
    if item.get("bbox_covar") in (None, []):
        return [math.nan] * 4
    if not isinstance(item["bbox_covar"], list) or len(item["bbox_covar"]) != 4:
        raise ValueError("bbox_covar must be a 4x4 matrix")
    # probdet's matrix is over x, y, width and height, as the box is; right = x + width.
    x, y, width, height = (numbers(row, 4, "a row of bbox_covar") for row in item["bbox_covar"])
    return [x[0], y[1], x[0] + x[2] + width[0] + width[2], y[1] + y[3] + height[1] + height[3]]
