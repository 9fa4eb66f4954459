"""`monitor`: the shift alarm on a file of results, against a calibration or other results."""

import bisect
from collections.abc import Callable
from contextlib import suppress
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
from uqdet.monitoring.empty_frames import with_known_empty_frames
from uqdet.monitoring.reference import Alarm, AlarmSettings, Statistic, fit_alarm, in_sequences
from uqdet.monitoring.spread import Series, is_smooth
from uqdet.stats.sequences import MIN_SEQUENCES, Sequences, find_sequences
from uqdet.tables.detections import Detections
from uqdet.tables.provenance import require_same_detector

_NEAR = 0.05
"""A reference for a cut this far under the lowest of a few scores serves as one for that score."""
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


_Test = Callable[[Alarm, Statistic], Monitored]


@dataclass(frozen=True)
class _Reference:
    path: Path
    cut: ScoreCut | None
    """None for a calibration that does not record its lowest score."""
    alarm: Callable[[ScoreCut], Alarm | None]
    """Gives the alarm under a cut, as `Alarm.under_cut` does."""
    lists_empty_frames: bool

    def under(self, cut: ScoreCut, cause: str = "") -> Alarm:
        if (alarm := self.alarm(cut)) is None:
            raise self.lacks_cut(cause)
        return alarm

    def lacks_cut(self, cause: str) -> UqdetError:
        return UqdetError(
            f"{cause}, and {self.path} has no reference for so high a cut. Give results as --reference, or "
            "--min-score 0 if both were cut alike."
        )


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
        new, known, shortest_gap = _against_calibration(reference, predictions, options)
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

    found = _cut_alike(new, known, min_score, test, statistic)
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


def _against_calibration(path: Path, predictions: Path, options: ReadOptions) -> tuple[Detections, _Reference, float]:
    """The new results, the calibration's reference, and the shortest run of empty frames that both show."""
    fitted = Calibrator.load(path).fitted
    # Its reference holds only its labels' classes, so detections of others would look like a shift.
    new = read(None, predictions, like=fitted, **options).detections
    require_same_detector(str(path), fitted, new.provenance)
    [new], shortest_gap = with_known_empty_frames([new])
    cut = ScoreCut.at(fitted.selection["min_score"]) if "min_score" in fitted.selection else None
    if seen := fitted.score_range:
        count = sum(filter(None, fitted.alarm.reference.get("detections", [])))
        cut = ScoreCut.of_range(seen.lowest, seen.quartile, count / 4)
    alarm = partial(fitted.alarm.under_cut, lowest=cut.lowest if cut else 0)
    return new, _Reference(path, cut, alarm, lists_empty_frames=True), shortest_gap


def _against_results(
    path: Path, predictions: Path, options: ReadOptions, statistic: Statistic, rule: str
) -> tuple[Detections, _Reference, float]:
    """As `_against_calibration`, with an alarm that is fitted on the reference's results."""
    new, known = read(None, predictions, path, **options).results["test"]
    require_same_detector(str(path), known.provenance, new.provenance)
    [new, known], shortest_gap = with_known_empty_frames([new, known])
    own, videos = _cut_of(known), _sequences_of(known, rule)

    def alarm(cut: ScoreCut) -> Alarm | None:
        fitted = fit_alarm(known, AlarmSettings(), videos, statistic == "adjusted_variance", cuts=[cut.lowest])
        return fitted.under_cut(cut, own.lowest)

    return new, _Reference(path, own, alarm, known.provenance.origin.listing != "none"), shortest_gap


def _cut_of(found: Detections) -> ScoreCut:
    return ScoreCut.of(found.rows["score"].to_numpy(float))


