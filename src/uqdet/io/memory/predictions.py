"""Predictions in memory, as RawDetections."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.io.labels.coco import id_of
from uqdet.io.memory.coco import as_json_file
from uqdet.io.memory.tables import BoxTable, from_dataframe, from_images, is_image_entry, plain
from uqdet.io.results.parse import parse_file
from uqdet.io.results.raw import RawDetections, box_family, frames_named
from uqdet.io.text import at
from uqdet.tables.detections import REQUIRED_COLUMNS
from uqdet.tables.labels import Labels


def is_one_detector(given: Sequence[Any]) -> bool:
    """Whether a list holds one detector's detections or images, rather than several detectors."""
    first = given[0] if given else None
    return is_image_entry(first, scored=True) or (isinstance(first, Mapping) and "annotations" not in first)


def parse_memory(given: Any, where: str, labels: Labels | None, order: Sequence[str] | None) -> RawDetections:
    """`order` names the images of a list whose entries have no image_id."""
    if isinstance(given, pd.DataFrame):
        with at(where):
            family = box_family(set(given.get("bbox_family", pd.Series()).dropna().astype("str")))
        raw = _from_table(from_dataframe(given, where, scored=True), where, labels)
        return replace(raw, family=family, may_have_copies=True)
    if isinstance(given, list | tuple) and given and is_image_entry(given[0], scored=True):
        table = from_images(given, where, scored=True)
        if table.by_position and order is not None:
            table = _in_order(table, order, where)
        return replace(_from_table(table, where, labels), lists_every_frame=True)
    if tuple(getattr(given, "shape", ()))[1:] == (7,):
        given = [
            {"image_id": image, "bbox": box, "score": score, "category_id": label}
            for image, *box, score, label in plain(given)
        ]
    if not isinstance(given, Mapping | list | tuple):
        raise UqdetError(
            f"{where}: this {type(given).__name__} is not a form of predictions. Give a path, COCO results, a "
            "DataFrame, or a list with one entry per image: a dict of `boxes`, `scores` and `labels`, or an array of "
            "x1, y1, x2, y2, score, class."
        )
    with as_json_file(given, where) as path:
        parsed = parse_file(path)
    return replace(parsed, where=where, place=lambda row: parsed.place(row).replace(str(path), where))


def _in_order(table: BoxTable, order: Sequence[str], where: str) -> BoxTable:
    if not order:
        raise UqdetError(
            f"{where}: its entries have no image_id, and the labels are not a list in the same order. Add an "
            "image_id to each entry."
        )
    if len(order) != len(table.images):
        raise UqdetError(
            f"{where} has {len(table.images):,} images and the labels have {len(order):,}. Give one entry for each "
            "image, in the same order."
        )
    return _renamed(table, dict(zip(table.images, order, strict=True)))


def _from_table(table: BoxTable, where: str, labels: Labels | None) -> RawDetections:
    known = getattr(labels, "image_ids", {})
    keeps_ids = table.by_id and labels is None
    if table.by_id and known:
        # Here and not when aligning, which would forget the images without detections.
        names = {key: known.get(id_of(key, "image_id"), set()) for key in table.images}
        unknown = [key for key, named in names.items() if len(named) != 1]
        if unknown and (where != "shifted" or len(unknown) < len(names)):
            raise UqdetError(f"{where}: image_id {unknown[0]} is no one image of the labels. Correct or remove it.")
        table = _renamed(table, {key: min(named, default=key) for key, named in names.items()})
    extras = table.rows.drop(columns=REQUIRED_COLUMNS).rename(columns=str)
    for name in extras.filter(regex="^score_(mean|var)|_var(_|$)|_cov_|^expected_entropy$"):
        extras[name] = pd.to_numeric(extras[name], errors="coerce").astype(float)
    rows, places = pd.concat([table.rows[REQUIRED_COLUMNS], extras], axis=1).reset_index(drop=True), table.rows.index
    # Numbers are ids, unless each is a class's very name. Counted from 0 against labels from 1, most of them are.
    is_id = rows["label"].str.isdecimal()
    has_ids = (is_id & ~rows["label"].isin(labels.classes if labels else ())).any()
    return RawDetections(
        rows,
        frames_named(table.images),
        where,
        lambda row: places[row],
        image_is_id=np.ones(len(rows), bool) if keeps_ids else None,
        label_is_id=is_id.to_numpy(bool) if has_ids else None,
    )


def _renamed(table: BoxTable, names: Mapping[str, str]) -> BoxTable:
    rows = table.rows.assign(image=table.rows["image"].map(names).astype("str"))
    return BoxTable(rows, list(names.values()))
