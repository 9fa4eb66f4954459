"""A copy of results in which each detection has further fields, and all else is as the user wrote it."""

import csv
import json
import math
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.collector import collector_paused
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.files import atomic_path
from uqdet.core.progress import counted, step
from uqdet.io.images.source import SingleFile, read_bytes
from uqdet.io.jsonfile import JsonFile, JsonInMemory
from uqdet.io.memory import is_coco_results, is_path
from uqdet.io.results.csv import opened_csv, with_numeric_accepted
from uqdet.io.results.write import calibrated_columns, calibrated_fields, coco_results, write_predictions
from uqdet.tables.detections import Detections

_KINDS = {".json": "json", ".csv": "csv", ".tsv": "csv", ".parquet": "parquet"}
_SCORES = ("score", "confidence", "conf")
_ROWS_AT_ONCE = 10_000
_BOXES = ("bbox", "box2d", "box")


def write_annotated(given: Any, detections: Detections, added: pd.DataFrame, out: Path) -> None:
    """Write the `given` results, which were read as `detections`, with the `added` columns.

    In their own format that is a copy of them. In another, it is uqdet's form of that format.
    """
    file = SingleFile(Path(given).expanduser()) if is_path(given) else None
    own = _KINDS.get(Path(file.name).suffix.lower(), "text") if file else "json" if is_coco_results(given) else None
    kind, score = _KINDS[out.suffix.lower()], detections.rows["score"].to_numpy(float)
    if own not in (kind, "parquet", None):
        log_remarks([f"{out} is in another format than the results, so it keeps only the fields that uqdet reads."])
    if file and own == kind == "csv":
        _annotate_csv(file, score, with_numeric_accepted(added), out)
    elif kind != "json":
        write_predictions(replace(detections, rows=detections.rows.join(added)), out, force=True)
    elif own != "json":
        results = coco_results(detections)
        batches = iter(lambda: list(islice(results, _ROWS_AT_ONCE)), [])
        _annotate_json(detections.source, (json.dumps(each).encode() for each in batches), score, added, out)
    else:
        source = file or JsonInMemory(given, detections.source)
        _annotate_json(detections.source, _json_batches(source), score, added, out)


def _json_batches(source: SingleFile) -> Iterator[bytes]:
    """Yield a JSON list in several parts, and any other JSON whole."""
    batches = JsonFile(source, source.name).batches()
    yield next(batches, None) or read_bytes(source, source.name)
    yield from batches


@collector_paused()
def _annotate_json(source: str, batches: Iterable[bytes], score: np.ndarray, added: pd.DataFrame, out: Path) -> None:
    """Write JSON results with the added fields. `batches` are the parts of one list, or a single JSON value."""
    with (
        step("writing", "detection", total=len(score)) as done,
        atomic_path(out) as partial,
        partial.open("wb") as file,
    ):
        held, arrays = b"[]", calibrated_columns(added.drop(columns="calibrated_score_isotonic", errors="ignore"))
        for number, batch in enumerate(batches):
            rest = {name: values[done.added :] for name, values in arrays.items()}
            text, written = _spliced(batch, rest) or _rewritten(source, batch, rest)
            _require_same_rows(source, written, score[done.added : done.added + len(written)])
            done.add(len(written))
            if number:
                file.writelines([memoryview(held)[:-1], b",\n"])
            held = text[1:] if number else text
        _require_same_rows(source, [], score[done.added :])
        file.writelines([held, b"\n"])


class _Scored(msgspec.Struct, gc=False):
    """A detection that has none of the fields to be added."""

    score: float
    calibrated_bbox_std: msgspec.UnsetType = msgspec.UNSET
    inner_bbox: msgspec.UnsetType = msgspec.UNSET
    outer_bbox: msgspec.UnsetType = msgspec.UNSET
    accepted: msgspec.UnsetType = msgspec.UNSET


class _Added(msgspec.Struct, gc=False):
    calibrated_score: float | None
    calibrated_bbox_std: list[float] | None
    inner_bbox: list[float] | None
    outer_bbox: list[float] | None
    accepted: bool | msgspec.UnsetType | None = msgspec.UNSET


def _spliced(batch: bytes, added: Mapping[str, np.ndarray]) -> tuple[bytes, list[Any]] | None:
    """Add the fields to a list of detections without parsing their own, which is far faster. None for other JSON."""
    try:
        written = list(map(attrgetter("score"), msgspec.json.decode(batch, type=list[_Scored])))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    if b"calibrated_score" in batch or len(written) > len(added["calibrated_score"]):
        return None
    items: list[Any] = [None] * (2 * len(written))
    items[::2] = msgspec.json.decode(batch, type=list[msgspec.Raw])
    items[1::2] = map(_Added, *_json_fields(added, len(written)).values())
    # Each detection is followed by an object of its new fields, and the two are joined. Equal lengths save a pass.
    return msgspec.json.encode(items).replace(b'},{"calibrated_score"', b',  "calibrated_score"'), written


def _rewritten(source: str, batch: bytes, added: Mapping[str, np.ndarray]) -> tuple[bytes, list[Any]]:
    content = json.loads(batch)
    detections = list(_detections_in(content))
    fields = _json_fields(added, len(detections))
    _require_new(source, {key for each in detections for key in each}, fields)
    for name, values in fields.items():
        for detection, value in zip(detections, values, strict=False):  # the caller compares their numbers
            detection[name] = value
    return json.dumps(content).encode(), [
        next((each[key] for key in _SCORES if key in each), None) for each in detections
    ]


