"""From a file of predictions, or a table in memory, to RawDetections. Nothing here knows the labels."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from uqdet.core.errors import UqdetError
from uqdet.io.foreign import json_format, suffix_format
from uqdet.io.images.source import SingleFile
from uqdet.io.jsonfile import JsonFile
from uqdet.io.labels.scalabel import is_scalabel
from uqdet.io.results.coco import read_coco
from uqdet.io.results.csv import read_csv
from uqdet.io.results.merged import as_foreign
from uqdet.io.results.raw import RawDetections
from uqdet.io.results.scalabel import is_flat, read_flat, read_scalabel
from uqdet.io.results.textresults import read_text_results
from uqdet.tables.detections import Detections
from uqdet.tables.detections_file import FRAME_TYPES, load_detections

_FORMATS = "Give COCO results, Scalabel JSON, CSV, uqdet's Parquet, or a folder of YOLO, VOC or KITTI text results."


def parse_file(path: str | Path) -> RawDetections:
    """The extension picks the format. A folder or a zip holds text results."""
    path = Path(path).expanduser()
    if not path.exists():
        raise UqdetError(f"{path} does not exist. Check the path of the predictions.")
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in (".zip", ".txt"):
        return read_text_results(path)
    if suffix == ".json":
        return _read_json(JsonFile(SingleFile(path), path.name))
    if suffix in (".csv", ".tsv"):
        return as_foreign(read_csv(path))
    if suffix != ".parquet":
        raise UqdetError(
            f"{path} is {suffix_format(path.name) or 'of another type'}, which uqdet does not read. {_FORMATS}"
        )
    return _from_own(load_detections(path), str(path))


def parse_table(detections: Detections) -> RawDetections:
    """A copy with the index and the column types that its Parquet file would be read with."""
    rows = _plain(detections.rows.astype({"image": "str", "label": "str"}))
    frames = _plain(detections.frames.reindex(columns=list(FRAME_TYPES))).astype(FRAME_TYPES)
    return _from_own(Detections(rows, frames, detections.provenance), detections.provenance.name)


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """Nullable and object columns of numbers become NumPy's, with NaN where a value is missing."""
    return pa.Table.from_pandas(table, preserve_index=False).to_pandas(ignore_metadata=True)


def _from_own(own: Detections, where: str) -> RawDetections:
    raw = RawDetections(
        own.rows,
        own.frames,
        where,
        lambda row: f"{where}, row {row + 1}",
        provenance=own.provenance,
        lists_every_frame=True,
    )
    return as_foreign(raw)


def _read_json(file: JsonFile) -> RawDetections:
    if is_flat(file):
        return read_flat(file)
    if "bbox" in file.first() or file.whole == []:
        return read_coco(file, None)
    if foreign := json_format(file):
        raise UqdetError(f"{file.where} is {foreign}; uqdet does not read that format. {_FORMATS}")
    if is_scalabel(file):
        return read_scalabel(file)
    if file.first():
        return read_coco(file, None)
    if file.first("annotations"):
        return read_coco(file, "annotations")
    raise UqdetError(f"{file.where} holds neither COCO results nor Scalabel frames. {_FORMATS}")