def _cut_alike(
    new: Detections, known: _Reference, stated: float | None, test: _Test, statistic: Statistic
) -> Monitored:
    """Test with both sides cut alike. Without its low scores a frame's mean is higher, which would pass for a shift."""
    whole = known.under(ScoreCut.at(0))
    if stated == 0:
        return test(whole, statistic)
    own, theirs = _cut_of(new) if stated is None else ScoreCut.at(stated), known.cut or ScoreCut.at(0)
    is_theirs = theirs.lowest > own.lowest and (stated is None or theirs.edge == "sharp")
    name, cut, other = (known.path, theirs, own) if is_theirs else (new.source, own, theirs)
    cause = f"{name} has no score under {cut.lowest:.3g}"
    if stated is not None and not is_theirs:
        cause = f"the results are cut at a score of {stated:g}"
    # A few scores may well be cut, however far apart they lie.
    least = cut.lowest if cut.edge == "few" else cut.at_least
    if least <= max(whole.min_score, other.lowest if stated is None else 0):
        found = test(whole, statistic)
    elif cut.edge == "sharp":
        found = test(alike := known.under(cut, cause), statistic)
        log_remarks([f"{cause}, so both sides count scores from {alike.min_score:.3g}."])
    elif (found := test(whole, statistic)).shift:
        found = _unless_cut(found, known, cut, cause, test)
    if found.shift and known.cut is None:
        _refuse_unrecorded_cut(new, whole, known.path, test)
    return found


def _unless_cut(found: Monitored, known: _Reference, cut: ScoreCut, cause: str, test: _Test) -> Monitored:
    """Test a shift again under a cut that the scores allow but do not show."""
    alike, again = known.alarm(cut), None
    with suppress(UqdetError):  # too few frames have such scores, which no cut explains
        again = alike and test(alike, found.statistic)
    if alike and again and not again.shift:
        if cut.edge == "thin":
            raise UqdetError(
                f"{cause}, and the two sides differ only in the scores under that. It may be a cut or a shift. "
                "Give the cut as --min-score, or --min-score 0 if both were cut alike."
            )
        log_remarks(
            [
                f"{cause}, and too few detections to show whether it was cut. Both sides count scores from "
                f"{alike.min_score:.3g}. Give --min-score 0 if both were cut alike."
            ]
        )
        return again
    if cut.edge == "thin":
        return found
    # A cut of the new results cannot lower their mean score.
    is_lower = found.shift is not None and (found.shift["what"], found.shift["direction"]) == ("score", "lower")
    if not is_lower and (alike is None or alike.min_score < cut.lowest - _NEAR):
        raise known.lacks_cut(cause)
    return found if is_lower else again or found


def _refuse_unrecorded_cut(new: Detections, whole: Alarm, path: Path, test: _Test) -> None:
    """Refuse a shift that a cut of the reference would explain, both in the scores and in their number."""
    means = np.concatenate(whole.series("score"))
    means = means[~np.isnan(means)]
    # No frame's mean lies under the cut.
    cuts = np.arange(whole.min_score + 0.01, means.min() if len(means) else 0, 0.01)
    alarms = [whole.model_copy(update={"min_score": float(cut)}) for cut in cuts]

    def is_as_high(alarm: Alarm) -> bool:
        values = np.array(alarm.values(new, "score"))
        return bool(np.isnan(values).all() or np.nanmean(values) >= means.mean())

    if not alarms or is_as_high(whole):
        return
    alarm, is_explained = alarms[min(bisect.bisect(alarms, False, key=is_as_high), len(alarms) - 1)], False
    with suppress(UqdetError):
        is_explained = not (test(alarm, "score").shift or test(alarm, "detections").shift)
    if is_explained:
        raise UqdetError(
            f"{path} does not record where its results were cut, and a cut at about {alarm.min_score:.2f} would "
            "explain how the new ones differ. Fit it again, or give --min-score 0 if both were cut alike."
        )


def _sequences_of(found: Detections, rule: str) -> Sequences:
    return find_sequences(found.frames, rule, lambda: detection_signals(found))


def _remark_on_few_sequences(reference: Series) -> None:
    if len(reference) < MIN_SEQUENCES and is_smooth([each[~np.isnan(each)] for each in reference]):
        remark = f"the reference has fewer than {MIN_SEQUENCES} sequences, so it cannot show how much scenes differ."
        log_remarks([f"{remark} Another scene may count as a shift."])


def _direction(higher: bool) -> str:
    return "higher" if higher else "lower"
