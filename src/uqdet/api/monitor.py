"""`monitor`: the shift alarm on a file of results, against a calibration or other results."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from uqdet.calibration.calibrator import Calibrator, is_calibration
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.outputs import OutputKind, head
from uqdet.io.read import read
from uqdet.io.results.options import ReadOptions
from uqdet.metrics.signals import detection_signals
from uqdet.monitoring.alarm import Watch, Window, watch
from uqdet.monitoring.reference import Alarm, AlarmSettings, Statistic, fit_alarm, in_sequences
from uqdet.monitoring.spread import Series, is_smooth
from uqdet.stats.sequences import MIN_SEQUENCES, Sequences, find_sequences, natural_order
from uqdet.tables.detections import Detections, unlisted_frames_remark
from uqdet.tables.provenance import require_same_detector

_MARK = "uqdet.monitor"
"""In the JSON's `format` and in the chart's metadata, by which a later run knows the files as its own."""
RESULT = OutputKind("a result of monitor", lambda path: f'"format": "{_MARK}"'.encode() in head(path)[:100])
CHART = OutputKind(
    "a chart of monitor", lambda path: not RESULT.recognises(path) and _MARK.encode() in path.read_bytes()
)
_SHORTEST_GAP = 5
"""Fewer missing frames in a row may as well have been left out of the run."""
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})([^0-9/]*)")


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
    """Which sequences the new frames have. "" if they are independent."""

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
    """Test the frames of `predictions` against those of `reference`. Logs remarks."""
    if is_calibration(reference):
        # Its reference holds only its labels' classes, so detections of others would look like a shift.
        fitted = Calibrator.load(reference).fitted
        files = read(None, predictions, like=fitted, **options).results["test"]
        require_same_detector(str(reference), fitted, files[0].provenance)
    else:
        fitted, files = None, read(None, predictions, reference, **options).results["test"]
        require_same_detector(str(reference), files[1].provenance, files[0].provenance)
    files, shortest_gap = _with_known_empty_frames(files)
    new, videos = files[0], _sequences_of(files[0], sequences)
    if fitted is None:
        usual = float(files[1].rows["score"].to_numpy(float).min(initial=1))
    else:
        usual = fitted.score_range.lowest if fitted.score_range else 0
    cut = _cut_of(new, usual) if min_score is None else min_score
    if fitted is None:
        adjusted = statistic == "adjusted_variance"
        alarm = fit_alarm(files[1], AlarmSettings(), _sequences_of(files[1], sequences), adjusted, cuts=[cut])
    else:
        alarm = fitted.alarm
    alarm = _under_cut(alarm, cut, reference, predictions)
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


def _cut_of(found: Detections, usual: float) -> float:
    """The lowest score, if it is above the reference's `usual` one and many lie just over it. Otherwise 0."""
    score = found.rows["score"].to_numpy(float)
    lowest = float(score.min(initial=1))
    is_cut = lowest > usual + 0.01 and (score < lowest + 0.03).sum() >= max(5, 0.005 * len(score))
    return math.floor(lowest * 100 + 1e-6) / 100 if is_cut else 0


def _under_cut(alarm: Alarm, cut: float, reference: Path, predictions: Path) -> Alarm:
    """Without its low scores a frame's mean is higher, which would pass for a shift."""
    if (own := alarm.under_cut(cut)) is not None:
        if own is not alarm:
            log_remarks(
                [f"{predictions} is cut at a score of {cut:g}, so both sides count scores from {own.min_score:g}."]
            )
        return own
    raise UqdetError(
        f"{predictions} is cut at a score of {cut:g}, and {reference} has no reference for so high a cut. Give results "
        "as --reference, or --min-score 0 if both were cut alike."
    )


def _sequences_of(found: Detections, rule: str) -> Sequences:
    return find_sequences(found.frames, rule, lambda: detection_signals(found))


def _remark_on_few_sequences(reference: Series) -> None:
    if len(reference) < MIN_SEQUENCES and is_smooth([each[~np.isnan(each)] for each in reference]):
        remark = f"the reference has fewer than {MIN_SEQUENCES} sequences, so it cannot show how much scenes differ."
        log_remarks([f"{remark} Another scene may count as a shift."])


def _with_known_empty_frames(files: list[Detections]) -> tuple[list[Detections], float]:
    """The files, and how many empty frames in a row all of them can show. That is 0 if they list every frame."""
    gaps = {index: _gaps(file) for index, file in enumerate(files) if file.provenance.origin.listing == "none"}
    if not gaps:
        return files, 0
    if None in gaps.values():
        log_remarks(unlisted_frames_remark(files[index]) for index in gaps)
        return files, np.inf
    log_remarks(
        f"{files[index].source} cannot list frames without detections, so the alarm sees them only as a gap of "
        f"{_SHORTEST_GAP} or more in the frames' numbers."
        for index in gaps
    )
    files = list(files)
    for index, missing in gaps.items():
        if missing:
            file = files[index]
            log_remarks([f"{file.source} skips {len(missing):,} frames, such as {missing[0]}. They count as empty."])
            frames = file.frames.set_index("image").reindex([*file.frames["image"], *missing])
            files[index] = replace(file, frames=frames.reset_index())
    return files, _SHORTEST_GAP


def _gaps(found: Detections) -> list[str] | None:
    """The frames in the long gaps of a running number. None unless nearly all frames follow each other by one step."""
    names = found.frames["image"].tolist()
    parts = [_NUMBERED.fullmatch(names[index]) for index in natural_order(names)]
    pairs = [(a, int(b[2]) - int(a[2])) for a, b in pairwise(parts) if a and b and (a[1], a[3]) == (b[1], b[3])]
    step, count = max(Counter(step for _, step in pairs).items(), key=lambda each: each[1], default=(0, 0))
    if step < 1 or count < 0.9 * len(pairs) or len(pairs) < len(names) / 2:
        return None
    # A leap beyond all the frames there are starts another series of numbers.
    gaps = [(last, size) for last, size in pairs if _SHORTEST_GAP < size // step <= len(names)]
    numbers = ((last, int(last[2]) + ahead) for last, size in gaps for ahead in range(step, size, step))
    return [f"{last[1]}{number:0{len(last[2])}d}{last[3]}" for last, number in numbers]


def _direction(higher: bool) -> str:
    return "higher" if higher else "lower"
