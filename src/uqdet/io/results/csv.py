"""Predictions as CSV: a row per detection, and a row without a box for each frame that has none."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.core.progress import step
from uqdet.io.images.source import SingleFile, opened
from uqdet.io.results.form import FORM_FIELD, form_field, form_of
from uqdet.io.results.raw import RawDetections, foreign
from uqdet.io.text import read_text
from uqdet.tables.csv import unescape_formulas, write_csv_parts
from uqdet.tables.detections import REQUIRED_COLUMNS, Detections, listing_of, stated_family
from uqdet.tables.detections_file import FORMAT, NUMBER_COLUMNS, stored_provenance
from uqdet.tables.names import positions

_FRAME_COLUMNS = {"image_width": "width", "image_height": "height", "image_brightness": "brightness"}
_ABOUT = "uqdet"
"""A column with one filled cell: the format version, the counts and the provenance, as JSON."""
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_BLANKS = ["", "nan", "na", "n/a", "null", "none"]
_CELLS_AT_ONCE = 500_000


def save_csv(detections: Detections, path: Path) -> None:
    rows = with_numeric_accepted(detections.rows)
    extras = [name for name in rows.select_dtypes("number") if name not in REQUIRED_COLUMNS]
    frames = detections.frames.rename(columns={value: key for key, value in _FRAME_COLUMNS.items()})
    about = FORMAT.stamped({"frames": len(frames), "provenance": detections.provenance.model_dump(mode="json")})
    form = {FORM_FIELD: json.dumps(stated)} if (stated := form_field(detections.provenance)) else {}
    # The frame and the row of each line. Those of frames without a detection have the row -1.
    of_row = positions(rows["image"], frames["image"])
    empty = np.setdiff1d(np.arange(len(frames)), of_row)
    frame, row = np.append(of_row, empty), np.append(np.arange(len(rows)), np.full(len(empty), -1))
    order = np.argsort(frame, kind="stable")[np.count_nonzero(of_row < 0) :]
    rows = rows.set_axis(pd.RangeIndex(len(rows)))

    def parts() -> Iterator[pd.DataFrame]:
        size = _CELLS_AT_ONCE // len(rows.columns)
        for start in range(0, max(len(order), 1), size):
            lines = order[start : start + size]
            own = rows.reindex(row[lines])[[*REQUIRED_COLUMNS, *extras]].reset_index(drop=True)
            own = own.astype(dict.fromkeys(own.select_dtypes("floating"), float))
            own = own.assign(**frames[["image", *_FRAME_COLUMNS]].iloc[frame[lines]].reset_index(drop=True))
            yield own.assign(**form, **{_ABOUT: pd.Series([] if start else [json.dumps(about)], dtype=object)})

    write_csv_parts(path, parts(), float_format=None)


def with_numeric_accepted(rows: pd.DataFrame) -> pd.DataFrame:
    """Write the column `accepted` as 1, 0 or nothing, since CSV predictions keep only numbers."""
    if "accepted" not in rows or pd.api.types.infer_dtype(rows["accepted"]) not in ("boolean", "empty"):
        return rows
    return rows.assign(accepted=rows["accepted"].astype("boolean").astype("Int8"))


@dataclass
class _Found:
    """What the parts of a file say beside their rows."""

    about: list[str] = field(default_factory=list)
    families: set[str] = field(default_factory=set)
    forms: set[str] = field(default_factory=set)
    faults: dict[int, str] = field(default_factory=dict)
    """Of boxes, scores and labels, by line."""
    marks: dict[tuple[str, str], str] = field(default_factory=dict)
    """By column and decimal mark, where that is first used."""


def read_csv(path: Path) -> RawDetections:
    found, parts = _Found(), []
    with step("reading the input", "line") as done:
        for cells in _cells(path):
            parts.append(_parsed(cells, path, found))
            done.add(len(cells))
    # A column that some part cannot read as numbers is left out of all.
    table = pd.concat([part for part, _ in parts], join="inner")
    is_detection = np.concatenate([own for _, own in parts])
    del parts
    _require_one_mark([(mark, seen) for (name, mark), seen in found.marks.items() if name in table], path)

    frames = table.drop_duplicates("image", ignore_index=True).reindex(columns=["image", *_FRAME_COLUMNS])
    frames = frames.rename(columns=_FRAME_COLUMNS)
    rows = (table if is_detection.all() else table[is_detection]).drop(columns=list(_FRAME_COLUMNS), errors="ignore")
    rows = rows[[*REQUIRED_COLUMNS, *rows.columns.drop(REQUIRED_COLUMNS)]]
    origin, provenance, count = foreign(listing=listing_of(rows, frames)), None, None
    if len(found.about) == 1:
        with replace(FORMAT, advice=f"Remove the column {_ABOUT}.").opened(path, found.about[0]) as content:
            provenance, count = stored_provenance(content["provenance"], rows, frames), content["frames"]
        listing = provenance.origin.listing if count == len(frames) else origin.listing
        origin = provenance.origin.model_copy(update={"listing": listing, "may_have_copies": True})
    remarks = []
    if count not in (None, len(frames)):
        remarks.append(f"it was written with {count} frames and now has {len(frames)}, so it was cut short or edited.")
    if unread := list(cells.columns.difference([*table, "bbox_family", _ABOUT, FORM_FIELD])):
        remarks.append(f"columns that are not plain numbers are not read: {', '.join(unread)}.")
    lines = rows.index  # so that `place` does not keep the rows alive
    return RawDetections(
        rows.reset_index(drop=True),
        frames,
        str(path),
        lambda row: f"{path}, line {lines[row]}",
        origin,
        provenance,
        stated_family(found.families - {""}, str(path)),
        form=form_of(sorted(found.forms), str(path)),
        remarks=tuple(remarks),
        faults={lines.get_loc(line): fault for line, fault in found.faults.items()},
    )


def _parsed(cells: pd.DataFrame, path: Path, found: _Found) -> tuple[pd.DataFrame, np.ndarray]:
    """The names and numbers of the lines that are not blank, and which of them hold a detection."""
    if _ABOUT in cells:
        found.about += cells.loc[cells[_ABOUT] != "", _ABOUT].tolist()
    if FORM_FIELD in cells:
        found.forms.update(cells.loc[cells["score"] != "", FORM_FIELD].unique())
    is_filled = (cells := cells.drop(columns=[_ABOUT, FORM_FIELD], errors="ignore")) != ""
    if not (is_used := is_filled.any(axis=1)).all():
        cells, is_filled = cells[is_used], is_filled[is_used]
    if not is_filled["image"].all():
        raise UqdetError(f"{path}, line {is_filled['image'].idxmin()}: image is empty. Fill it in or remove the line.")
    is_detection = is_filled[["label", *CORNERS, "score"]].any(axis=1)
    numbers, faults = _numbers(cells.drop(columns=["image", "label", "bbox_family"], errors="ignore"), path, found)
    faults |= dict.fromkeys(cells.index[is_detection & ~is_filled["label"]], "label is empty")
    numbers.loc[list(faults), "score"] = np.nan
    found.faults |= faults
    found.families.update(cells["bbox_family"].unique() if "bbox_family" in cells else ())
    return unescape_formulas(cells[["image", "label"]]).astype("str").join(numbers), is_detection.to_numpy(bool)


@contextmanager
def opened_csv(file: SingleFile, newline: str | None) -> Iterator[tuple[TextIO, int, str, int]]:
    """The text, the number of lines above the header, the separator, and the number of the header's cells."""
    with opened(file, file.name) as stream:
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        try:
            with io.TextIOWrapper(stream, encoding, newline=newline) as text:
                lines = list(io.StringIO(text.read(100_000), newline=""))
                above, separator = _find_header(lines, file.describe(file.name))
                names = next(csv.reader(lines[above:], delimiter=separator, skipinitialspace=True))
                text.seek(0)
                yield text, above, separator, len(names)
        except UnicodeDecodeError:
            read_text(file, file.name)  # it refuses the file with the number of the line
            raise


