"""`apply`: add a calibration's values to new results, and write them."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from uqdet.calibration.applying import added_columns
from uqdet.calibration.calibrator import Calibrator, as_calibrator
from uqdet.core.outputs import output_file
from uqdet.io.read import GivenPredictions
from uqdet.io.results.annotate import write_annotated
from uqdet.io.results.options import ReadOptions
from uqdet.io.results.recognise import PREDICTIONS_FILE
from uqdet.io.results.tracking_write import TrackingOutput, is_tracking_output
from uqdet.io.results.write import validate_output_name
from uqdet.tables.detections import Detections


def apply(
    calibration: str | Path | Calibrator,
    results: GivenPredictions,
    *,
    images: str | Path | None = None,
    min_score: float | None = None,
    out: str | Path | None = None,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> Detections:
    """Add calibrated scores and box intervals to new results, by `Calibrator.apply`.

    Args:
        calibration: A calibration file, or a fitted `Calibrator`.
        results: The detector's new results, in any form that `evaluate` takes.
        images: A folder or zip of the images. It gives the sizes that boxes in fractions need.
        min_score: The score at which the results were cut, as in `Calibrator.load`. By default their scores show it.
        out: A .parquet, .csv or .json file to write. In the format of `results`, it keeps all of their own fields.
            Results of MOTChallenge, KITTI tracking or VisDrone can also go to a .txt file, a .zip or a folder. That
            gets their lines with the calibrated score, less those below a threshold.
        force: Let `out` replace a file that is not an earlier output of its kind.
        **options: How to read the results, such as `box_format`. See `read_predictions`.

    Returns:
        Every detection of `results`, in order, with the columns that `Calibrator.apply` adds.

    Example:
        >>> found = uqdet.apply("calibration.json", "new_results.json", out="calibrated.json")
        >>> accepted = found.rows[found.rows["accepted"]]
    """
    path = tracks = None
    if out is not None and is_tracking_output(out):
        tracks = TrackingOutput.of(results, out, calibration, images, force=force)
    elif out is not None:
        path = output_file(out, PREDICTIONS_FILE, calibration, results, images, force=force)
        validate_output_name(path)
    applied = as_calibrator(calibration, min_score).apply(results, images=images, **options)
    if tracks:
        tracks.write(added_columns(applied))
    if path:
        added = added_columns(applied)
        write_annotated(results, replace(applied, rows=applied.rows.drop(columns=added.columns)), added, path)
    return applied
