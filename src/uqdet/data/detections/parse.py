"""From a file of predictions, or a table in memory, to RawDetections. Nothing here knows the labels."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from uqdet.core.errors import UqdetError
from uqdet.data.detections.coco import read_coco
from uqdet.data.detections.csv import read_csv
from uqdet.data.detections.parquet import load_detections
from uqdet.data.detections.raw import RawDetections
from uqdet.data.detections.scalabel import read_scalabel
from uqdet.data.detections.table import Detections
from uqdet.data.jsonfile import JsonFile
from uqdet.data.labels.scalabel import is_scalabel
from uqdet.images.source import SingleFile

_FRAME_TYPES = {"image": "str", "width": float, "height": float, "brightness": float}


def parse_file(path: str | Path) -> RawDetections:
    """The extension picks the format."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise UqdetError(f"{path} is not a file. Give predictions as one .parquet, .csv or .json file.")
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _read_json(JsonFile(SingleFile(path), path.name))
    if suffix in (".csv", ".tsv"):
        return read_csv(path)
    if suffix != ".parquet":
        raise UqdetError(f"{path} is not a .parquet, .csv or .json file. Give predictions in one of these formats.")
    return _from_own(load_detections(path), str(path))


def parse_table(detections: Detections) -> RawDetections:
    """A copy with the index and the column types that its Parquet file would be read with."""
    rows = _plain(detections.rows.astype({"image": "str", "label": "str"}))
    frames = _plain(detections.frames.reindex(columns=list(_FRAME_TYPES))).astype(_FRAME_TYPES)
    return _from_own(Detections(rows, frames, detections.provenance), detections.provenance.name)


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """Nullable and object columns of numbers become NumPy's, with NaN where a value is missing."""
    return pa.Table.from_pandas(table, preserve_index=False).to_pandas(ignore_metadata=True)


def _from_own(own: Detections, where: str) -> RawDetections:
    return RawDetections(
        own.rows,
        own.frames,
        where,
        lambda row: f"{where}, row {row + 1}",
        provenance=own.provenance,
        lists_every_frame=True,
    )


def _read_json(file: JsonFile) -> RawDetections:
    if is_scalabel(file) and "bbox" not in file.first():
        return read_scalabel(file)
    if file.first() or file.whole == []:
        return read_coco(file, None)
    if file.first("annotations"):
        return read_coco(file, "annotations")
    raise UqdetError(f"{file.where} holds neither COCO results nor Scalabel frames. Give one of those, CSV or Parquet.")
