"""`apply`: a calibration on new results."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

import pandas as pd

from uqdet.api.comparable import require_same_detector
from uqdet.api.meaning import class_names, detections_of, is_id, is_known, read_unmapped, require_same_boxes
from uqdet.api.outputs import output_file
from uqdet.calibration.file import FittedCalibration, load_calibration
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.io.memory.coco import as_json_file
from uqdet.io.read import GivenPredictions, Read, is_path
from uqdet.io.results.annotate import annotate_csv, annotate_json
from uqdet.io.results.csv import with_numeric_accepted
from uqdet.io.results.merged import numbering
from uqdet.io.results.options import ReadOptions
from uqdet.io.results.write import calibrated_fields, validate_output_name, write_predictions
from uqdet.tables.detections import Detections

_KINDS = {".json": "json", ".csv": "csv", ".tsv": "csv", ".parquet": "parquet"}
_ADDED = r"^(calibrated_(score|score_isotonic|std_\w+)|(inner|outer)_[xy][12]|accepted)$"
_ENOUGH_DETECTIONS, _ENOUGH_FRAMES = 30, 10
"""With so many, and none in the calibration's lowest quarter of scores, the results were cut."""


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


def apply(
    calibration: str | Path | FittedCalibration,
    results: GivenPredictions,
    *,
    images: str | Path | None = None,
    out: str | Path | None = None,
    **options: Unpack[ReadOptions],
) -> Detections:
    """Add calibrated scores and box intervals to new results. It needs no labels and no model.

    Args:
        calibration: A calibration file, or what `calibrate` returned.
        results: The detector's new results, in any form that `evaluate` takes.
        images: A folder or zip of the images. It gives the sizes that boxes in fractions need.
        out: A .parquet, .csv or .json file to write. In the format of `results`, it keeps all of their own fields.
        **options: How to read the results, such as `box_format`. See `read_predictions`.

    Returns:
        Every detection of `results`, in order. The rows gain `calibrated_score`, `calibrated_std_<side>`,
        `inner_<corner>`, `outer_<corner>` and, if the calibration has a target, `accepted`. What the calibration
        cannot give is null, with a warning.

    Example:
        >>> found = uqdet.apply("calibration.json", "new_results.json")
        >>> accepted = found.rows[found.rows["accepted"]]
    """
    if not is_path(calibration) and not isinstance(calibration, FittedCalibration):
        raise UqdetError("the calibration must be a path, or what `uqdet.calibrate` returned. It comes first.")
    path = None if out is None else output_file(out, calibration, results)
    if path:
        validate_output_name(path)
    fitted = calibration if isinstance(calibration, FittedCalibration) else load_calibration(calibration)
    read = read_unmapped(results, options, keep_copies=True, images=images)
    require_same_boxes(read, fitted, options)
    given, where = read.valid.detections, read.valid.where
    require_same_detector(str(calibration) if is_path(calibration) else "the calibration", fitted, given.provenance)
    if len(taken := given.rows.filter(regex=_ADDED).columns):
        raise UqdetError(f"{where} already has the column {taken[0]}. Give results without it.")

    named = replace(given, rows=given.rows.assign(label=class_names(read, fitted, options)))
    if read.raw.provenance is None:
        origin = {
            "classes": tuple(sorted(named.rows["label"].unique())),
            "image_ids": numbering(read.raw)["image_ids"],
            "every_frame": read.valid.listing == "every",
        }
        named = replace(named, provenance=named.provenance.model_copy(update=origin))
    _require_same_cut(fitted, named, where)
    applied = fitted.apply(named)
    log_remarks(f"{where}: {remark}" for remark in _remarks(fitted, applied, read))
    if path:
        added = applied.rows.drop(columns=given.rows.columns)
        if isinstance(results, dict) or (isinstance(results, list) and not read.raw.lists_every_frame):
            with as_json_file(results, where) as source:
                write_applied(source, named, added, path)
        else:
            write_applied(Path(results).expanduser() if is_path(results) else None, named, added, path)
    return applied


def _require_same_cut(fitted: FittedCalibration, detections: Detections, where: str) -> None:
    """A detection without its weak neighbours looks surer than it is."""
    rows = detections.rows
    if not fitted.models or not fitted.score_range or rows["score"].min() <= fitted.score_range.quartile:
        return
    if len(rows) >= _ENOUGH_DETECTIONS and rows["image"].nunique() >= _ENOUGH_FRAMES:
        raise UqdetError(
            f"{where} has no score under {rows['score'].min():.3g}, and the calibration was fitted on scores from "
            f"{fitted.score_range.lowest:.3g}. It reads each detection's weaker neighbours, so apply it first and "
            "filter afterwards, or calibrate on results with the same cut."
        )


def _remarks(fitted: FittedCalibration, applied: Detections, read: Read) -> list[str]:
    rows, remarks = applied.rows, []
    names = rows["label"]
    known = is_known(names, fitted, read.valid.where)
    if not known.all():
        remarks.append(f"{detections_of(names[~known])} get null: the calibration's labels have no such class.")
    if (unseen := rows["label"].map(fitted.classes or {}) == 0).any():
        remarks.append(
            f"{detections_of(names[unseen])} get what was fitted on other classes. The calibration's frames had no "
            "such object, so nothing is promised for them by themselves."
        )
    if "accepted" in rows and (open_ := rows["accepted"].isna() & known).any():
        remarks.append(f"{detections_of(names[open_])} have no threshold, so their `accepted` is null.")
    if fitted.classes is None and fitted.scores and fitted.scores.by_class and is_id(read, fitted).any():
        remarks.append("this calibration does not record class ids, so all classes get its shared score map.")
    if fitted.score_range and (weak := rows["score"] < fitted.score_range.lowest).mean() > 0.1:
        remarks.append(
            f"{weak.sum():,} detections score under {fitted.score_range.lowest:.3g}, the lowest score that the "
            "calibration saw. Nothing is promised for them."
        )
    parts = {
        "calibrated_score": "calibrated score",
        "calibrated_std_left": "standard deviations",
        "inner_x1": "conformal boxes",
    }
    if len(rows) and (absent := [part for name, part in parts.items() if name not in rows or rows[name].isna().all()]):
        remarks.append(
            f"the calibration holds no {' and no '.join(absent)}. "
            "Fit it again with `uqdet calibrate`, on more frames if they were few."
        )
    return remarks