def _json_fields(added: Mapping[str, np.ndarray], count: int) -> dict[str, list[Any]]:
    """The added fields of the first `count` detections, in the order of `_Added`."""
    names = [name for name in _Added.__struct_fields__ if name != "accepted" or name in added]
    fields = calibrated_fields(added, slice(count))
    return {name: fields[name] if name in fields else [None] * count for name in names}


def _annotate_csv(given: SingleFile, score: np.ndarray, columns: pd.DataFrame, out: Path) -> None:
    """Copy a CSV file with the added cells on each line, in the file's own separator and decimal mark."""
    source = given.describe(given.name)
    with opened_csv(given, newline="") as (text, above, separator, _):
        layout = _CsvLayout.of(islice(text, above, None), separator, source)
        _require_new(source, set(layout.names), columns)
        _require_same_rows(source, layout.scores, score)
        text.seek(0)
        # Without its byte-order mark, Excel reads the file in a local code page.
        encoding, width = "utf-8" if text.encoding == "utf-8" else "utf-8-sig", max(layout.widths)
        added = chain([separator.join(columns)], _csv_cells(columns, separator, layout.mark))
        records = zip(layout.lines, layout.widths, layout.is_filled, strict=True)
        with atomic_path(out) as partial, partial.open("w", encoding=encoding, newline="") as file:
            file.writelines(line.rstrip("\r\n") + "\n" for line in islice(text, above))
            for lines, cells, is_filled in counted(records, "writing", "line", total=len(layout.lines)):
                own = (next(text) if lines == 1 else "".join(islice(text, lines))).rstrip("\r\n")
                new = next(added) if is_filled else separator * (len(columns.columns) - 1)
                file.write(f"{own}{separator * (width - cells + 1)}{new}\n" if cells else "\n")


class _CsvLayout(NamedTuple):
    names: list[str]
    mark: str
    scores: Sequence[float]
    """Of the detections."""
    lines: Sequence[int]
    """How many each record spans. This and the next two start with the header."""
    widths: Sequence[int]
    is_filled: Sequence[int]
    """Whether the record gets new cells, as the header and the detections do."""

    @classmethod
    def of(cls, text: Iterable[str], separator: str, source: str) -> Self:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        try:
            names = [name.strip().lower() for name in next(reader)]
            numbers_of, blanks = itemgetter(*map(names.index, ("score", *CORNERS))), [""] * len(names)
            mark, scores, is_filled = ".", array("d"), bytearray([True])
            ends, widths = array("q", [reader.line_num]), array("i", [len(names)])
            for record in counted(reader, "checking", "line"):
                numbers = numbers_of(record if len(record) >= len(names) else record + blanks)
                if joined := "".join(numbers).strip():
                    mark = "," if "," in joined else mark
                    try:
                        scores.append(float(numbers[0].replace(",", ".")))
                    except ValueError:
                        scores.append(math.nan)
                ends.append(reader.line_num)
                widths.append(len(record))
                is_filled.append(bool(joined))
        except csv.Error as error:
            raise UqdetError(f"{source} cannot be copied ({error}). Write to a .parquet file.") from None
        return cls(names, mark, scores, np.diff(ends, prepend=0).tolist(), widths, is_filled)


def _csv_cells(columns: pd.DataFrame, separator: str, mark: str) -> Iterator[str]:
    """Each row's cells, joined."""
    for start in range(0, len(columns), _ROWS_AT_ONCE):
        part = columns.iloc[start : start + _ROWS_AT_ONCE]
        rows = zip(*(values.to_numpy(object, na_value=None).tolist() for _, values in part.items()), strict=True)
        # A JSON encoder writes numbers several times faster than `str`.
        text = msgspec.json.encode(list(rows)).decode().replace("null", "")[2:-2]
        if mark == separator:
            text = re.sub(r"([-\d]+)\.([-+\de]+)", r'"\1,\2"', text)
        else:
            text = text.replace(",", separator).replace(".", mark)
        yield from text.split(f"]{separator}[")


def _detections_in(content: Any) -> Iterator[dict[str, Any]]:
    if _is_detection(content):
        yield content
    elif isinstance(content, list) and any(map(_is_detection, content)):
        # A COCO result that lacks its box or its score is an odd row, which keeps its place.
        yield from (each for each in content if _is_detection(each) or (isinstance(each, dict) and "image_id" in each))
    elif isinstance(content, dict | list):
        for inner in content.values() if isinstance(content, dict) else content:
            yield from _detections_in(inner)


def _is_detection(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    return any(key in item for key in _SCORES) and any(item.get(key) is not None for key in _BOXES)


def _require_same_rows(source: str | Path, written: Sequence[Any], score: np.ndarray) -> None:
    """Refuse a file whose scores differ from those that were read, or the fields would land on other detections."""
    values = np.asarray(written) if isinstance(written, array) else np.fromiter(written, object)
    found = pd.to_numeric(values, errors="coerce").astype(float)
    if len(found) != len(score) or (np.abs(found.clip(0, 1) - score) > 2e-6).any():  # an odd row's may be NaN
        raise UqdetError(
            f"{source} holds other detections than were read from it, or holds them in another order; a frame may be "
            "listed twice. Remove the repeat, or write to a .parquet file."
        )


def _require_new(source: str | Path, present: set[str], added: Mapping[str, Any] | pd.DataFrame) -> None:
    if taken := sorted(present.intersection(added)):
        raise UqdetError(
            f"{source} already has the field {taken[0]}, which would be overwritten. Give results without it."
        )
