"""The file that `apply` writes."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from uqdet.data.annotate import annotate_csv, annotate_json
from uqdet.data.detections.csv import with_numeric_accepted
from uqdet.data.detections.table import Detections
from uqdet.data.detections.write import calibrated_fields, write_predictions
from uqdet.data.remarks import log_remarks

_KINDS = {".json": "json", ".csv": "csv", ".tsv": "csv", ".parquet": "parquet"}


def write_applied(source: Path | None, detections: Detections, added: pd.DataFrame, out: Path) -> None:
    """In the format of `source`, a copy of that file with the added fields. In another, uqdet's own form of it."""
    kind, score = _KINDS[out.suffix.lower()], detections.rows["score"].to_numpy(float)
    given = _KINDS.get(source.suffix.lower()) if source else None
    if source and given != kind and given != "parquet":
        log_remarks([f"{out} is in another format than the results, so it keeps only the fields that uqdet reads."])
    if source and given == kind == "json":
        annotate_json(source, score, _json_fields(added), out)
    elif source and given == kind == "csv":
        annotate_csv(source, score, with_numeric_accepted(added), out)
    elif kind == "json":
        with TemporaryDirectory() as folder:
            write_predictions(detections, plain := Path(folder) / "results.json")
            annotate_json(plain, score, _json_fields(added), out)
    else:
        write_predictions(replace(detections, rows=detections.rows.join(added)), out)


def _json_fields(added: pd.DataFrame) -> dict[str, list[Any]]:
    fields = calibrated_fields(added)
    names = ["calibrated_score", "calibrated_bbox_std", "inner_bbox", "outer_bbox", *added.filter(["accepted"])]
    return {name: fields.get(name, [None] * len(added)) for name in names}
