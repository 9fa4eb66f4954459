"""Checks on a score cut: results that lack every detection under some score may break a calibration's promises."""

import numbers
from typing import TYPE_CHECKING

from uqdet.calibration.fitted import FittedCalibration
from uqdet.core.errors import UqdetError, log_remarks, some
from uqdet.core.score_cut import ScoreCut

if TYPE_CHECKING:
    from uqdet.tables.detections import Detections

_ENOUGH_FRAMES = 10
_FIT_AGAIN = (
    "Apply it first and filter afterwards, or fit it again: a new calibration gives the same values under any cut."
)


def require_allowed_cut(fitted: FittedCalibration, source: str, min_score: object) -> None:
    """Refuse a cut that would change the values of the detections that stay, or break a miss rate."""
    if isinstance(min_score, bool) or not isinstance(min_score, numbers.Real) or not 0 <= float(min_score) <= 1:
        raise UqdetError(f"min_score is {min_score!r:.40}. Give the score at which detections are cut, from 0 to 1.")
    cut = float(min_score)
    if fitted.reads_weaker and cut > fitted.lowest_neighbour:
        raise UqdetError(
            f"{source} reads each detection's weaker neighbours down to a score of {fitted.lowest_neighbour:.4g}, so "
            f"a cut at {cut:g} would change its values. {_FIT_AGAIN}"
        )
    if not fitted.thresholds or not (under := _thresholds_under(fitted, cut)):
        return
    where = f"a cut at {cut:g} is above the threshold of {some(under)} in {source}"
    lower = f"Cut at {min(under.values())} or lower"
    if fitted.thresholds.goal == "miss_rate":
        raise UqdetError(f"{where}, so more objects would be missed than it promises. {lower}.")
    log_remarks([f"{where}. Their precision and recall will not be those that were measured. {lower} to get them."])


def judge_unstated_cut(fitted: FittedCalibration, detections: "Detections") -> None:
    """Refuse results whose scores show a cut that `require_allowed_cut` would refuse. Warn if they only suggest it."""
    rows, seen = detections.rows, fitted.score_range
    at_least, lowest, edge = ScoreCut.of(rows["score"].dropna().to_numpy(float))
    if seen is None or (lowest <= seen.quartile and at_least <= seen.lowest):
        return
    if fitted.reads_weaker:
        harm = f"It reads each detection's weaker neighbours, so a cut changes its values. {_FIT_AGAIN}"
    elif fitted.thresholds and fitted.thresholds.goal == "miss_rate" and (under := _thresholds_under(fitted, lowest)):
        harm = f"A cut above the threshold of {some(under)} misses more objects than it promises. Cut lower."
    else:
        return
    message = (
        f"{detections.source} has no score under {lowest:.3g}, and the calibration was fitted on scores from "
        f"{seen.lowest:.3g}. {harm} If the results were cut lower, state that with --min-score."
    )
    # A thin edge is refused too: here a missed cut breaks a promise, and a refusal only asks for --min-score.
    if lowest > seen.quartile and edge != "few" and rows["image"].nunique() >= _ENOUGH_FRAMES:
        raise UqdetError(message)
    log_remarks([message])


def _thresholds_under(fitted: FittedCalibration, cut: float) -> dict[str, float]:
    """The classes whose threshold is below the cut, with their thresholds."""
    by_class = fitted.thresholds.by_class if fitted.thresholds else {}
    return {name: score for name, score in by_class.items() if score < cut}


def require_stated_cut(fitted: FittedCalibration, source: str, min_score: float | None) -> None:
    """Refuse a calibration that reads weaker neighbours unless the cut is stated. One frame cannot show a cut."""
    if min_score is None and fitted.reads_weaker:
        raise UqdetError(
            f"{source} reads each detection's weaker neighbours, so it holds only for detections that were cut at "
            f"{fitted.lowest_neighbour:.4g} or lower. State their cut as `min_score` (--min-score), or fit it again."
        )
