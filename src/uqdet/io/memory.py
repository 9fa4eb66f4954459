"""Labels and results as a validation loop holds them: a DataFrame, or a list with one entry per image."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.io.results.raw import RawDetections
from uqdet.io.text import at, flag
from uqdet.tables.boxes import PLACE, columns_of, plain
from uqdet.tables.detections import checked_detections
from uqdet.tables.labels import Labels
from uqdet.tables.names import identifier


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def is_per_image(given: object, scored: bool = True) -> bool:
    return isinstance(given, list | tuple) and len(given) > 0 and _is_image_entry(given[0], scored)


def is_coco(given: object) -> bool:
    """Whether results in memory are COCO's dict or list."""
    return isinstance(given, Mapping | list | tuple) and not is_per_image(given)


def per_detector(given: Any) -> list[Any]:
    """The results of no, one or several detectors as a list with one entry per detector."""
    if given is None:
        return []
    if is_path(given) or isinstance(given, Mapping) or hasattr(given, "shape") or not isinstance(given, Iterable):
        return [given]
    given = list(given)
    holds_detections = bool(given) and isinstance(given[0], Mapping) and "annotations" not in given[0]
    return [given] if holds_detections or is_per_image(given) else given


def table_labels(given: pd.DataFrame | Sequence[Any]) -> Labels:
    table, frames = (given, None) if isinstance(given, pd.DataFrame) else image_table(given, "labels", scored=False)
    with at("labels"):
        flags = {
            name: [flag(value, name) for value in column.to_numpy(object, na_value=None).tolist()]
            for name, column in table.filter(["ignore", "iscrowd"]).items()
        }
    return Labels.from_table(table.assign(**flags), frames=frames)


def table_results(given: pd.DataFrame | Sequence[Any], where: str, order: Sequence[str] | None) -> RawDetections:
    """`order` names the images of a list whose entries have no image_id."""
    table, frames = (given, None) if isinstance(given, pd.DataFrame) else image_table(given, where, order=order)
    checked, origin, family = checked_detections(table, frames, where)
    raw = RawDetections(checked.rows, checked.frames, where, checked.place, origin, family=family)
    return raw.with_origin(may_have_copies=frames is None)


def image_table(
    entries: Sequence[Any], where: str, scored: bool = True, order: Sequence[str] | None = None
) -> tuple[pd.DataFrame, Sequence[str]]:
    """The boxes of a list with one entry per image, and every image's id or name."""
    fields = {"scores": "score", "labels": "label"} if scored else {"labels": "label", "iscrowd": "ignore"}
    columns: dict[str, list[Any]] = {name: [] for name in (*CORNERS, *fields)}
    ids, positions, places = [], [], []
    for position, entry in enumerate(entries):
        with at(f"{where}[{position}]"):
            own = _columns(entry, list(fields), scored)
            if isinstance(entry, Mapping) and entry.get("image_id") is not None:
                ids.append(identifier(next(iter(np.ravel(plain(entry["image_id"])).tolist()), None), "image_id"))
        for name, values in own.items():
            columns[name] += values
        positions += [position] * len(own["x1"])
        places += [f"{where}[{position}], box {number}" for number in range(len(own["x1"]))]
    if ids and len(set(ids)) != len(entries):
        raise UqdetError(f"{where}: each entry needs an image_id of its own, or none may have one.")
    names = ids or _names_by_position(len(entries), order, where)
    table = pd.DataFrame(columns, pd.Index(places, dtype=object, name=PLACE)).rename(columns=fields)
    table["image_id" if ids else "image"] = [names[position] for position in positions]
    return table, names


def _is_image_entry(item: object, scored: bool) -> bool:
    """One image's boxes: a dict as torchmetrics takes it, or an array of corners, a score if `scored`, and a class."""
    if isinstance(item, Mapping):
        return "boxes" in item
    shape = tuple(getattr(item, "shape", ()))
    return not isinstance(item, pd.DataFrame) and (shape == (0,) or shape[1:] == (5 + scored,))


def _columns(entry: Any, fields: list[str], scored: bool) -> dict[str, list[Any]]:
    if not _is_image_entry(entry, scored):
        raise ValueError(f"it is neither a dict with `boxes` nor an array of {5 + scored} columns")
    if not isinstance(entry, Mapping):
        rows = [[*row, False] for row in plain(entry)]
        return {name: [row[column] for row in rows] for column, name in enumerate([*CORNERS, *fields])}
    own = columns_of(entry["boxes"], {name: entry.get(name) for name in fields if name != "iscrowd" or name in entry})
    return own if scored else {"iscrowd": [False] * len(own["x1"])} | own


def _names_by_position(count: int, order: Sequence[str] | None, where: str) -> Sequence[str]:
    if order is None:
        return [f"{where}-{position}" for position in range(count)]
    if not order:
        raise UqdetError(
            f"{where}: its entries have no image_id, and the labels are not a list in the same order. Add an "
            "image_id to each entry."
        )
    if len(order) != count:
        raise UqdetError(
            f"{where} has {count:,} images and the labels have {len(order):,}. Give one entry for each image, in the "
            "same order."
        )
    return order
