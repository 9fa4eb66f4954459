"""`monitor`: the shift alarm on a file of results, against a calibration or other results."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from uqdet.calibration.calibrator import CALIBRATION_FILE, Calibrator
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.outputs import OutputKind, head
from uqdet.io.read import read
from uqdet.io.results.options import ReadOptions
from uqdet.metrics.signals import detection_signals
from uqdet.monitoring.alarm import Watch, Window, watch
from uqdet.monitoring.empty_frames import with_known_empty_frames
from uqdet.monitoring.reference import Alarm, AlarmSettings, Statistic, fit_alarm, in_sequences
from uqdet.monitoring.spread import Series, is_smooth
from uqdet.stats.sequences import MIN_SEQUENCES, Sequences, find_sequences
from uqdet.tables.detections import Detections
from uqdet.tables.provenance import require_same_detector

_MARK = "uqdet.monitor"
"""Written into the JSON's `format` and the chart's metadata, so that a later run knows the files as its own."""
RESULT = OutputKind("a result of monitor", lambda path: f'"format": "{_MARK}"'.encode() in head(path)[:100])
CHART = OutputKind(
    "a chart of monitor", lambda path: not RESULT.recognises(path) and _MARK.encode() in path.read_bytes()
)


@dataclass(frozen=True)
class Monitored:
    """The alarm's result. `images` and `values` are those of the new frames, sequence by sequence."""

    statistic: Statistic
    false_alarms: float
    reference: Series
    images: list[list[str]]
    values: Series
    result: Watch
    sequences: str
    """A line on the new frames' sequences. It is "" if they are independent."""

    def ends(self, window: Window) -> tuple[str, str]:
        return self.images[window.sequence][window.start], self.images[window.sequence][window.stop - 1]

    @property
    def shift(self) -> dict[str, str] | None:
        """The frame at which the first shift began, what changed, and which way."""
        if (shift := self.result.shift) is None:
            return None
        return {
            "began": self.images[shift.sequence][shift.frame],
            "what": "the share of frames without detections" if shift.in_empty_frames else self.statistic,
            "direction": _direction(shift.higher),
        }

    @property
    def verdict(self) -> str:
        if self.shift is None:
            return "No shift was found."
        return "The data has shifted: {what} is {direction}, from about {began} on.".format(**self.shift)

    @property
    def lines(self) -> list[str]:
        windows = self.result.windows
        fired = [
            f"window {number} ({' to '.join(self.ends(each))}): {self.statistic} is {_direction(each.higher)}"
            for number, each in enumerate(windows, start=1)
            if each.fired
        ]
        expected = round(self.false_alarms * len(windows), 1)
        count = f"{len(fired):,} of {len(windows):,} windows fired, and {expected:g} are expected by chance."
        return [*filter(None, [self.sequences]), *fired, count, self.verdict]

    def chart(self, kind: str) -> bytes:
        from uqdet.report.alarm_chart import alarm_chart  # matplotlib is slow to import

        return alarm_chart(self.reference, self.values, self.result, self.statistic, self.verdict, kind, _MARK)

    def as_json(self) -> dict[str, Any]:
        windows = []
        for each in self.result.windows:
            (first, last), values = self.ends(each), self.values[each.sequence][each.start : each.stop]
            known = values[~np.isnan(values)]
            windows.append(
                {"first": first, "last": last, "frames": len(values), "empty_frames": len(values) - len(known)}
                | {"mean": float(known.mean()) if len(known) else None}
                | {"fired": each.fired, "direction": _direction(each.higher)}
            )
        verdict = {"shifted": self.shift is not None, "shift": self.shift}
        settings = {"statistic": self.statistic, "false_alarms": self.false_alarms}
        return {"format": _MARK, "version": 1, **verdict, **settings, "windows": windows}


