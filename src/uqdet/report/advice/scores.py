"""Whether a detector's score is the chance of being right, in plain words."""

from uqdet.report.blocks import Cell
from uqdet.report.results import Results
from uqdet.stats.tables import percent

NO_INTERVALS = "not judged, because intervals were turned off"
_MATTERS = 0.03
"""A smaller gap between score and precision is not called a fault."""
_CLOSE = 0.07
"""Scores are called well calibrated only if the interval rules out a gap this large."""


def score_finding(results: Results, variant: str) -> tuple[str, str]:
    """A verdict, and the sentences that back it."""
    subject = f"The scores of {results.title(variant)}"
    gaps = {
        band: results.cell("calibration", variant, "test", "score_minus_precision", band) for band in ("high", "low")
    }
    floor = results.calibration.min_score
    limit = max(results.calibration.high_score, floor)
    if not any(gap.known for gap in gaps.values()):
        return f"{subject} cannot be judged.", f"There are no detections with a score of {floor:g} or more to judge."
    sentences = []
    for band, which in {"high": f"of {limit:g} or more", "low": f"from {floor:g} to {limit:g}"}.items():
        if gaps[band].known:
            mean = results.cell("calibration", variant, "test", "mean_score", band).value
            right = abs(mean - gaps[band].value)
            sentences.append(f"Detections with a score {which} claim {mean:.0%} on average, and {right:.0%} are right.")
    error = results.cell("calibration", variant, "test", f"d_ece_from{percent(results.calibration.high_score)}")
    verdict = _verdict(gaps, error) if results.statistics.resamples else f"are {NO_INTERVALS}"
    return f"{subject} {verdict}.", " ".join([*sentences, _repair(results, variant)]).strip()


def _verdict(gaps: dict[str, Cell], error: Cell) -> str:
    gaps = {band: gap for band, gap in gaps.items() if gap.known}
    faults = {band: fault for band, gap in gaps.items() if (fault := _fault(gap))}
    if len(faults) == len(gaps) and len(set(faults.values())) == 1:
        return f"are {faults.popitem()[1]}"
    if faults:
        return "are " + ", and ".join(f"{fault} when {band}" for band, fault in faults.items())
    if error.low >= _MATTERS:
        return "are right on average, but too high in some ranges and too low in others"
    if all(gap.low > -_CLOSE and gap.high < _CLOSE for gap in gaps.values()):
        return "are well calibrated on average"
    return "cannot be judged on so few frames"


def _fault(gap: Cell) -> str:
    if gap.low > 0 and gap.value >= _MATTERS:
        return "overconfident"
    return "underconfident" if gap.high < 0 and gap.value <= -_MATTERS else ""


def _repair(results: Results, variant: str) -> str:
    raw, platt = (results.cell("repairs", variant, "test", "d_ece", method) for method in ("raw", "platt"))
    if not (raw.known and platt.known):
        return ""
    perfect = results.cell("repairs", variant, "test", "d_ece_perfect", "platt")
    return (
        f"Platt scaling takes the calibration error (D-ECE) from {raw.text} to {platt.text}, where perfect scores "
        f"would show {perfect.text}."
    )
