"""`calibrate`: a `Calibrator` in one call."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Unpack

from uqdet.calibration.calibrator import CALIBRATION_FILE, Calibrator
from uqdet.calibration.fitted import ScoreMapChoice
from uqdet.core.defaults import MIN_PER_CLASS, MIN_STD
from uqdet.core.outputs import output_file
from uqdet.io.read import GivenLabels, GivenPredictions
from uqdet.io.results.options import ReadOptions


def calibrate(
    labels: GivenLabels,
    predictions: GivenPredictions,
    *,
    precision: float | None = None,
    miss_rate: float | None = None,
    per_image: bool = False,
    best_f1: bool = False,
    classes: str | Sequence[str] | None = None,
    level: float = 0.9,
    iou: float = 0.5,
    score_map: ScoreMapChoice = "auto",
    min_per_class: int = MIN_PER_CLASS,
    min_std: float = MIN_STD,
    frames: str | Path | Iterable[str] | None = None,
    sequences: str = "auto",
    images: str | Path | None = None,
    out: str | Path | None = None,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> Calibrator:
    """Make a `Calibrator`, fit it, and save it if `out` is given.

    Args:
        labels: The labels, in any form that `evaluate` takes.
        predictions: One detector's predictions on the labelled frames, in any form that `evaluate` takes.
        precision: A target: the share of accepted detections that must be right.
        miss_rate: A target in place of `precision`: the share of all objects that may be missed.
        per_image: Makes `miss_rate` a mean over images, which is kept only on average over calibration sets.
        best_f1: In place of a target, finds each class's threshold with the best F1. Rare classes share one.
        classes: Limits the target to these classes, each with a threshold of its own.
        level: The share of matched objects that must lie between the inner and the outer conformal box.
        iou: The overlap at which a detection matches an object.
        score_map: "auto", "learned", "platt" or "isotonic". See `Calibrator`.
        min_per_class: See `Calibrator`.
        min_std: See `Calibrator`.
        frames: The frames to fit on. See `Calibrator.fit`.
        sequences: Which frames are one video. See `Calibrator.fit`.
        images: A folder or zip of the images. It gives sizes to YOLO labels that have no images.
        out: A JSON file to write the calibration to.
        force: Let `out` replace a file that is not an earlier output of its kind.
        **options: How to read the predictions, such as `box_format`. See `read_predictions`.

    Returns:
        The fitted `Calibrator`. Its `promises` say in sentences what holds.

    Example:
        >>> calibration = uqdet.calibrate("labels.json", "results.json", precision=0.8)
        >>> accepted = uqdet.apply(calibration, "new_results.json").rows["accepted"]
    """
    calibrator = Calibrator(
        precision=precision,
        miss_rate=miss_rate,
        per_image=per_image,
        best_f1=best_f1,
        classes=classes,
        level=level,
        iou=iou,
        score_map=score_map,
        min_per_class=min_per_class,
        min_std=min_std,
    )
    path = None if out is None else output_file(out, CALIBRATION_FILE, labels, predictions, frames, images, force=force)
    calibrator.fit(labels, predictions, frames=frames, sequences=sequences, images=images, **options)
    if path:
        calibrator.save(path, force=force)
    return calibrator
