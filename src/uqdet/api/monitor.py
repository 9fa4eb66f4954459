"""`monitor`: the shift alarm on a file of results, against a calibration or other results."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from uqdet.calibration.calibrator import CALIBRATION_FILE, Calibrator
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.outputs import OutputKind, head
from uqdet.core.score_cut import ScoreCut
from uqdet.io.read import read
from uqdet.io.results.options import ReadOptions
from uqdet.metrics.signals import detection_signals
from uqdet.monitoring.alarm import Watch, Window, watch
from uqdet.monitoring.cuts import Reference, cut_alike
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
    """Test the frames of `predictions` against `reference`, which holds results or a calibration.

    Both sides count only the scores that both can have. `min_score` states the cut, and 0 that they were cut alike.
    """
    if CALIBRATION_FILE.recognises(reference):
        new, known, shortest_gap = _against_calibration(reference, predictions, min_score, options)
    else:
        new, known, shortest_gap = _against_results(reference, predictions, options, statistic, sequences)
    videos = _sequences_of(new, sequences)
    # Even where frames seem independent, a window that spanned two folders would be hard to act on.
    by_folder = videos.independent and sequences == "auto"

    def on(frames: Detections, alarm: Alarm, statistic: Statistic) -> Monitored:
        return _watch(frames, videos, by_folder, alarm, reference, statistic, window, false_alarms)

    def test(alarm: Alarm, statistic: Statistic) -> Monitored:
        if not shortest_gap:
            return on(new, alarm, statistic)
        without, images = alarm.without_empty_frames(new, videos, shortest_gap)
        if known.lists_empty_frames and len(images) < len(new.frames):
            # Frames with only weak detections are known to be empty. There may be more, so only too many is a shift.
            found = on(new, alarm, statistic)
            if not images or ((shift := found.result.shift) and shift.in_empty_frames and shift.higher):
                return found
        return on(new.select(images), without, statistic)

    alike = cut_alike(new, known, min_score, statistic, lambda alarm, tested: test(alarm, tested).result.shift)
    found = test(alike, statistic)
    _remark_on_few_sequences(found.reference)
    return found


def _watch(
    new: Detections,
    videos: Sequences,
    by_folder: bool,
    alarm: Alarm,
    reference: Path,
    statistic: Statistic,
    window: int,
    false_alarms: float,
) -> Monitored:
    if new.frames.empty:
        raise UqdetError(
            f"{new.source} has no frame with a detection from a score of {alarm.min_score:.3g}, from which "
            f"{reference} counts. To learn whether that is a shift, give files that list their empty frames."
        )
    values = alarm.values(new, statistic)
    if values is None or statistic not in alarm.reference:
        lacking = "the predictions have no" if statistic in alarm.reference else f"{reference} has too little or no"
        raise UqdetError(f"--statistic {statistic}: {lacking} data for it. Use --statistic score.")
    names, known = new.frames["image"].to_numpy(), alarm.series(statistic)
    ordered = in_sequences(names, find_sequences(new.frames, "folder") if by_folder else videos)
    stream = [values[each] for each in ordered]
    count = f"{len(stream):,} sequence{'' if len(stream) == 1 else 's'}"
    found = "" if videos.independent else f"The {len(names):,} new frames are {count}, {videos.basis}."
    result = watch(known, stream, window, false_alarms)
    return Monitored(statistic, false_alarms, known, [names[each].tolist() for each in ordered], stream, result, found)


def _against_calibration(
    path: Path, predictions: Path, min_score: float | None, options: ReadOptions
) -> tuple[Detections, Reference, float]:
    """The new results, the calibration's reference, and the shortest run of empty frames that both show."""
    fitted = Calibrator.load(path).fitted
    # Its reference holds only its labels' classes, so detections of others would look like a shift.
    new = read(None, predictions, like=fitted, **options).detections
    require_same_detector(str(path), fitted, new.provenance)
    [new], shortest_gap = with_known_empty_frames([new])
    lowest = fitted.selection.get("min_score", 0)
    cut = ScoreCut.at(lowest) if "min_score" in fitted.selection else None
    if seen := fitted.score_range:
        lowest = seen.lowest
        count = sum(filter(None, fitted.alarm.reference.get("detections", [])))
        shown = ScoreCut.of_range(seen.lowest, seen.quartile, count / 4)
        # The file does not show the edge. A lowest score that is not round may just be that of a sure detector.
        cut = shown if shown.is_round or min_score is not None else cut or shown._replace(edge="thin")
    alarm = partial(fitted.alarm.under_cut, lowest=lowest)
    return new, Reference(path, cut, alarm, lists_empty_frames=True), shortest_gap


def _against_results(
    path: Path, predictions: Path, options: ReadOptions, statistic: Statistic, rule: str
) -> tuple[Detections, Reference, float]:
    """As `_against_calibration`, with an alarm that is fitted on the reference's results."""
    new, known = read(None, predictions, path, **options).results["test"]
    require_same_detector(str(path), known.provenance, new.provenance)
    [new, known], shortest_gap = with_known_empty_frames([new, known])
    own, videos = ScoreCut.of(known.rows["score"].to_numpy(float)), _sequences_of(known, rule)

    def alarm(cut: ScoreCut) -> Alarm | None:
        fitted = fit_alarm(known, AlarmSettings(), videos, statistic == "adjusted_variance", cuts=[cut.lowest])
        return fitted.under_cut(cut, own.lowest)

    return new, Reference(path, own, alarm, known.provenance.origin.listing != "none"), shortest_gap


def _sequences_of(found: Detections, rule: str) -> Sequences:
    return find_sequences(found.frames, rule, lambda: detection_signals(found))


def _remark_on_few_sequences(reference: Series) -> None:
    if len(reference) < MIN_SEQUENCES and is_smooth([each[~np.isnan(each)] for each in reference]):
        remark = f"the reference has fewer than {MIN_SEQUENCES} sequences, so it cannot show how much scenes differ."
        log_remarks([f"{remark} Another scene may count as a shift."])


def _direction(higher: bool) -> str:
    return "higher" if higher else "lower"
