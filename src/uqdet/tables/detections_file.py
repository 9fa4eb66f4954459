"""The prediction cache: rows as Parquet columns, frames and provenance in the file's metadata."""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from uqdet.core.errors import UqdetError
from uqdet.core.files import require_format_version
from uqdet.tables.detections import REQUIRED_COLUMNS, Detections, Provenance
from uqdet.tables.parquet import damaged, parquet_writer, read_parquet

FORMAT_VERSION = 1
_METADATA_KEY = "uqdet.predictions"
FRAME_TYPES = {"image": "str", "width": "float64", "height": "float64", "brightness": "float64"}


def save_detections(detections: Detections, path: Path) -> None:
    save_parts([detections], path)


def save_parts(parts: Iterable[Detections], path: Path) -> None:
    """Write one or more parts with the same columns as one file, holding one part's rows at a time."""
    remaining = iter(parts)
    first = next(remaining)
    frames = [first.frames]
    rows = _arrow_rows(first)
    with parquet_writer(path, rows.schema) as writer:
        writer.write(rows)
        for part in remaining:
            writer.write(_arrow_rows(part))
            frames.append(part.frames)
        seen = pd.concat(frames)[list(FRAME_TYPES)].astype(object)
        metadata = {
            "format_version": FORMAT_VERSION,
            "provenance": first.provenance.model_dump(mode="json"),
            "frames": seen.where(seen.notna(), None).to_dict("list"),
        }
        writer.finish(_METADATA_KEY, json.dumps(metadata))


def load_detections(path: Path) -> Detections:
    table, stored = read_parquet(path, _METADATA_KEY)
    if stored is None:
        raise UqdetError(f"{path} is a Parquet file that uqdet did not write. Give predictions as CSV or COCO JSON.")
    try:
        metadata = json.loads(stored)
        require_format_version(path, metadata.get("format_version"), FORMAT_VERSION)
        frames = pd.DataFrame(metadata["frames"]).astype(FRAME_TYPES)
        table.select(REQUIRED_COLUMNS)
        return Detections(table.to_pandas(), frames, Provenance.model_validate(metadata["provenance"]))
    except (ValueError, KeyError, TypeError, AttributeError) as error:  # files from before the checksums
        raise damaged(path, error) from None


def _arrow_rows(detections: Detections) -> pa.Table:
    rows = detections.rows.astype({"image": "str", "label": "str"})
    return pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
