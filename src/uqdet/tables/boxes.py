"""What Labels and Detections share: a table of boxes from a user's arrays or DataFrame, and indexing it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.tables.names import identifier, is_among
from uqdet.tables.odd_rows import ODD_LABEL, how_many, require_few

Rows: TypeAlias = int | slice | Sequence[int] | Sequence[bool] | np.ndarray | pd.Series
Frames: TypeAlias = Iterable[str | int] | pd.DataFrame
"""The images' names or ids, or a table with those as `image`, and perhaps `width` and `height`."""
_SIZE = ("width", "height")
PLACE = "place"
"""The name of an index that says where each row came from. Messages otherwise count the rows."""


@dataclass(frozen=True)
class BoxTable:
    """A user's boxes, with `image` and `label` as text. An odd row has NaN among its numbers."""

    rows: pd.DataFrame
    frames: pd.DataFrame
    """`image`, `width`, `height` and any other column that was given."""
    by_id: bool
    """Whether the images went by `image_id`."""
    place: Callable[[int], str]
    """A row as a message names it."""
    faults: Mapping[int, str]
    """By position, why a row is odd."""

    @classmethod
    def of(cls, table: pd.DataFrame, frames: Frames | None, where: str, numbers: Sequence[str]) -> "BoxTable":
        """Check a user's table, and convert its names to text and its `numbers` to floats.

        A row with only its image lists an image without boxes.
        """
        if not isinstance(table, pd.DataFrame):
            raise UqdetError(f"{where} must be a DataFrame, not a {type(table).__name__}.")
        by_id, index = "image" not in table and "image_id" in table, table.index
        table = table.rename(columns={"image_id": "image"} if by_id else {}).rename(columns=str).reset_index(drop=True)
        if table.columns.has_duplicates:
            twice = table.columns[table.columns.duplicated()][0]
            raise UqdetError(f"{where} has two columns named {twice}. Remove one.")
        if absent := [name for name in ("image", "label", *numbers) if name not in table]:
            raise UqdetError(f"{where} has no column {absent[0]}. It needs image, label, {', '.join(numbers)}.")

        def place(row: int) -> str:
            return index[row] if index.name == PLACE else f"{where}, row {row + 1}"

        table = table.assign(image=_names(table["image"], place))
        rows = table[table[["label", *numbers]].notna().any(axis=1)]
        values = {name: pd.to_numeric(rows[name], errors="coerce").astype(float) for name in numbers}
        lacks_class = rows["label"].isna().to_numpy()
        faults = dict.fromkeys(np.flatnonzero(lacks_class).tolist(), "label is missing")
        for name, column in values.items():
            bad = ~np.isfinite(column.to_numpy())
            faults = dict.fromkeys(np.flatnonzero(bad).tolist(), f"{name} is not a finite number") | faults
            values[name] = column.mask(bad | lacks_class)
        label = rows["label"].astype(object).mask(lacks_class, ODD_LABEL) if lacks_class.any() else rows["label"]
        rows = rows.assign(**values, label=_names(label, place))
        seen = _frame_table(table["image"].unique() if frames is None else frames, where)
        checked = cls(rows.reset_index(drop=True), seen, by_id, lambda row: place(rows.index[row]), faults)
        checked.refuse(~is_among(rows["image"], seen["image"]), "its image is not among the frames. Add it there.")
        return checked

    def refuse(self, bad: np.ndarray | pd.Series, message: str) -> None:
        if bad.any():
            raise UqdetError(f"{self.place(int(bad.argmax()))}: {message}")

    def without_odd(self, where: str) -> tuple["BoxTable", np.ndarray, list[str]]:
        """Leave out a few odd rows, and refuse more. Also gives `(rows, 2)` which sides are negative, and remarks."""
        is_odd, corners = np.isin(np.arange(len(self.rows)), list(self.faults)), self.rows[CORNERS].to_numpy(float)
        fault = self.faults[min(self.faults)] if self.faults else ""
        require_few(is_odd, self.place, fault, "Correct or remove it.")
        is_negative = (corners[:, 2:] < corners[:, :2]) & ~is_odd[:, None]
        problem = "the box has a negative width or height"
        require_few(is_negative.any(axis=1), self.place, problem, "Give x1, y1, x2, y2.", len(self.faults))
        if not self.faults:
            return self, is_negative, []
        kept = np.flatnonzero(~is_odd)
        sound = replace(self, rows=take(self.rows, kept), place=lambda row: self.place(int(kept[row])), faults={})
        return (
            sound,
            is_negative[kept],
            [f"odd rows are left out: {how_many(is_odd, self.place, where, fault)}."],
        )


