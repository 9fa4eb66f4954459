"""`apply`: a calibration on new results."""

from pathlib import Path
from typing import Unpack

import pandas as pd

from uqdet.api.outputs import output_file
from uqdet.calibration.file import FittedCalibration, load_calibration
from uqdet.calibration.promises import some
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.io.memory import is_path
from uqdet.io.read import GivenPredictions, read
from uqdet.io.results.annotate import write_annotated
from uqdet.io.results.options import ReadOptions
from uqdet.io.results.write import validate_output_name
from uqdet.tables.detections import Detections, require_same_detector

_ADDED = r"^(calibrated_(score|score_isotonic|std_\w+)|(inner|outer)_[xy][12]|accepted)$"
_ENOUGH_DETECTIONS, _ENOUGH_FRAMES = 30, 10
"""With so many, and none in the calibration's lowest quarter of scores, the results were cut."""


def detections_of(names: pd.Series) -> str:
    return f"{len(names):,} detections of {some(sorted(names.unique()))}"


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
    given = read(None, results, like=fitted, keep_all=True, images=images, **options).detections
    where = given.source
    require_same_detector(str(calibration) if is_path(calibration) else "the calibration", fitted, given.provenance)
    if len(taken := given.rows.filter(regex=_ADDED).columns):
        raise UqdetError(f"{where} already has the column {taken[0]}. Give results without it.")

    _require_same_cut(fitted, given, where)
    applied = fitted.apply(given)
    log_remarks(f"{where}: {remark}" for remark in _remarks(fitted, applied))
    if path:
        write_annotated(results, given, applied.rows.drop(columns=given.rows.columns), path)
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


def _remarks(fitted: FittedCalibration, applied: Detections) -> list[str]:
    rows, remarks = applied.rows, []
    names = rows["label"]
    known = names.isin(names if fitted.classes is None else list(fitted.classes))
    if not known.all():
        remarks.append(f"{detections_of(names[~known])} get null: the calibration's labels have no such class.")
    if (unseen := rows["label"].map(fitted.classes or {}) == 0).any():
        remarks.append(
            f"{detections_of(names[unseen])} get what was fitted on other classes. The calibration's frames had no "
            "such object, so nothing is promised for them by themselves."
        )
    if "accepted" in rows and (open_ := rows["accepted"].isna() & known).any():
        remarks.append(f"{detections_of(names[open_])} have no threshold, so their `accepted` is null.")
    has_ids = applied.provenance.origin.class_ids in ("coco", "yolo", "array")
    if fitted.classes is None and fitted.scores and fitted.scores.by_class and has_ids:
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
