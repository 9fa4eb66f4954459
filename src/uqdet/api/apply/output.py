"""The file that `apply` writes."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, SIDES
from uqdet.data.annotate import annotate_csv, annotate_json
from uqdet.data.detections.table import Detections
from uqdet.data.detections.write import write_predictions
from uqdet.data.remarks import log_remarks

_KINDS = {".json": "json", ".csv": "csv", ".tsv": "csv", ".parquet": "parquet"}
_STDS = [f"calibrated_std_{side}" for side in SIDES]


def write_applied(source: Path | None, detections: Detections, added: pd.DataFrame, out: Path) -> None:
    """In the format of `source`, a copy of that file with the added fields. In another, uqdet's own form of it."""
    kind, score = _KINDS[out.suffix.lower()], detections.rows["score"].to_numpy(float)
    given = _KINDS.get(source.suffix.lower()) if source else None
    if source and given != kind and given != "parquet":
        log_remarks(
            [
                f"{out} is in another format than the results, so it keeps only the fields that uqdet reads, and only "
                "the frames that they name."
            ]
        )
    if kind == "csv" and "accepted" in added:
        added = added.astype({"accepted": "Int8"})  # as 1 and 0, since CSV predictions keep only numbers
    if source and given == kind == "json":
        annotate_json(source, score, _json_fields(added), out)
    elif source and given == kind == "csv":
        annotate_csv(source, score, added, out)
    elif kind == "json":
        with TemporaryDirectory() as folder:
            write_predictions(detections, plain := Path(folder) / "results.json")
            annotate_json(plain, score, _json_fields(added), out)
    else:
        write_predictions(replace(detections, rows=detections.rows.join(added)), out)


def _json_fields(added: pd.DataFrame) -> dict[str, list[Any]]:
    values = {
        "calibrated_score": added["calibrated_score"].to_numpy(float),
        "calibrated_bbox_std": added.reindex(columns=_STDS).to_numpy(float),
    }
    for name in ("inner", "outer"):
        low, high = np.hsplit(added[[f"{name}_{corner}" for corner in CORNERS]].to_numpy(float), 2)
        # As x, y, width, height. An inner box whose sides cross is empty: it gets no extent, midway between them.
        values[f"{name}_bbox"] = np.hstack([np.minimum(low, (low + high) / 2), (high - low).clip(min=0)])
    fields = {name: [row.tolist() if np.isfinite(row).all() else None for row in each] for name, each in values.items()}
    if "accepted" in added:
        fields["accepted"] = added["accepted"].to_numpy(object, na_value=None).tolist()
    return fields
