"""Labels and results as a validation loop holds them: a DataFrame, or a list with one entry per image."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, iou
from uqdet.core.errors import UqdetError
from uqdet.io.entries import Entry, entry_of, per_image
from uqdet.io.results.boxformats import to_corners
from uqdet.io.results.form import FORM_FIELD, form_of
from uqdet.io.results.options import BoxFormat
from uqdet.io.results.raw import RawDetections
from uqdet.io.text import at, flag
from uqdet.tables.boxes import PLACE, with_corners
from uqdet.tables.detections import checked_detections
from uqdet.tables.labels import Labels, checked_labels
from uqdet.tables.names import identifier, respelled
from uqdet.tables.odd_rows import NO_NAME

_SAME_BOX = 0.8
"""The IoU by which two outputs for one image agree, as they may not to the last digit."""
_REPEATED = 0.25
"""A sampler repeats at most this share of the frames."""


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def is_per_image(given: object) -> bool:
    return per_image(given) is not None


def is_coco_results(given: object) -> bool:
    """Whether results in memory are COCO's dict or list."""
    return isinstance(given, Mapping | list | tuple) and not is_per_image(given)


def per_detector(given: Any) -> list[Any]:
    """The results of no, one or several detectors as a list with one entry per detector."""
    if given is None:
        return []
    is_whole = is_path(given) or isinstance(given, Mapping) or hasattr(given, "shape") or is_per_image(given)
    if is_whole or not isinstance(given, Iterable):
        return [given]
    given = list(given)
    holds_detections = bool(given) and isinstance(given[0], Mapping) and "annotations" not in given[0]
    return [given] if is_per_image(given) or (holds_detections and not is_per_image(given[0])) else given


@dataclass(frozen=True)
class Targets:
    """Labels that are a list with one entry per image."""

    entries: list[Entry]
    order: list[str]
    """Each entry's image. A frame that a sampler repeated is there twice."""
    remarks: tuple[str, ...]

    @classmethod
    def of(cls, given: Any, results: Sequence[Any]) -> "Targets | None":
        """Read labels that are a list with one entry per image.

        None for labels of another form. Without ids, only the `results` can show that a frame is repeated.
        """
        if (items := per_image(given, scored=False)) is None:
            return None
        entries = entries_of(items, "labels", scored=False)
        order = _ids(entries, "labels") or _by_content(entries, results)
        repeats = len(order) - len(_once_each(entries, order, "labels"))
        return cls(entries, order, (f"labels: {_on_repeats(repeats)}",) if repeats else ())

    def labels(self, box_format: BoxFormat = "xyxy") -> tuple[Labels, list[str]]:
        table, frames = _table(self.entries, self.order, "labels", ["label"])
        labels, remarks = table_labels(table.drop(columns="class_name", errors="ignore"), frames, box_format)
        return labels, [*self.remarks, *remarks]


def table_labels(
    table: pd.DataFrame, frames: pd.DataFrame | None = None, box_format: BoxFormat = "xyxy"
) -> tuple[Labels, list[str]]:
    """Check a DataFrame of labels, and return it as Labels with remarks."""
    if box_format != "xyxy":
        corners = np.column_stack([pd.to_numeric(table[name], errors="coerce").astype(float) for name in CORNERS])
        table = with_corners(table, to_corners(corners, box_format))
    with at("labels"):
        flags = {
            name: [flag(value, name) for value in column.to_numpy(object, na_value=None).tolist()]
            for name, column in table.filter(["ignore", "iscrowd"]).items()
        }
    return checked_labels(table.assign(**flags), frames)


def table_results(given: Any, where: str, order: Sequence[str] | None) -> RawDetections:
    """Parse a DataFrame, or a list with one entry per image.

    `order` names the images of entries without an image_id.
    """
    table, frames, repeats = given, None, 0
    if (items := None if isinstance(given, pd.DataFrame) else per_image(given)) is not None:
        entries = entries_of(items, where, scored=True)
        images = _ids(entries, where) or _paths(entries, order) or _by_position(len(entries), order, where)
        table, frames = _table(entries, images, where, ["score", "label"])
        repeats = len(items) - len(frames)
    checked, origin, family = checked_detections(_with_blanks_named(table), frames, where)
    raw = RawDetections(
        checked.rows, checked.frames, where, checked.place, origin, family=family, faults=checked.faults
    )
    if FORM_FIELD in table and "score" in table:
        stated = table.loc[table["score"].notna(), FORM_FIELD].drop_duplicates()
        raw = replace(raw, form=form_of(stated.to_numpy(object, na_value=None).tolist(), where))
    if frames is not None and "class_name" in raw.rows:
        raw = _with_names_of_ids(raw)
    raw = raw.with_origin(may_have_copies=frames is None)
    return raw.remarking(_on_repeats(repeats)) if repeats and not order else raw


