"""The prediction cache: rows as Parquet columns, frames and provenance in the file's metadata."""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from uqdet.core.errors import UqdetError
from uqdet.core.files import atomic_path, require_format_version
from uqdet.data.detections.table import Detections, Provenance

FORMAT_VERSION = 1
_METADATA_KEY = "uqdet.predictions"
_FRAME_TYPES = {"image": "str", "width": "float64", "height": "float64", "brightness": "float64"}


def save_detections(detections: Detections, path: Path) -> None:
    save_parts([detections], path)


def save_parts(parts: Iterable[Detections], path: Path) -> None:
    """Write one or more parts with the same columns as one file, holding one part's rows at a time."""
    remaining = iter(parts)
    first = next(remaining)
    frames = [first.frames]
    rows = _arrow_rows(first)
    with atomic_path(path) as partial, pq.ParquetWriter(partial, rows.schema, store_schema=False) as writer:
        writer.write_table(rows)
        for part in remaining:
            writer.write_table(_arrow_rows(part))
            frames.append(part.frames)
        seen = pd.concat(frames)[list(_FRAME_TYPES)].astype(object)
        metadata = {
            "format_version": FORMAT_VERSION,
            "provenance": first.provenance.model_dump(mode="json"),
            "frames": seen.where(seen.notna(), None).to_dict("list"),
        }
        writer.add_key_value_metadata({_METADATA_KEY: json.dumps(metadata)})


def load_detections(path: Path) -> Detections:
    try:
        with pq.ParquetFile(path) as file:
            stored = (file.metadata.metadata or {}).get(_METADATA_KEY.encode())
            rows = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise UqdetError(f"{path} cannot be read as Parquet: {error}") from None
    if stored is None:
        raise UqdetError(f"{path} is a Parquet file that uqdet did not write. Give predictions as CSV or COCO JSON.")
    metadata = json.loads(stored)
    require_format_version(path, metadata.get("format_version"), FORMAT_VERSION)
    frames = pd.DataFrame(metadata["frames"]).astype(_FRAME_TYPES)
    return Detections(rows, frames, Provenance.model_validate(metadata["provenance"]))


def _arrow_rows(detections: Detections) -> pa.Table:
    rows = detections.rows.astype({"image": "str", "label": "str"})
    return pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