def plain(value: Any) -> Any:
    """Convert tensors and NumPy's values to lists and numbers. `tolist` works on any device, and needs no torch."""
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def listed(images: Any) -> list[Any]:
    """The names or ids of one or several images."""
    return [plain(image) for image in ([images] if isinstance(images, str | int | np.integer) else images)]


def columns_of(boxes: Any, columns: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The corners and the other columns as lists of one length. Raises ValueError."""
    boxes = plain(boxes)
    if not isinstance(boxes, list) or not all(isinstance(box, list) and len(box) == 4 for box in boxes):
        raise ValueError("`boxes` must be n rows of x1, y1, x2, y2")
    own = {name: [box[side] for box in boxes] for side, name in enumerate(CORNERS)}
    for name, values in columns.items():
        own[name] = plain(values)
        if not isinstance(own[name], list) or len(own[name]) != len(boxes):
            raise ValueError(f"`{name}` must hold one value for each of the {len(boxes)} boxes")
    return own


def table_of_arrays(
    boxes: Any, images: Any, frames: Frames | None, columns: Mapping[str, Any]
) -> tuple[pd.DataFrame, Frames | None]:
    """Turn the arguments of `from_arrays` into the table and frames of `from_table`.

    Images that are given as integers go by `image_id`.
    """
    images = plain(images)
    is_one = isinstance(images, str | int)
    try:
        table = pd.DataFrame(columns_of(boxes, columns if is_one else {**columns, "images": images}))
    except ValueError as error:
        raise UqdetError(f"{error}.") from None
    by_id = not any(isinstance(image, str) for image in ([images] if is_one else images))
    names = {"images": "image_id" if by_id else "image", "labels": "label", "scores": "score"}
    return table.assign(images=images).rename(columns=names), [images] if is_one and frames is None else frames


def with_corners(table: pd.DataFrame, corners: np.ndarray) -> pd.DataFrame:
    """A copy of the table whose columns x1, y1, x2 and y2 hold these `(rows, 4)` corners."""
    return table.assign(**dict(zip(CORNERS, corners.T, strict=True)))


def take(table: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """Select rows by position, as NumPy indexes. An integer gives a table of one row."""
    if isinstance(rows, pd.Series) and pd.api.types.is_bool_dtype(rows):
        rows = rows.to_numpy(bool, na_value=False)
    if not isinstance(rows, slice):
        rows = np.atleast_1d(rows) if np.size(rows) else np.empty(0, int)
        if rows.dtype.kind not in "biu":
            raise TypeError("index with an integer, a slice, a mask or an array of integers")
    return table.iloc[rows].reset_index(drop=True)


def _frame_table(given: Frames, where: str) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        frames = given.rename(columns={} if "image" in given else {"image_id": "image"}).reset_index(drop=True)
    else:
        frames = pd.DataFrame({"image": listed(given)})
    if "image" not in frames:
        raise UqdetError(f"{where}: the frames have no column image.")
    images = _names(frames["image"], lambda row: f"{where}, frame {row + 1}")
    if not images.is_unique:
        raise UqdetError(f"{where}: the frames list {images[images.duplicated()].iloc[0]} twice. List each once.")
    sizes = {side: pd.to_numeric(frames[side], errors="coerce").astype(float) for side in frames.filter(_SIZE)}
    return pd.DataFrame(dict(frames.items()) | {"image": images} | dict.fromkeys(_SIZE, np.nan) | sizes)


def _names(values: pd.Series, place: Callable[[int], str]) -> pd.Series:
    """Convert names and ids to text: 7 and 7.0 become "7", and "007" stays as it is."""
    given, names = values.tolist(), dict[Any, str]()
    for row, value in enumerate(given):
        if isinstance(value, list) or value not in names:
            try:
                names[value] = identifier(value, str(values.name))
            except ValueError as error:
                raise UqdetError(f"{place(values.index[row])}: {error}. Correct or remove it.") from None
    return pd.Series([names[value] for value in given], values.index, dtype="str")
