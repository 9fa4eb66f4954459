"""Applying a calibration to a table of detections, with its checks and warnings."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from uqdet.calibration.cuts import judge_unstated_cut
from uqdet.calibration.features import DetectionArrays
from uqdet.calibration.fitted import FittedCalibration
from uqdet.core.errors import UqdetError, log_remarks, some
from uqdet.io.read import GivenPredictions, read
from uqdet.io.results.options import ReadOptions
from uqdet.tables.detections import Detections
from uqdet.tables.odd_rows import ODD_LABEL
from uqdet.tables.provenance import require_same_detector

_ADDED = r"^(calibrated_(score|score_isotonic|std_\w+)|(inner|outer)_[xy][12]|accepted)$"
_PARTS = {
    "calibrated_score": "calibrated score",
    "calibrated_std_left": "standard deviations",
    "inner_x1": "conformal boxes",
}


def apply_to_results(
    fitted: FittedCalibration,
    source: str,
    min_score: float | None,
    results: GivenPredictions,
    images: str | Path | None,
    options: ReadOptions,
) -> Detections:
    """Read the results, check that the calibration suits them, and add its columns.

    `source` is what messages call the calibration, and `min_score` the cut that the user has stated.
    """
    given = read(None, results, like=fitted, keep_all=True, images=images, **options).detections
    require_same_detector(source, fitted, given.provenance)
    if len(taken := added_columns(given).columns):
        raise UqdetError(f"{given.source} already has the column {taken[0]}. Give results without it.")
    if min_score is None:
        judge_unstated_cut(fitted, given)
    applied = with_columns(fitted, given)
    log_remarks(f"{given.source}: {remark}" for remark in _remarks(fitted, applied))
    return applied


def with_columns(fitted: FittedCalibration, detections: Detections) -> Detections:
    """Add `FittedCalibration.columns` to detections that are known to be the calibrated detector's."""
    columns = fitted.columns(DetectionArrays.of(detections, fitted.min_std))
    added = pd.DataFrame(columns, detections.rows.index, copy=False)
    if fitted.thresholds:
        added["accepted"] = added["accepted"].astype("boolean")
    return replace(
        detections, rows=pd.concat([detections.rows.drop(columns=list(added), errors="ignore"), added], axis=1)
    )


def added_columns(detections: Detections) -> pd.DataFrame:
    """The columns of `detections` that a calibration adds."""
    return detections.rows.filter(regex=_ADDED)


def _remarks(fitted: FittedCalibration, applied: Detections) -> list[str]:
    """Warnings about the detections that got null, or for which nothing is promised."""
    rows, remarks = applied.rows, []
    counts, classes = rows["label"].value_counts().drop(ODD_LABEL, errors="ignore").sort_index(), fitted.classes
    known = [name for name in counts.index if classes is None or name in classes]

    def those(names: list[str]) -> str:
        return f"{counts[names].sum():,} detections of {some(names)}"

    if unknown := list(counts.index.difference(known)):
        remarks.append(f"{those(unknown)} get null: the calibration's labels have no such class.")
    if unseen := [name for name in known if classes and not classes[name]]:
        remarks.append(
            f"{those(unseen)} get what was fitted on other classes. The calibration's frames had no such object, "
            "so nothing is promised for them by themselves."
        )
    if fitted.thresholds and (undecided := [name for name in known if name not in fitted.thresholds.by_class]):
        remarks.append(f"{those(undecided)} have no threshold, so their `accepted` is null.")
    has_ids = applied.provenance.origin.class_ids in ("coco", "yolo", "array")
    if fitted.classes is None and fitted.scores and fitted.scores.by_class and has_ids:
        remarks.append("this calibration does not record class ids, so all classes get its shared score map.")
    if fitted.score_range and (weak := rows["score"] < fitted.score_range.lowest).mean() > 0.1:
        remarks.append(
            f"{weak.sum():,} detections score under {fitted.score_range.lowest:.3g}, the lowest score that the "
            "calibration saw. Nothing is promised for them."
        )
    absent = [part for name, part in _PARTS.items() if name not in rows or rows[name].isna().all()]
    if len(rows) and absent:
        remarks.append(
            f"the calibration holds no {' and no '.join(absent)}. "
            "Fit it again with `uqdet calibrate`, on more frames if they were few."
        )
    return remarks
