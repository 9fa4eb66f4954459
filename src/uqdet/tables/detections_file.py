"""The prediction cache: rows as Parquet columns, frames and provenance in the file's metadata."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from uqdet.core.errors import UqdetError
from uqdet.core.stored import Format
from uqdet.tables.detections import FRAME_TYPES, REQUIRED_COLUMNS, Detections, listing_of
from uqdet.tables.parquet import damaged, parquet_writer, read_parquet
from uqdet.tables.provenance import Provenance

FORMAT = Format("a file of predictions", 2, "Copy or write it again.")
METADATA_KEY = "uqdet.predictions"
NUMBER_COLUMNS = re.compile(
    r"[xy][12]|score|score_(mean|var).*|\w+_(var|cov_\w+)_(left|top|right|bottom)|image_(width|height)"
)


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
            "provenance": first.provenance.model_dump(mode="json"),
            "frames": seen.where(seen.notna(), None).to_dict("list"),
        }
        writer.finish(METADATA_KEY, json.dumps(FORMAT.stamped(metadata)))


def load_detections(path: Path) -> Detections:
    table, stored = read_parquet(path, METADATA_KEY)
    if stored is None:
        raise UqdetError(f"{path} is a Parquet file that uqdet did not write. Give predictions as CSV or COCO JSON.")
    if absent := [name for name in REQUIRED_COLUMNS if name not in table.column_names]:
        raise damaged(path, f"it has no column {absent[0]}")
    with FORMAT.opened(path, stored) as metadata:
        rows, frames = table.to_pandas(), pd.DataFrame(metadata["frames"]).astype(FRAME_TYPES)
        rows = _with_own_types(rows, frames, path)
        return Detections(rows, frames, stored_provenance(metadata["provenance"], rows, frames), str(path))


def _with_own_types(rows: pd.DataFrame, frames: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Check the columns' types, and restore them. A user's script may have changed them and kept the metadata."""
    for name in rows.select_dtypes(exclude="number"):
        if NUMBER_COLUMNS.fullmatch(name):
            if rows[name].notna().any():
                raise damaged(path, f"its column {name} does not hold numbers")
            rows[name] = np.nan
    for name in ("image", "label"):
        if rows[name].isna().any() or pd.api.types.infer_dtype(rows[name]) not in ("string", "integer", "empty"):
            raise damaged(path, f"its column {name} does not hold a name in each row")
    rows = rows.astype({"image": "str", "label": "str"})
    if unlisted := set(rows["image"].unique()).difference(frames["image"]):
        raise damaged(path, f"the image {min(unlisted)} is not among its frames")
    return rows


def stored_provenance(fields: dict[str, Any], rows: pd.DataFrame, frames: pd.DataFrame) -> Provenance:
    """Build the Provenance from a file's fields, in any format version.

    Version 1 has no `origin`: it keeps those facts in `merge` for another tool's passes, and else at the top.
    """
    if "origin" not in fields:
        old = {"image_ids": fields.pop("image_ids", False), "every_frame": fields.pop("every_frame", True)}
        origin = {}
        if (merge := fields.get("merge")) is not None:
            fields["merge"] = {"iou": merge["iou"]}
            scale = {"box_scale": merge["box_scale"]} if merge["box_scale"] else {}
            origin = {"foreign": merge["foreign"], "box_format": merge["box_format"], "read_as": scale}
            if merge["foreign"]:
                old, origin["class_ids"] = merge, merge["class_ids"] or "text"
        elif _is_converted(fields, rows, frames):
            old["every_frame"] = False
        listing = "every" if old["every_frame"] else listing_of(rows, frames)
        fields["origin"] = origin | {"image_ids": old["image_ids"], "listing": listing}
    return Provenance.model_validate(fields)


def _is_converted(fields: dict[str, Any], rows: pd.DataFrame, frames: pd.DataFrame) -> bool:
    """Whether these are another tool's results that were read without labels, and written as they were.

    Version 1 wrongly says that they list every frame. Labels would have given them their classes and image sizes.
    """
    has_own_classes = list(fields["classes"]) == sorted(rows["label"].unique())
    is_foreign = fields.get("model_hash") is None and "calibrated_score" not in rows
    return is_foreign and has_own_classes and bool(frames["width"].isna().all())


def _arrow_rows(detections: Detections) -> pa.Table:
    rows = detections.rows.astype({"image": "str", "label": "str"})
    return pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
