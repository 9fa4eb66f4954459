"""A copy of results in which each detection has further fields, and all else is as the user wrote it."""

import codecs
import csv
import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.files import write_text
from uqdet.io.jsonfile import JsonInMemory
from uqdet.io.memory import is_coco, is_path
from uqdet.io.results.csv import find_header, with_numeric_accepted
from uqdet.io.results.write import calibrated_fields, coco_results, write_predictions
from uqdet.io.text import decode_text
from uqdet.tables.detections import Detections

_KINDS = {".json": "json", ".csv": "csv", ".tsv": "csv", ".parquet": "parquet"}
_SCORES = ("score", "confidence", "conf")
_BOXES = ("bbox", "box2d", "box")


def write_annotated(given: Any, detections: Detections, added: pd.DataFrame, out: Path) -> None:
    """Write the `given` results, which were read as `detections`, with the `added` columns.

    In their own format that is a copy of them. In another, it is uqdet's form of that format.
    """
    path = Path(given).expanduser() if is_path(given) else None
    own = _KINDS.get(path.suffix.lower(), "text") if path else "json" if is_coco(given) else None
    kind, score = _KINDS[out.suffix.lower()], detections.rows["score"].to_numpy(float)
    if own not in (kind, "parquet", None):
        log_remarks([f"{out} is in another format than the results, so it keeps only the fields that uqdet reads."])
    if path and own == kind == "csv":
        _annotate_csv(path, score, with_numeric_accepted(added), out)
    elif kind != "json":
        write_predictions(replace(detections, rows=detections.rows.join(added)), out, force=True)
    elif own != "json":
        _annotate_json(detections.source, list(coco_results(detections)), score, added, out)
    else:
        text = path.read_bytes() if path else JsonInMemory(given, detections.source).content
        _annotate_json(detections.source, json.loads(text), score, added, out)


def _annotate_json(source: str, content: Any, score: np.ndarray, added: pd.DataFrame, out: Path) -> None:
    values = calibrated_fields(added)
    names = ["calibrated_score", "calibrated_bbox_std", "inner_bbox", "outer_bbox", *added.filter(["accepted"])]
    fields = {name: values.get(name, [None] * len(added)) for name in names}
    detections = list(_detections_in(content))
    _require_same_rows(source, [next(each[key] for key in _SCORES if key in each) for each in detections], score)
    _require_new(source, {key for each in detections for key in each}, fields)
    for row, detection in enumerate(detections):
        detection.update({name: values[row] for name, values in fields.items()})
    write_text(out, json.dumps(content) + "\n")


def _annotate_csv(source: Path, score: np.ndarray, columns: pd.DataFrame, out: Path) -> None:
    """The file keeps its separator, its decimal mark and any lines above its header."""
    content = source.read_bytes()
    text = decode_text(content, str(source))
    lines = list(io.StringIO(text, newline=""))
    above, separator = find_header(lines, source)
    try:
        header, *records = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True)
    except csv.Error as error:
        raise UqdetError(f"{source} cannot be copied ({error}). Write to a .parquet file.") from None
    names = [name.strip().lower() for name in header]
    _require_new(source, set(names), columns)
    width = max(len(record) for record in (header, *records))
    for record in filter(None, (header, *records)):
        record += [""] * (width - len(record))
    at = names.index("score")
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


def _require_same_rows(source: str | Path, written: list[Any], score: np.ndarray) -> None:
    """The reader and this walk through the file must agree, or fields would land on other detections."""
    found = pd.to_numeric(pd.Series(written, dtype=object), errors="coerce").to_numpy(float)
    if len(found) != len(score) or not np.allclose(found, score, rtol=0, atol=2e-6):
        raise UqdetError(
            f"{source} holds {len(found):,} detections, of which {len(score):,} were read, or not in its order; a "
            "frame may be listed twice. Remove the repeat, or write to a .parquet file."
        )


def _require_new(source: str | Path, present: set[str], added: Mapping[str, Any] | pd.DataFrame) -> None:
    if taken := sorted(present.intersection(added)):
        raise UqdetError(
            f"{source} already has the field {taken[0]}, which would be overwritten. Give results without it."
        )
