"""A DataFrame, or a list with one entry per image, as one table of boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.io.text import at, identifier

_PLURALS = {"label": "labels", "score": "scores", "ignore": "iscrowd"}


@dataclass(frozen=True)
class BoxTable:
    rows: pd.DataFrame
    """`image`, `label`, the corners, and `score` or `ignore`. The index says where each row came from."""
    images: list[str]
    """With those that have no box."""
    by_id: bool = False
    """Whether the images go by COCO's image_id."""
    by_position: bool = False
    """Whether they had no name, and so go by their place in a list."""


def plain(value: Any) -> Any:
    """Tensors and NumPy's values as lists and numbers. `tolist` works on any device, and needs no import of torch."""
    return value.tolist() if hasattr(value, "tolist") else value


def is_image_entry(item: object, scored: bool) -> bool:
    """One image's boxes: a dict as torchmetrics takes it, or an array of corners, a score if `scored`, and a class."""
    if isinstance(item, Mapping):
        return "boxes" in item
    shape = tuple(getattr(item, "shape", ()))
    return not isinstance(item, pd.DataFrame) and (shape == (0,) or shape[1:] == (5 + scored,))


def from_dataframe(table: pd.DataFrame, where: str, scored: bool) -> BoxTable:
    """A row with only its image lists an image without boxes."""
    by_id = "image" not in table and "image_id" in table
    table = table.rename(columns={"image_id": "image"} if by_id else {}).reset_index(drop=True)
    numbers = [*CORNERS, "score"] if scored else CORNERS
    if table.columns.has_duplicates:
        raise UqdetError(f"{where} has two columns named {table.columns[table.columns.duplicated()][0]}. Remove one.")
    if absent := [name for name in ("image", "label", *numbers) if name not in table]:
        raise UqdetError(f"{where} has no column {absent[0]}. It needs image, label, {', '.join(numbers)}.")
    table.index = pd.Index([f"{where}, row {number + 1}" for number in table.index])
    table = table.assign(image=_names(table["image"], "image"))
    rows = table[table[["label", *numbers]].notna().any(axis=1)]
    return BoxTable(_checked(rows, numbers), list(table["image"].unique()), by_id)


def from_images(entries: Sequence[Any], where: str, scored: bool) -> BoxTable:
    images, ids, places, boxes = [], [], [], []
    fields = ["score", "label"] if scored else ["label", "ignore"]
    for position, entry in enumerate(entries):
        with at(f"{where}[{position}]"):
            if not is_image_entry(entry, scored):
                raise ValueError(f"it is neither a dict with `boxes` nor an array of {5 + scored} columns")
            if isinstance(entry, Mapping):
                own = _boxes_of(entry, fields)
                if entry.get("image_id") is not None:
                    ids.append(identifier(next(iter(np.ravel(plain(entry["image_id"])).tolist()), None), "image_id"))
            else:
                own = [row if scored else [*row, False] for row in plain(entry)]
        images += [position] * len(own)
        places += [f"{where}[{position}], box {number}" for number in range(len(own))]
        boxes += own
    if ids and len(set(ids)) != len(entries):
        raise UqdetError(f"{where}: each entry needs an image_id of its own, or none may have one.")
    names = ids or [f"{where}-{position}" for position in range(len(entries))]
    rows = pd.DataFrame(boxes, columns=[*CORNERS, *fields], index=pd.Index(places, dtype=object))
    rows = rows.assign(image=pd.array(names, "str").take(np.array(images, int)))
    return BoxTable(_checked(rows, [*CORNERS, "score"] if scored else CORNERS), names, bool(ids), not ids)


def _boxes_of(entry: Mapping[str, Any], fields: list[str]) -> list[list[Any]]:
    boxes = _listed(entry["boxes"])
    if boxes is None or not all(isinstance(box, list | tuple) and len(box) == 4 for box in boxes):
        raise ValueError("`boxes` must be n rows of x1, y1, x2, y2")
    columns = []
    for key in map(_PLURALS.__getitem__, fields):
        values = _listed(entry.get(key, [False] * len(boxes) if key == "iscrowd" else None))
        if values is None or len(values) != len(boxes):
            raise ValueError(f"`{key}` must hold one value for each of the {len(boxes)} boxes")
        columns.append(values)
    return [[*map(plain, box), *values] for box, *values in zip(boxes, *columns, strict=True)]


def _listed(values: Any) -> list[Any] | None:
    if isinstance(values, list | tuple):
        return [plain(value) for value in values]
    values = plain(values)
    return values if isinstance(values, list) else None


def _checked(rows: pd.DataFrame, numbers: Sequence[str]) -> pd.DataFrame:
    values = {name: pd.to_numeric(rows[name], errors="coerce").astype(float) for name in numbers}
    for name, column in values.items():
        if (bad := ~np.isfinite(column)).any():
            raise UqdetError(f"{bad.idxmax()}: {name} is not a finite number. Correct or remove it.")
    return rows.assign(**values, label=_names(rows["label"], "label"))


def _names(values: pd.Series, what: str) -> pd.Series:
    """As text. 7 and 7.0 become "7", and "007" stays as it is."""
    given, names = values.tolist(), dict[Any, str]()
    for row, value in enumerate(given):
        if isinstance(value, list) or value not in names:
            with at(values.index[row]):
                names[value] = identifier(value, what)
    return pd.Series([names[value] for value in given], values.index, dtype="str")
