"""Cutting the reference and the new results at one score. Without its low scores a frame would pass for shifted."""

import bisect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.score_cut import ScoreCut
from uqdet.monitoring.reference import Alarm, Statistic
from uqdet.monitoring.shifts import ShiftStart
from uqdet.tables.detections import Detections

_NEAR = 0.05
"""A reference for a cut this far under the lowest of a few scores serves as one for that score."""
_EXACT = 0.01
"""A wider range for the cut often holds a round score by chance."""
_IF_ALIKE = "--min-score 0 if both were cut alike."
_Test = Callable[[Alarm, Statistic], ShiftStart | None]


@dataclass(frozen=True)
class Reference:
    """The unshifted side: results, or a calibration."""

    path: Path
    cut: ScoreCut | None
    """None for a calibration that does not record its lowest score."""
    alarm: Callable[[ScoreCut], Alarm | None]
    """Gives the alarm under a cut, as `Alarm.under_cut` does."""
    lists_empty_frames: bool


def cut_alike(new: Detections, known: Reference, stated: float | None, statistic: Statistic, test: _Test) -> Alarm:
    """The alarm that counts only the scores that both sides can have. Refuses what may be either a cut or a shift.

    `stated` is the cut of the new results if the user gave it, and `test` finds their shift under an alarm.
    """
    whole = known.alarm(ScoreCut.at(0))
    assert whole is not None
    if stated == 0 or statistic == "brightness":
        return whole
    own = ScoreCut.of(new.rows["score"].to_numpy(float)) if stated is None else ScoreCut.at(stated)
    theirs = known.cut or ScoreCut.at(0)
    if theirs.lowest > own.lowest and (stated is None or theirs.edge == "sharp"):
        cut, cause = theirs, f"{known.path} has no score under {theirs.lowest:.3g}"
    elif stated is None:
        cut, cause = own, f"{new.source} has no score under {own.lowest:.3g}"
    else:
        cut, cause = own, f"the results are cut at a score of {stated:g}"
    least, other = cut.at_least, min(own.lowest, theirs.lowest) if stated is None else 0
    if cut.edge == "few":  # a few scores may well be cut, however far apart they lie
        least, cut = cut.lowest, cut._replace(at_least=cut.lowest - _NEAR)
    if least > max(whole.min_score, other) and (cut.edge == "sharp" or test(whole, statistic)):
        if (alike := known.alarm(cut)) is None:
            # A reference that does not record its cut may have the same one.
            may_be_alike = known.cut is None and (_means(whole) >= cut.at_least).all()
            is_shown = cut.edge == "sharp" and cut.is_round and cut.lowest - cut.at_least < _EXACT
            is_sure = (is_shown or stated is not None) and not may_be_alike
            lacking = f"{cause}, and {known.path} has no reference for so high a cut."
            if _may_decide(cut, is_sure, whole, known, test):
                raise UqdetError(f"{lacking} Give results as --reference, or {_IF_ALIKE}")
            log_remarks([f"{lacking} The scores are compared as they are."])
        elif cut.edge == "sharp":
            log_remarks([f"{cause}, so both sides count scores from {alike.min_score:.3g}."])
            return alike
        elif _explains(alike, [statistic], test):
            if cut.edge == "thin":
                raise UqdetError(
                    f"{cause}, and the two sides differ only in the scores under that. It may be a cut or a shift. "
                    f"Give the cut as --min-score, or {_IF_ALIKE}"
                )
            doubt = f"{cause}, and too few detections to show whether it was cut."
            log_remarks([f"{doubt} Both sides count scores from {alike.min_score:.3g}. Give {_IF_ALIKE}"])
            return alike
    if known.cut is None and test(whole, statistic):
        _refuse_unrecorded_cut(new, whole, known.path, statistic, test)
    return whole


def _explains(alike: Alarm, statistics: list[Statistic], test: _Test) -> bool:
    """Whether none of the statistics has shifted under this alarm."""
    with suppress(UqdetError):  # too few frames have such scores, which no cut explains
        return not any(test(alike, statistic) for statistic in statistics)
    return False


def _may_decide(cut: ScoreCut, is_sure: bool, whole: Alarm, known: Reference, test: _Test) -> bool:
    """Whether a cut of the new results, for which there is no reference, may be what decides the verdict."""
    shift = test(whole, "score")
    if shift is None:
        # A cut may offset a fall of the scores, but then there are fewer of them.
        return is_sure or test(whole, "detections") is not None
    if not shift.higher:
        return False  # a cut neither lowers a frame's mean nor fills an empty frame
    # A frame whose mean reaches the cut keeps a detection, so no cut leaves more empty frames than these.
    nearest = known.alarm(cut._replace(at_least=0)) or whole
    means = [mean if mean is not None and mean >= cut.lowest else None for mean in nearest.reference["score"]]
    with suppress(UqdetError):
        shift = test(whole.model_copy(update={"reference": {"score": means}}), "score")
        return not (shift and shift.in_empty_frames and shift.higher)
    return True


def _refuse_unrecorded_cut(new: Detections, whole: Alarm, path: Path, statistic: Statistic, test: _Test) -> None:
    """Refuse a shift that a cut of the reference would explain, along with the scores and their number."""
    means = _means(whole)
    # No frame's mean lies under the cut.
    cuts = np.arange(whole.min_score + 0.01, means.min() if len(means) else 0, 0.01)
    alarms = [whole.model_copy(update={"min_score": float(cut)}) for cut in cuts]

    def is_as_high(alarm: Alarm) -> bool:
        values = np.array(alarm.values(new, "score"))
        return bool(np.isnan(values).all() or np.nanmean(values) >= means.mean())

    if not alarms or is_as_high(whole):
        return
    alarm = alarms[min(bisect.bisect(alarms, False, key=is_as_high), len(alarms) - 1)]
    if _explains(alarm, [statistic, "score", "detections"], test):
        raise UqdetError(
            f"{path} does not record where its results were cut, and a cut at about {alarm.min_score:.2f} would "
            f"explain how the new ones differ. Fit it again, or give {_IF_ALIKE}"
        )


def _means(alarm: Alarm) -> np.ndarray:
    """The mean score of each reference frame that has detections."""
    return np.array([mean for mean in alarm.reference["score"] if mean is not None])