def monitor(
    reference: Path,
    predictions: Path,
    statistic: Statistic = "score",
    window: int = 10,
    false_alarms: float = 0.05,
    sequences: str = "auto",
    min_score: float | None = None,
    **options: Unpack[ReadOptions],
) -> Monitored:
    """Test the frames of `predictions` against `reference`, which holds results or a calibration."""
    if CALIBRATION_FILE.recognises(reference):
        new, alarm, shortest_gap = _against_calibration(reference, predictions, min_score, options)
    else:
        new, alarm, shortest_gap = _against_results(reference, predictions, min_score, options, statistic, sequences)
    videos = _sequences_of(new, sequences)
    if shortest_gap:
        alarm, images = alarm.without_empty_frames(new, videos, shortest_gap)
        new = new.select(images)
    if new.frames.empty:
        raise UqdetError(f"{predictions} has no frame with a detection from a score of {alarm.min_score:g} to test.")
    values = alarm.values(new, statistic)
    if values is None or statistic not in alarm.reference:
        lacking = "the predictions have no" if statistic in alarm.reference else f"{reference} has too little or no"
        raise UqdetError(f"--statistic {statistic}: {lacking} data for it. Use --statistic score.")
    names, known = new.frames["image"].to_numpy(), alarm.series(statistic)
    # Even where frames seem independent, a window that spanned two folders would be hard to act on.
    ordered = in_sequences(
        names, find_sequences(new.frames, "folder") if videos.independent and sequences == "auto" else videos
    )
    stream = [values[each] for each in ordered]
    _remark_on_few_sequences(alarm.series("score"))
    count = f"{len(stream):,} sequence{'' if len(stream) == 1 else 's'}"
    found = "" if videos.independent else f"The {len(names):,} new frames are {count}, {videos.basis}."
    result = watch(known, stream, window, false_alarms)
    return Monitored(statistic, false_alarms, known, [names[each].tolist() for each in ordered], stream, result, found)


def _against_calibration(
    reference: Path, predictions: Path, min_score: float | None, options: ReadOptions
) -> tuple[Detections, Alarm, float]:
    """The new results, the calibration's alarm at their cut, and the shortest run of empty frames that they show."""
    fitted = Calibrator.load(reference).fitted
    # Its reference holds only its labels' classes, so detections of others would look like a shift.
    new = read(None, predictions, like=fitted, **options).detections
    require_same_detector(str(reference), fitted, new.provenance)
    [new], shortest_gap = with_known_empty_frames([new])
    lowest = fitted.score_range.lowest if fitted.score_range else 0
    cut = _cut_of(new, lowest) if min_score is None else min_score
    return new, _under_cut(fitted.alarm, cut, lowest, reference), shortest_gap


def _against_results(
    reference: Path, predictions: Path, min_score: float | None, options: ReadOptions, statistic: Statistic, rule: str
) -> tuple[Detections, Alarm, float]:
    """As `_against_calibration`, with an alarm that is fitted on the reference's results."""
    new, known = read(None, predictions, reference, **options).results["test"]
    require_same_detector(str(reference), known.provenance, new.provenance)
    [new, known], shortest_gap = with_known_empty_frames([new, known])
    lowest = float(known.rows["score"].to_numpy(float).min(initial=1))
    cut = _cut_of(new, lowest) if min_score is None else min_score
    alarm = fit_alarm(known, AlarmSettings(), _sequences_of(known, rule), statistic == "adjusted_variance", cuts=[cut])
    return new, _under_cut(alarm, cut, lowest, reference), shortest_gap


def _cut_of(found: Detections, reference_lowest: float) -> float:
    """The score at which the results were cut, or 0 if that is no higher than the reference's lowest score.

    A cut shows as a sharp edge: many scores lie just above the lowest one.
    """
    score = found.rows["score"].to_numpy(float)
    lowest = float(score.min(initial=1))
    is_cut = lowest > reference_lowest + 0.01 and (score < lowest + 0.03).sum() >= max(5, 0.005 * len(score))
    return math.floor(lowest * 100 + 1e-6) / 100 if is_cut else 0


def _under_cut(alarm: Alarm, cut: float, lowest: float, reference: Path) -> Alarm:
    """Cut both sides alike. Without its low scores a frame's mean is higher, which would pass for a shift."""
    cause = f"the results are cut at a score of {cut:g}"
    if (own := alarm.under_cut(cut, lowest)) is None:
        raise UqdetError(
            f"{cause}, and {reference} has no reference for so high a cut. Give results as --reference, or "
            "--min-score 0 if both were cut alike."
        )
    if own is not alarm:
        log_remarks([f"{cause}, so both sides count scores from {own.min_score:g}."])
    return own


def _sequences_of(found: Detections, rule: str) -> Sequences:
    return find_sequences(found.frames, rule, lambda: detection_signals(found))


def _remark_on_few_sequences(reference: Series) -> None:
    if len(reference) < MIN_SEQUENCES and is_smooth([each[~np.isnan(each)] for each in reference]):
        remark = f"the reference has fewer than {MIN_SEQUENCES} sequences, so it cannot show how much scenes differ."
        log_remarks([f"{remark} Another scene may count as a shift."])


def _direction(higher: bool) -> str:
    return "higher" if higher else "lower"
