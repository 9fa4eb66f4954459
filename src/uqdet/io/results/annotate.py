"""A copy of a results file in which each detection has further fields, and all else is as the user wrote it."""

import codecs
import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_text
from uqdet.io.text import decode_text

_SCORES = ("score", "confidence", "conf")
_BOXES = ("bbox", "box2d", "box")


def annotate_json(source: Path, score: np.ndarray, fields: Mapping[str, Sequence[Any]], out: Path) -> None:
    """`score` and each of `fields` have one entry per detection, in the order of the file."""
    content = json.loads(source.read_bytes())
    detections = list(_detections_in(content))
    _require_same_rows(source, [next(each[key] for key in _SCORES if key in each) for each in detections], score)
    _require_new(source, {key for each in detections for key in each}, fields)
    for row, detection in enumerate(detections):
        detection.update({name: values[row] for name, values in fields.items()})
    write_text(out, json.dumps(content) + "\n")


def annotate_csv(source: Path, score: np.ndarray, columns: pd.DataFrame, out: Path) -> None:
    """The file keeps its separator, its decimal mark and any lines above its header."""
    content = source.read_bytes()
    text = decode_text(content, str(source))
    lines = list(io.StringIO(text, newline=""))
    above, separator = _header(source, lines)
    try:
        header, *records = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True)
    except csv.Error as error:
        raise UqdetError(f"{source} cannot be copied ({error}). Write to a .parquet file.") from None
    names = [name.strip().lower() for name in header]
    _require_new(source, set(names), columns)
    width = max(len(record) for record in (header, *records))
    for record in filter(None, (header, *records)):
        record += [""] * (width - len(record))
    at = next(names.index(key) for key in _SCORES if key in names)
    detections = [record for record in records if record and record[at].strip()]
    _require_same_rows(source, [record[at].replace(",", ".") for record in detections], score)
    numbers = [at, *(index for index, name in enumerate(names) if name in ("x1", "y1", "x2", "y2"))]
    mark = "," if any("," in record[index] for record in detections for index in numbers) else "."
    for record, values in zip(detections, columns.to_numpy(object, na_value=""), strict=True):
        record += [str(value).replace(".", mark) for value in values]
    header += list(columns)
    writer = csv.writer(copy := io.StringIO(), delimiter=separator, lineterminator="\n")
    writer.writerows(record + [""] * (len(header) - len(record)) if record else [] for record in (header, *records))
    # Without its byte-order mark, Excel reads the file in a local code page.
    bom = "\ufeff" if content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else ""
    write_text(out, bom + "".join(line.rstrip("\r\n") + "\n" for line in lines[:above]) + copy.getvalue())


def _detections_in(content: Any) -> Iterator[dict[str, Any]]:
    if isinstance(content, dict):
        if any(key in content for key in _SCORES) and any(content.get(key) is not None for key in _BOXES):
            yield content
            return
        content = list(content.values())
    for inner in content if isinstance(content, list) else ():
        yield from _detections_in(inner)


def _header(source: Path, lines: list[str]) -> tuple[int, str]:
    for number, line in enumerate(lines):
        separator = max(",;\t|", key=line.count)
        names = {name.strip(' "\r\n').lower() for name in line.split(separator)}
        if len(names) > 5 and names.intersection(_SCORES):
            return number, separator
    raise UqdetError(f"{source} has no header with a column `score`. Write to a .parquet file.")


def _require_same_rows(source: Path, written: list[Any], score: np.ndarray) -> None:
    """The reader and this walk through the file must agree, or fields would land on other detections."""
    found = pd.to_numeric(pd.Series(written, dtype=object), errors="coerce").to_numpy(float)
    if len(found) != len(score) or not np.allclose(found, score, rtol=0, atol=2e-6):
        raise UqdetError(
            f"{source} holds {len(found):,} detections, of which {len(score):,} were read, or not in its order; a "
            "frame may be listed twice. Remove the repeat, or write to a .parquet file."
        )


def _require_new(source: Path, present: set[str], added: Mapping[str, Any] | pd.DataFrame) -> None:
    if taken := sorted(present.intersection(added)):
        raise UqdetError(
            f"{source} already has the field {taken[0]}, which would be overwritten. Give results without it."
        )
