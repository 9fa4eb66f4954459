"""The alarm's reference from a file: a calibration file, or any predictions."""

import logging
from pathlib import Path

import numpy as np

from uqdet.analysis.params import Shift
from uqdet.calibration.alarm import Alarm, Statistic, fit_alarm
from uqdet.calibration.bins import fit_variance_bins
from uqdet.calibration.file import FittedCalibration, is_calibration, load_calibration
from uqdet.core.errors import UqdetError
from uqdet.core.seeds import shuffled
from uqdet.data.detections.read import Listing, read_with_listing
from uqdet.data.detections.table import Detections, Provenance


def values_to_watch(
    reference: Path, predictions: Path, statistic: Statistic
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The statistic of each reference frame and of each frame to watch, and the names of the latter."""
    detections, listing = read_with_listing(predictions)
    source: FittedCalibration | Provenance
    known_listing: Listing = "every"
    if is_calibration(reference):
        source = load_calibration(reference)
        alarm = source.alarm
    else:
        known, known_listing = read_with_listing(reference)
        source, alarm = known.provenance, _alarm_from(known, statistic)
    require_same_detector(str(reference), source, detections.provenance)
    omitting = [path for path, each in ((reference, known_listing), (predictions, listing)) if each == "none"]
    for path in omitting:
        warn_of_unlisted_frames(path)
    if len(omitting) == 1:
        alarm, images = alarm.without_empty_frames(detections)
        detections = detections.select(images)
    stream = alarm.values(detections, statistic)
    if stream is None or statistic not in alarm.reference:
        lacking = "the predictions have no" if statistic in alarm.reference else f"{reference} has too little or no"
        raise UqdetError(f"--statistic {statistic}: {lacking} data for it. Use --statistic score.")
    return np.array(alarm.reference[statistic], float), stream, detections.frames["image"].tolist()


def warn_of_unlisted_frames(path: object) -> None:
    logging.getLogger("uqdet").warning(
        f"warning: {path} cannot list frames without detections, so the alarm compares only frames that have some, "
        "and misses a shift that empties frames. Parquet, Scalabel JSON and uqdet's CSV can list them."
    )


def _alarm_from(known: Detections, statistic: Statistic) -> Alarm:
    """For the adjusted variance, half of the frames fit its bins and the other half are the reference."""
    settings = Shift()
    if statistic != "adjusted_variance":
        return fit_alarm(known, None, settings.min_score)
    images = shuffled(known.frames["image"], "reference")
    bins = fit_variance_bins(known.select(images[::2]), settings.min_score, settings.bins, settings.min_bin_count)
    return fit_alarm(known.select(images[1::2]), bins, settings.min_score)


def require_same_detector(where: str, known: FittedCalibration | Provenance, new: Provenance) -> None:
    """Otherwise a change of detector would be reported as a change of data. `where` names the source of `known`."""
    if not (known.model_hash and new.model_hash):
        return
    if known.model_hash != new.model_hash:
        raise UqdetError(f"{where} is from another model than the predictions. Make both with the same model.")
    # Sparse and dense passes draw from the same distribution.
    same_method = known.method == new.method or {known.method, new.method} == {"sparse", "dense"}
    if not same_method or known.passes != new.passes:
        raise UqdetError(
            f"{where} was made with method {known.method} and {known.passes} passes, and the predictions with "
            f"{new.method} and {new.passes}. Make both the same way."
        )
    for key, value in known.selection.items():
        if new.selection.get(key, value) != value:
            raise UqdetError(
                f"{where} was made with {key} {value:g}, and the predictions with {new.selection[key]:g}. "
                "Make both the same way."
            )
