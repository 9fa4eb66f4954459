"""From results in any form to RawDetections: which format's module reads them. Nothing here knows the labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from uqdet.core.errors import UqdetError
from uqdet.io.images.source import SingleFile
from uqdet.io.jsonfile import JsonFile, JsonInMemory
from uqdet.io.labels.scalabel import is_scalabel
from uqdet.io.memory import is_coco_results, is_per_image, table_results
from uqdet.io.results.coco import read_coco, read_plain_coco
from uqdet.io.results.csv import read_csv
from uqdet.io.results.raw import RawDetections
from uqdet.io.results.scalabel import is_flat, read_flat, read_scalabel
from uqdet.io.results.textresults import read_text_results
from uqdet.io.unsupported import json_format, suffix_format
from uqdet.tables.boxes import plain
from uqdet.tables.detections import FRAME_TYPES, Detections
from uqdet.tables.detections_file import load_detections

_FORMATS = (
    "Give COCO results, Scalabel JSON, CSV, uqdet's Parquet, or the text results of YOLO, VOC, KITTI, MOTChallenge or "
    "VisDrone."
)


def parse_file(path: str | Path) -> RawDetections:
    """Parse a file of results in the format that its extension names. A folder or a zip holds text results."""
    path = Path(path).expanduser()
    if not path.exists():
        raise UqdetError(f"{path} does not exist. Check the path of the predictions.")
    file = SingleFile(path)  # whose name is that of the content, if it is gzipped
    suffix = Path(file.name).suffix.lower()
    if path.is_dir() or suffix in (".zip", ".txt"):
        return read_text_results(path)
    if suffix == ".json":
        return _read_json(JsonFile(file, file.name))
    if suffix in (".csv", ".tsv"):
        return read_csv(path)
    if suffix == ".parquet":
        return _read_again(load_detections(path), str(path))
    kind = suffix_format(path.name) or "of another type"
    raise UqdetError(f"{path} is {kind}, which uqdet does not read. {_FORMATS}")


def parse_memory(given: Any, where: str, order: Sequence[str] | None) -> RawDetections:
    """Parse results in memory, by their type. `order` names the images of a list whose entries have no image_id."""
    if isinstance(given, Detections):
        # A copy, with the index and the column types that its Parquet file would be read with.
        rows = _as_stored(given.rows.astype({"image": "str", "label": "str"}))
        frames = _as_stored(given.frames.reindex(columns=list(FRAME_TYPES))).astype(FRAME_TYPES)
        return _read_again(Detections(rows, frames, given.provenance), given.provenance.name)
    if isinstance(given, pd.DataFrame) or is_per_image(given):
        return table_results(given, where, order)
    if tuple(getattr(given, "shape", ()))[1:] == (7,):  # pycocotools' array
        given = [
            {"image_id": image, "bbox": box, "score": score, "category_id": label}
            for image, *box, score, label in plain(given)
        ]
    if isinstance(given, list | tuple) and given and not isinstance(given[0], Mapping):
        raise _no_form(given, where)
    if is_coco_results(given):
        return _read_json(JsonFile(JsonInMemory(given, where), where))
    raise _no_form(given, where)


def _no_form(given: Any, where: str) -> UqdetError:
    return UqdetError(
        f"{where}: this {type(given).__name__} is not a form of predictions. Give a path, COCO results, a "
        "DataFrame, or a list with one entry per image: a dict of `boxes`, `scores` and `labels`, or an array of "
        "the columns x1, y1, x2, y2, score, class."
    )


def _as_stored(table: pd.DataFrame) -> pd.DataFrame:
    """Nullable and object columns of numbers become NumPy's, with NaN where a value is missing."""
    return pa.Table.from_pandas(table, preserve_index=False).to_pandas(ignore_metadata=True)


def _read_again(own: Detections, where: str) -> RawDetections:
    made = own.provenance
    return RawDetections(own.rows, own.frames, where, lambda row: f"{where}, row {row + 1}", made.origin, made)


def _read_json(file: JsonFile) -> RawDetections:
    if raw := read_plain_coco(file):
        return raw
    if is_flat(file):
        return read_flat(file)
    if "bbox" in file.first() or file.whole == []:
        return read_coco(file, None)
    if other := json_format(file):
        raise UqdetError(f"{file.where} is {other}; uqdet does not read that format. {_FORMATS}")
    if is_scalabel(file):
        return read_scalabel(file)
    if file.first():
        return read_coco(file, None)
    if file.first("annotations"):
        return read_coco(file, "annotations")
    raise UqdetError(f"{file.where} holds neither COCO results nor Scalabel frames. {_FORMATS}")