def image_table(items: Sequence[Any], where: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Only the images, classes, boxes and scores of a list with one entry per image, and a table of the images."""
    entries, fields = entries_of(items, where, scored=True), ["score", "label"]
    table, frames = _table(entries, _by_position(len(entries), None, where), where, fields)
    return _with_blanks_named(table).filter(["image", "image_id", *CORNERS, *fields]), frames


def _with_names_of_ids(raw: RawDetections) -> RawDetections:
    """Move `class_name` out of the rows, into a table by id.

    The labels decide later whether classes go by id or by name. If one id has several names, they go by name.
    """
    rows, names = raw.rows.drop(columns="class_name"), raw.rows["class_name"].fillna(raw.rows["label"])
    names = names.astype("str").str.strip().replace("", NO_NAME)
    pairs = set(zip(rows["label"].tolist(), names.tolist(), strict=True))
    if len(dict(pairs)) < len(pairs):  # as with prompts, whose ids hold only within a frame
        return replace(raw, rows=rows.assign(label=names)).with_origin(class_ids=None)
    return replace(raw, rows=rows, class_names={key: name for key, name in sorted(pairs) if not name.isdecimal()})


def entries_of(items: Sequence[Any], where: str, scored: bool) -> list[Entry]:
    entries = []
    for position, item in enumerate(items):
        with at(f"{where}[{position}]"):
            entries.append(entry_of(item, scored))
    return entries


def _table(
    entries: list[Entry], names: Sequence[str], where: str, fields: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    kept = _once_each(entries, names, where)
    present = dict.fromkeys([*CORNERS, *fields, *(name for entry in entries for name in entry.columns)])
    columns: dict[str, list[Any]] = {name: [] for name in present}
    images, places = [], []
    for image, position in kept.items():
        entry = entries[position]
        for name, values in columns.items():
            values += entry.columns.get(name) or [math.nan if name in ("track_id", "area") else None] * len(entry)
        images += [image] * len(entry)
        places += [f"{where}[{position}], box {number}" for number in range(len(entry))]
    table = pd.DataFrame(columns, pd.Index(places, dtype=object, name=PLACE))
    table["image" if entries[0].image_id is None else "image_id"] = images
    frames = [(image, *entries[position].size) for image, position in kept.items()]
    return table, pd.DataFrame(frames, columns=["image", "width", "height"])


def _with_blanks_named(table: pd.DataFrame) -> pd.DataFrame:
    """Give blank classes the name NO_NAME. A detector that takes prompts, such as Grounding DINO, leaves some blank."""
    if list(table.columns).count("label") != 1:
        return table  # which the table's own check refuses
    label = table["label"]
    is_blank = label.isin([each for each in label.tolist() if isinstance(each, str) and not each.strip()])
    return table.assign(label=label.astype(object).mask(is_blank, NO_NAME)) if is_blank.any() else table


def _ids(entries: list[Entry], where: str) -> list[str]:
    ids = [entry.image_id for entry in entries if entry.image_id is not None]
    if 0 < len(ids) < len(entries):
        raise UqdetError(f"{where}: each entry needs an image_id of its own, or none may have one.")
    return ids


def _paths(entries: list[Entry], order: Sequence[str] | None) -> list[str]:
    """Ultralytics' names of the images, unless they repeat, or the labels are a list with other names."""
    with at("the path of an image"):
        paths = [identifier(str(entry.path), "it") for entry in entries if entry.path]
    if len(set(paths)) < len(entries):
        return []
    if not order:
        return paths
    return paths if set(respelled(paths, order).values()) <= set(order) else []


def _by_position(count: int, order: Sequence[str] | None, where: str) -> Sequence[str]:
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


def _by_content(targets: list[Entry], results: Sequence[Any]) -> list[str]:
    """Name the frames by position, with one name for those whose objects and detections are exactly the same."""
    names = list(_by_position(len(targets), None, "labels"))
    items = per_image(results[0]) if results else None
    boxes = [repr(target.columns) for target in targets]
    if items is None or len(items) != len(targets) or len(set(boxes)) == len(boxes):
        return names
    first: dict[tuple[str, str], str] = {}
    outputs = entries_of(items, "predictions", scored=True)
    joined = [
        first.setdefault((own, repr(output.columns)), name) if len(output) else name
        for name, own, output in zip(names, boxes, outputs, strict=True)
    ]
    return joined if len(set(joined)) >= (1 - _REPEATED) * len(names) else names


def _once_each(entries: list[Entry], names: Sequence[str], where: str) -> dict[str, int]:
    """The position of each image's first entry. DistributedSampler repeats frames, to give each process as many."""
    first: dict[str, int] = {}
    for position, name in enumerate(names):
        earlier = first.setdefault(name, position)
        if earlier != position and not _are_alike(entries[earlier], entries[position]):
            raise UqdetError(
                f"{where}[{earlier}] and {where}[{position}] are both the image {name}, with different boxes. Give "
                "each entry an image_id of its own."
            )
    return first


def _are_alike(one: Entry, other: Entry) -> bool:
    if "score" not in one.columns or not (len(one) and len(other)):
        return one.columns == other.columns or len(one) == len(other) == 0
    best = one.numbers(*CORNERS)[[one.numbers("score").argmax()]]
    boxes = other.numbers(*CORNERS)
    # The second test holds in any box format.
    return bool(iou(best, boxes).max() >= _SAME_BOX or np.isclose(boxes, best, rtol=0.02).all(axis=1).any())


def _on_repeats(count: int) -> str:
    return f"frames that repeat another are read once: {count:,}."
