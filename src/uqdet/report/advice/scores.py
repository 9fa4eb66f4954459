"""Whether a detector's score is the chance of being right, in plain words."""

from uqdet.report.blocks import Cell
from uqdet.report.results import Results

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
    if not any(gap.known for gap in gaps.values()):
        return f"{subject} cannot be judged.", "There are no detections to judge them by."
    suffix = next(iter(results.distinct("calibration", "metric", r"d_ece_from[\d.]+"))).removeprefix("d_ece")
    limit = f"{float(suffix.removeprefix('_from')) / 100:g}"
    sentences: list[str] = []
    for band, which in {"high": f"Detections with a score of {limit} or more", "low": "The others"}.items():
        if gaps[band].known:
            mean = results.cell("calibration", variant, "test", "mean_score", band).value
            which = which if sentences or band == "high" else f"No score reaches {limit}. The detections"
            sentences.append(f"{which} claim {mean:.0%} on average, and {abs(mean - gaps[band].value):.0%} are right.")
    metric = f"d_ece{suffix}" if gaps["high"].known else "d_ece"
    error = results.cell("calibration", variant, "test", metric)
    return f"{subject} {_verdict(gaps, error)}.", " ".join([*sentences, _repair(results, variant, metric)]).strip()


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


def _repair(results: Results, variant: str, metric: str) -> str:
    raw, platt = (results.cell("repairs", variant, "test", metric, method) for method in ("raw", "platt"))
    if not (raw.known and platt.known):
        return ""
    perfect = results.cell("repairs", variant, "test", metric.replace("d_ece", "d_ece_perfect"), "platt")
    which = "the" if metric == "d_ece" else "the high scores'"
    return (
        f"Platt scaling takes {which} calibration error (D-ECE) from {raw.text} to {platt.text}, where perfect scores "
        f"would show {perfect.text}."
    )
