"""What Labels and Detections share: a table of boxes from a user's arrays or DataFrame, and indexing it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.tables.names import identifier, is_among

Rows: TypeAlias = int | slice | Sequence[int] | Sequence[bool] | np.ndarray | pd.Series
Frames: TypeAlias = Iterable[str | int] | pd.DataFrame
"""The images' names or ids, or a table with those as `image`, and perhaps `width` and `height`."""
_SIZE = ("width", "height")
PLACE = "place"
"""The name of an index that says where each row came from. Messages otherwise count the rows."""


@dataclass(frozen=True)
class BoxTable:
    """A user's boxes, with `image` and `label` as text and finite numbers."""

    rows: pd.DataFrame
    frames: pd.DataFrame
    """`image`, `width`, `height` and any other column that was given."""
    by_id: bool
    """Whether the images went by `image_id`."""
    place: Callable[[int], str]
    """A row as a message names it."""

    @classmethod
    def of(cls, table: pd.DataFrame, frames: Frames | None, where: str, numbers: Sequence[str]) -> "BoxTable":
        """A row with only its image lists an image without boxes."""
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
        for name, column in values.items():
            if (bad := ~np.isfinite(column)).any():
                raise UqdetError(f"{place(bad.idxmax())}: {name} is not a finite number. Correct or remove it.")
        rows = rows.assign(**values, label=_names(rows["label"], place))
        seen = _frame_table(table["image"].unique() if frames is None else frames, where)
        checked = cls(rows.reset_index(drop=True), seen, by_id, lambda row: place(rows.index[row]))
        checked.refuse(~is_among(rows["image"], seen["image"]), "its image is not among the frames. Add it there.")
        return checked

    def refuse(self, bad: np.ndarray | pd.Series, message: str) -> None:
        if bad.any():
            raise UqdetError(f"{self.place(int(bad.argmax()))}: {message}")

    def require_corners(self) -> None:
        corners = self.rows[CORNERS].to_numpy(float)
        is_reversed = (corners[:, 2:] < corners[:, :2]).any(axis=1)
        self.refuse(is_reversed, "the box has a negative width or height. Give x1, y1, x2, y2.")


def plain(value: Any) -> Any:
    """Tensors and NumPy's values as lists and numbers. `tolist` works on any device, and needs no import of torch."""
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
    """The arguments of `from_table`. Images that are given as integers go by `image_id`."""
    images = plain(images)
    is_one = isinstance(images, str | int)
    try:
        table = pd.DataFrame(columns_of(boxes, columns if is_one else {**columns, "images": images}))
    except ValueError as error:
        raise UqdetError(f"{error}.") from None
    by_id = not any(isinstance(image, str) for image in ([images] if is_one else images))
    names = {"images": "image_id" if by_id else "image", "labels": "label", "scores": "score"}
    return table.assign(images=images).rename(columns=names), [images] if is_one and frames is None else frames


def take(table: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """By position, as NumPy indexes. An integer gives a table of one row."""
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
    """As text. 7 and 7.0 become "7", and "007" stays as it is."""
    given, names = values.tolist(), dict[Any, str]()
    for row, value in enumerate(given):
        if isinstance(value, list) or value not in names:
            try:
                names[value] = identifier(value, str(values.name))
            except ValueError as error:
                raise UqdetError(f"{place(values.index[row])}: {error}. Correct or remove it.") from None
    return pd.Series([names[value] for value in given], values.index, dtype="str")
