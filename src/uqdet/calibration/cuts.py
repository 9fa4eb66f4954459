"""What a score cut does to a calibration: the results lack every detection under `min_score`."""

import numbers

from uqdet.calibration.fitted import FittedCalibration
from uqdet.core.errors import UqdetError, log_remarks, some

FIT_AGAIN = (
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
            f"a cut at {cut:g} would change its values. {FIT_AGAIN}"
        )
    if not fitted.thresholds or not (under := thresholds_under(fitted, cut)):
        return
    where = f"a cut at {cut:g} is above the threshold of {some(under)} in {source}"
    lower = f"Cut at {min(under.values())} or lower"
    if fitted.thresholds.goal == "miss_rate":
        raise UqdetError(f"{where}, so more objects would be missed than it promises. {lower}.")
    log_remarks([f"{where}. Their precision and recall will not be those that were measured. {lower} to get them."])


def thresholds_under(fitted: FittedCalibration, cut: float) -> dict[str, float]:
    by_class = fitted.thresholds.by_class if fitted.thresholds else {}
    return {name: score for name, score in by_class.items() if score < cut}


def require_stated_cut(fitted: FittedCalibration, source: str, min_score: float | None) -> None:
    """For a caller that sees one frame at a time, which cannot show a cut."""
    if min_score is None and fitted.reads_weaker:
        raise UqdetError(
            f"{source} reads each detection's weaker neighbours, so it holds only for detections that were cut at "
            f"{fitted.lowest_neighbour:.4g} or lower. State their cut as `min_score` (--min-score), or fit it again."
        )
