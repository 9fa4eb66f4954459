"""Predictions as CSV: a row per detection, and a row without a box for each frame that has none."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.io.images.source import SingleFile
from uqdet.io.results.raw import RawDetections, foreign
from uqdet.io.text import read_text
from uqdet.tables.csv import unescape_formulas, write_csv
from uqdet.tables.detections import REQUIRED_COLUMNS, Detections, box_family, listing_of
from uqdet.tables.detections_file import FORMAT, NUMBER_COLUMNS, stored_provenance

_FRAME_COLUMNS = {"image_width": "width", "image_height": "height", "image_brightness": "brightness"}
_ABOUT = "uqdet"
"""A column with one filled cell: the format version, the counts and the provenance, as JSON."""
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_BLANKS = ["", "nan", "na", "n/a", "null", "none"]


def save_csv(detections: Detections, path: Path) -> None:
    rows = with_numeric_accepted(detections.rows)
    extras = [name for name in rows.select_dtypes("number") if name not in REQUIRED_COLUMNS]
    rows = rows[[*REQUIRED_COLUMNS, *extras]].astype({"image": "str", "label": "str"})
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("floating"), float))
    frames = detections.frames.rename(columns={value: key for key, value in _FRAME_COLUMNS.items()})
    table = frames[["image", *_FRAME_COLUMNS]].merge(rows, on="image", how="left")[[*rows, *_FRAME_COLUMNS]]
    about = FORMAT.stamped({"frames": len(frames), "provenance": detections.provenance.model_dump(mode="json")})
    table[_ABOUT] = pd.Series([json.dumps(about)], dtype=object)
    write_csv(path, table, float_format=None)


def with_numeric_accepted(rows: pd.DataFrame) -> pd.DataFrame:
    """As 1, 0 or nothing, since CSV predictions keep only numbers."""
    if "accepted" not in rows or pd.api.types.infer_dtype(rows["accepted"]) not in ("boolean", "empty"):
        return rows
    return rows.assign(accepted=rows["accepted"].astype("boolean").astype("Int8"))


def read_csv(path: Path) -> RawDetections:
    cells = _cells(path)
    about = cells.loc[cells[_ABOUT] != "", _ABOUT].tolist() if _ABOUT in cells else []
    cells = cells.drop(columns=_ABOUT, errors="ignore")
    cells = cells[(cells != "").any(axis=1)]
    is_detection = (cells[["label", *CORNERS, "score"]] != "").any(axis=1)
    if (blank := cells["image"] == "").any():
        raise UqdetError(f"{path}, line {blank.idxmax()}: image is empty. Fill it in or remove the line.")
    table = unescape_formulas(cells[["image", "label"]]).astype("str")
    numbers, faults = _numbers(cells.drop(columns=["image", "label", "bbox_family"], errors="ignore"), path)
    faults |= dict.fromkeys(cells.index[is_detection & (cells["label"] == "")], "label is empty")
    numbers.loc[list(faults), "score"] = np.nan
    table = table.join(numbers)

    frames = table.reindex(columns=["image", *_FRAME_COLUMNS]).rename(columns=_FRAME_COLUMNS)
    frames = frames.drop_duplicates("image", ignore_index=True)
    rows = table[is_detection].drop(columns=list(_FRAME_COLUMNS), errors="ignore")
    rows = rows[[*REQUIRED_COLUMNS, *rows.columns.drop(REQUIRED_COLUMNS)]]
    origin, provenance, count = foreign(listing=listing_of(rows, frames)), None, None
    if len(about) == 1:
        with replace(FORMAT, advice=f"Remove the column {_ABOUT}.").opened(path, about[0]) as content:
            provenance, count = stored_provenance(content["provenance"], rows, frames), content["frames"]
        listing = provenance.origin.listing if count == len(frames) else origin.listing
        origin = provenance.origin.model_copy(update={"listing": listing, "may_have_copies": True})
    remarks = []
    if count not in (None, len(frames)):
        remarks.append(f"it was written with {count} frames and now has {len(frames)}, so it was cut short or edited.")
    if unread := list(cells.columns.difference([*table, "bbox_family"])):
        remarks.append(f"columns that are not plain numbers are not read: {', '.join(unread)}.")
    return RawDetections(
        rows.reset_index(drop=True),
        frames,
        str(path),
        lambda row: f"{path}, line {rows.index[row]}",
        origin,
        provenance,
        box_family(set(cells.get("bbox_family", ())) - {""}, str(path)),
        remarks=tuple(remarks),
        faults={rows.index.get_loc(line): fault for line, fault in faults.items()},
    )


def find_header(lines: list[str], path: Path) -> tuple[int, str]:
    """The line that names the columns, and its separator. A title or Excel's `sep=` line may come first."""
    for number, line in enumerate(lines[:50]):
        separator = max(",;\t|", key=line.count)
        if set(REQUIRED_COLUMNS) <= {name.strip(' "\r\n').lower() for name in line.split(separator)}:
            return number, separator
    raise UqdetError(f"{path} has no header with the columns {', '.join(REQUIRED_COLUMNS)}. Add or rename them.")


