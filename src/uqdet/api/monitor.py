"""The alarm's reference from a file: a calibration file, or any predictions."""

from pathlib import Path

import numpy as np

from uqdet.analysis.params import Shift
from uqdet.calibration.file import FittedCalibration, is_calibration, load_calibration
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.seeds import shuffled
from uqdet.io.read import read
from uqdet.io.results.options import ReadOptions
from uqdet.monitoring.alarm import Alarm, Statistic, fit_alarm
from uqdet.monitoring.bins import fit_variance_bins
from uqdet.tables.detections import Detections, Provenance, require_same_detector


def values_to_watch(
    reference: Path, predictions: Path, statistic: Statistic, options: ReadOptions | None = None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The statistic of each reference frame and of each frame to watch, and the names of the latter. Logs remarks."""
    options = options or {}
    source: FittedCalibration | Provenance
    if is_calibration(reference):
        source = load_calibration(reference)
        alarm, files = source.alarm, read(None, predictions, like=source, **options).results["test"]
    else:
        files = read(None, predictions, reference, **options).results["test"]
        source, alarm = files[1].provenance, _alarm_from(files[1], statistic)
    detections = files[0]
    require_same_detector(str(reference), source, detections.provenance)
    omitting = [file for file in files if file.provenance.origin.listing == "none"]
    log_remarks(file.unlisted_frames_remark for file in omitting)
    if len(omitting) == 1:
        alarm, images = alarm.without_empty_frames(detections)
        detections = detections.select(images)
    stream = alarm.values(detections, statistic)
    if stream is None or statistic not in alarm.reference:
        lacking = "the predictions have no" if statistic in alarm.reference else f"{reference} has too little or no"
        raise UqdetError(f"--statistic {statistic}: {lacking} data for it. Use --statistic score.")
    return np.array(alarm.reference[statistic], float), stream, detections.frames["image"].tolist()


def _alarm_from(known: Detections, statistic: Statistic) -> Alarm:
    """For the adjusted variance, half of the frames fit its bins and the other half are the reference."""
    settings = Shift()
    if statistic != "adjusted_variance":
        return fit_alarm(known, None, settings.min_score)
    images = shuffled(known.frames["image"], "reference")
    bins = fit_variance_bins(known.select(images[::2]), settings.min_score, settings.bins, settings.min_bin_count)
    return fit_alarm(known.select(images[1::2]), bins, settings.min_score)
