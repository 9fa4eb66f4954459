"""The alarm's reference from a file: a calibration file, or any predictions."""

from pathlib import Path

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.core.seeds import shuffled
from uqdet.params.shift import Shift
from uqdet.predictions.detections import Detections, Provenance
from uqdet.predictions.read import read_predictions
from uqdet.repairs.alarm import Alarm, Statistic, fit_alarm
from uqdet.repairs.bins import fit_variance_bins
from uqdet.repairs.calibration_file import FittedRepairs, is_calibration, load_calibration


def values_to_watch(reference: Path, detections: Detections, statistic: Statistic) -> tuple[np.ndarray, np.ndarray]:
    """The statistic of each reference frame, and of each frame of `detections`."""
    source: FittedRepairs | Provenance
    if is_calibration(reference):
        source = load_calibration(reference)
        alarm = source.alarm
    else:
        known = read_predictions(reference)
        source, alarm = known.provenance, _alarm_from(known, statistic)
    _require_same_detector(reference, source, detections.provenance)
    stream = alarm.values(detections, statistic)
    if stream is None or statistic not in alarm.reference:
        lacking = "the predictions have no" if statistic in alarm.reference else f"{reference} has too little or no"
        raise UqdetError(f"--statistic {statistic}: {lacking} data for it. Use --statistic score.")
    return np.array(alarm.reference[statistic], float), stream


def _alarm_from(known: Detections, statistic: Statistic) -> Alarm:
    """For the adjusted variance, half of the frames fit its bins and the other half are the reference."""
    settings = Shift()
    if statistic != "adjusted_variance":
        return fit_alarm(known, None, settings.min_score)
    images = shuffled(known.frames["image"], "reference")
    bins = fit_variance_bins(known.select(images[::2]), settings.min_score, settings.bins, settings.min_bin_count)
    return fit_alarm(known.select(images[1::2]), bins, settings.min_score)


def _require_same_detector(reference: Path, known: FittedRepairs | Provenance, new: Provenance) -> None:
    """Otherwise the alarm would report the change of detector as a change of data."""
    if not (known.model_hash and new.model_hash):
        return
    if known.model_hash != new.model_hash:
        raise UqdetError(f"{reference} is from another model than the predictions. Make both with the same model.")
    if (known.method == "moments") != (new.method == "moments") or known.passes != new.passes:
        raise UqdetError(
            f"{reference} was made with method {known.method} and {known.passes} passes, and the predictions with "
            f"{new.method} and {new.passes}. Make both the same way."
        )