def _cells(path: Path) -> pd.DataFrame:
    """Stripped text under the header's names, indexed by line number."""
    text = read_text(source := SingleFile(path), source.name)
    above, separator = find_header(text[:100_000].splitlines(), path)
    options = {"header": None, "dtype": "str", "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        cells = pd.read_csv(io.StringIO(text, newline=None), sep=separator, skiprows=above, **options)
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise UqdetError(f"{path} is not valid CSV ({cause}). Correct the line, or write the file again.") from None
    cells = cells.fillna("").apply(lambda column: column.str.strip()).set_axis(cells.index + above + 1)
    names = pd.Index([_column_name(name) for name in cells.iloc[0]])
    cells = cells.iloc[1:].set_axis(names, axis=1).loc[:, names != ""]
    if cells.columns.has_duplicates:
        raise UqdetError(f"{path} has two columns named {cells.columns[cells.columns.duplicated()][0]}. Remove one.")
    return cells


def _column_name(name: str) -> str:
    """In lower case, but for the name of a class."""
    per_class = re.fullmatch(r"(score_(?:mean|var)_)(.+)", name, re.IGNORECASE)
    return per_class[1].lower() + per_class[2] if per_class else "_".join(name.lower().split())


def _numbers(cells: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, dict[int, str]]:
    """The columns that hold numbers, with one decimal mark throughout, and by line the faults of boxes and scores."""
    columns, faults = {}, {}
    first_with: dict[str, str] = {}
    for name, text in cells.items():
        is_blank = text.str.lower().isin(_BLANKS)
        pointed = text.str.replace(",", ".")
        bad = ~is_blank & ~pointed.str.fullmatch(_NUMBER)
        if name in REQUIRED_COLUMNS:
            faults |= {line: f"{name} is {cell!r:.40}, not a plain number" for line, cell in text[bad].items()}
        elif bad.any():
            if NUMBER_COLUMNS.fullmatch(name):
                line = bad.idxmax()
                raise UqdetError(f"{path}, line {line}: {name} is {text[line]!r:.40}. Write it as a plain number.")
            continue
        for mark in ".,":
            if (has := text.str.contains(mark, regex=False) & ~bad).any():
                first_with.setdefault(mark, f"line {has.idxmax()} has {text[has.idxmax()]}")
        columns[name] = pointed.mask(is_blank | bad, np.nan).astype(float)
    if len(first_with) > 1:
        raise UqdetError(
            f"{path}: {' and '.join(first_with.values())}, so a mark may be decimal or may group thousands. "
            "Use one decimal mark and no grouping."
        )
    return pd.DataFrame(columns, index=cells.index), faults
