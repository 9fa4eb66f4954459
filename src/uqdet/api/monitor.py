"""The alarm's reference from a file: a calibration file, or any predictions."""

from pathlib import Path
from typing import Unpack

import numpy as np

from uqdet.calibration.calibrator import Calibrator, is_calibration
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.io.read import read
from uqdet.io.results.options import ReadOptions
from uqdet.monitoring.reference import AlarmSettings, Statistic, fit_alarm
from uqdet.tables.provenance import require_same_detector


def values_to_watch(
    reference: Path, predictions: Path, statistic: Statistic, **options: Unpack[ReadOptions]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The statistic of each reference frame and of each frame to watch, and the names of the latter. Logs remarks."""
    if is_calibration(reference):
        # Its reference holds only its labels' classes, so detections of others would look like a shift.
        fitted = Calibrator.load(reference).fitted
        alarm, files = fitted.alarm, read(None, predictions, like=fitted, **options).results["test"]
        require_same_detector(str(reference), fitted, files[0].provenance)
    else:
        files = read(None, predictions, reference, **options).results["test"]
        alarm = fit_alarm(files[1], AlarmSettings(), adjusted=statistic == "adjusted_variance")
        require_same_detector(str(reference), files[1].provenance, files[0].provenance)
    detections, omitting = files[0], [file for file in files if file.provenance.origin.listing == "none"]
    log_remarks(file.unlisted_frames_remark for file in omitting)
    if len(omitting) == 1:
        alarm, images = alarm.without_empty_frames(detections)
        detections = detections.select(images)
    stream = alarm.values(detections, statistic)
    if stream is None or statistic not in alarm.reference:
        lacking = "the predictions have no" if statistic in alarm.reference else f"{reference} has too little or no"
        raise UqdetError(f"--statistic {statistic}: {lacking} data for it. Use --statistic score.")
    return np.array(alarm.reference[statistic], float), stream, detections.frames["image"].tolist()
