"""`calibrate`: everything that `apply` needs, fitted on labelled results of any detector."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from uqdet.analysis.deployment import fit_for_deployment, fit_thresholds
from uqdet.analysis.params import Statistics
from uqdet.api.outputs import output_file
from uqdet.calibration.file import FittedCalibration, is_calibration, save_calibration
from uqdet.calibration.promises import on_threshold
from uqdet.calibration.thresholds import Goal, Thresholds
from uqdet.core.errors import UqdetError
from uqdet.core.params import OpenShare, Section, validate
from uqdet.io.read import GivenLabels, GivenPredictions, read
from uqdet.io.results.options import ReadOptions
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.estimate import MIN_FRAMES


class _Shares(Section):
    precision: OpenShare | None
    miss_rate: OpenShare | None
    level: OpenShare
    iou: OpenShare


def calibrate(
    labels: GivenLabels,
    predictions: GivenPredictions,
    *,
    precision: float | None = None,
    miss_rate: float | None = None,
    classes: str | Sequence[str] | None = None,
    level: float = 0.9,
    iou: float = 0.5,
    out: str | Path | None = None,
    **options: Unpack[ReadOptions],
) -> FittedCalibration:
    """Fit calibrated scores, standard deviations, conformal boxes, and score thresholds for one target.

    Args:
        labels: The labels, in any form that `evaluate` takes.
        predictions: One detector's predictions on the labelled frames, in any form that `evaluate` takes.
        precision: A target: the share of accepted detections that must be right.
        miss_rate: A target in place of `precision`: the share of an image's objects that may be missed.
        classes: Limits the target to these classes, each with a threshold of its own.
        level: The share of matched objects that must lie between the inner and the outer conformal box.
        iou: The overlap at which a detection matches an object.
        out: A JSON file to write the calibration to.
        **options: How to read the predictions, such as `box_format`. See `read_predictions`.

    Returns:
        A calibration for `apply`. Its `promises` say in sentences what holds.

    Raises:
        UqdetError: If the target cannot be reached. The message names the best target that can.

    Example:
        >>> calibration = uqdet.calibrate("labels.json", "results.json", precision=0.8)
        >>> accepted = uqdet.apply(calibration, "new_results.json").rows["accepted"]
    """
    shares = validate({"precision": precision, "miss_rate": miss_rate, "level": level, "iou": iou}, _Shares)
    target = shares.precision or shares.miss_rate
    wanted = list(dict.fromkeys([classes] if isinstance(classes, str | int) else classes or ()))
    if shares.precision and shares.miss_rate:
        raise UqdetError("one threshold can promise a precision or a miss rate, not both. Give one of them.")
    if wanted and not target:
        raise UqdetError("a class is given, but no target for it. Give a precision or a miss rate.")
    path = None if out is None else output_file(out, labels, predictions)
    if path and path.exists() and path.stat().st_size and not is_calibration(path):
        raise UqdetError(f"{path} exists and is not a calibration file. Give another name, or remove it.")

    reading = read(labels, predictions, **options)
    found, origin = reading.detections, reading.detections.provenance.origin
    split = MatchedDetections("test", found, reading.labels["test"], Statistics(iou=shares.iou))
    if (frames := len(set(split.frame[split.match.correct]))) < MIN_FRAMES:
        raise UqdetError(
            f"{found.source}: too few frames to promise anything. It takes {MIN_FRAMES} with a right detection, "
            f"and {frames} of the {len(split.images):,} have one. Add labelled frames."
        )
    goal: Goal = "precision" if shares.precision else "miss_rate"
    thresholds = _thresholds(split, goal, target, [str(name) for name in wanted]) if target else None
    fitted = fit_for_deployment(split, shares.level, origin.class_aliases)
    fitted = fitted.model_copy(update={"thresholds": thresholds, "read_as": origin.read_as})
    if path:
        save_calibration(fitted, path)
    return fitted


def _thresholds(split: MatchedDetections, goal: Goal, target: float, wanted: list[str]) -> Thresholds:
    """Refused if a class that was asked for by name gets none, or if no class does."""
    for name in wanted:
        if name not in split.classes:
            similar = difflib.get_close_matches(name.lower(), split.classes, n=1)
            advice = f"Did you mean {similar[0]}?" if similar else f"They have {', '.join(split.classes[:12])}."
            raise UqdetError(f"the labels have no class {name}. {advice}")
        if split.classes.index(name) not in split.object_label:
            raise UqdetError(f"the frames have no object of the class {name}, so nothing can be promised for it.")
    thresholds = fit_thresholds(split, goal, target, wanted)
    refused = [group for group in thresholds.groups if group.score is None]
    if refused and (wanted or len(refused) == len(thresholds.groups)):
        reasons = " ".join(on_threshold(thresholds, group, len(split.classes)) for group in refused)
        raise UqdetError(reasons[0].lower() + reasons[1:])
    return thresholds