def _find_header(lines: list[str], where: str) -> tuple[int, str]:
    """The line that names the columns, and its separator. A title or Excel's `sep=` line may come first."""
    for number, line in enumerate(lines[:50]):
        separator = max(",;\t|", key=line.count)
        if set(REQUIRED_COLUMNS) <= {name.strip(' "\r\n').lower() for name in line.split(separator)}:
            return number, separator
    raise UqdetError(f"{where} has no header with the columns {', '.join(REQUIRED_COLUMNS)}. Add or rename them.")


def _cells(path: Path) -> Iterator[pd.DataFrame]:
    """Stripped text under the header's names, indexed by line number, in one or more parts."""
    options = {"header": None, "dtype": "str", "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    with opened_csv(SingleFile(path), None) as (text, above, separator, width):
        # One more column than the header has, since pandas does not count the cells of a part's first line.
        shape = {"names": range(width + 1), "chunksize": max(_CELLS_AT_ONCE // width, 2), "low_memory": False}
        names = None
        try:
            for part in pd.read_csv(text, sep=separator, skiprows=above, **shape, **options):
                cells = part.fillna("").apply(lambda column: column.str.strip()).set_axis(part.index + above + 1)
                if (is_long := cells.pop(width) != "").any():
                    raise pd.errors.ParserError(f"Expected {width} fields in line {is_long.idxmax()}, saw more")
                if names is None:
                    names, cells = _column_names(cells.iloc[0], path), cells.iloc[1:]
                yield cells.set_axis(names, axis=1).loc[:, names != ""]
        except pd.errors.ParserError as error:
            cause = str(error).rpartition("error: ")[2].strip().replace(f"{width + 1} fields", f"{width} fields")
            raise UqdetError(f"{path} is not valid CSV ({cause}). Correct the line, or write the file again.") from None


def _column_names(header: pd.Series, path: Path) -> pd.Index:
    names = pd.Index([_column_name(name) for name in header])
    if len(repeated := names[names.duplicated() & (names != "")]):
        raise UqdetError(f"{path} has two columns named {repeated[0]}. Remove one.")
    return names


def _column_name(name: str) -> str:
    """In lower case, but for the name of a class."""
    per_class = re.fullmatch(r"(score_(?:mean|var)_)(.+)", name, re.IGNORECASE)
    return per_class[1].lower() + per_class[2] if per_class else "_".join(name.lower().split())


def _numbers(cells: pd.DataFrame, path: Path, found: _Found) -> tuple[pd.DataFrame, dict[int, str]]:
    """The columns that hold numbers, and by line the faults of boxes and scores."""
    columns, faults = {}, dict[int, str]()
    for name, text in cells.items():
        marks = "."
        if (values := _plain_numbers(text)) is None:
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
            values, text, marks = _as_floats(pointed.mask(is_blank | bad, "nan")), text[~bad], ".,"
        for mark in marks:
            if (name, mark) not in found.marks and (has := text.str.contains(mark, regex=False)).any():
                found.marks[name, mark] = f"line {has.idxmax()} has {text[has.idxmax()]}"
        columns[name] = values
    return pd.DataFrame(columns, index=cells.index), faults


def _plain_numbers(text: pd.Series) -> np.ndarray | None:
    """Parse a column fast, if each cell is empty or a finite number with at most a decimal point. Else None."""
    is_empty = (text == "").to_numpy(bool)
    try:
        values = _as_floats(text.mask(is_empty, "nan") if is_empty.any() else text)
    except pa.ArrowInvalid:
        return None
    return values if (np.isfinite(values) | is_empty).all() else None


def _as_floats(text: pd.Series) -> np.ndarray:
    """Parse text as floats with Arrow, which rounds as Python does and is many times faster."""
    return np.array(pa.array(text, pa.large_string()).cast(pa.float64()))


def _require_one_mark(uses: list[tuple[str, str]], path: Path) -> None:
    """Refuse a file with two decimal marks. `uses` are the marks, each with a place where it is used."""
    first_with = dict(reversed(uses))
    if len(first_with) > 1:
        raise UqdetError(
            f"{path}: {first_with['.']} and {first_with[',']}, so a mark may be decimal or may group thousands. "
            "Use one decimal mark and no grouping."
        )
