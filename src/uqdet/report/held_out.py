"""Which figures are on a part of the frames, because the other frames were fitted on, and the words that say so."""

from collections.abc import Callable, Iterable

from uqdet.report.results import Results
from uqdet.report.sections import (
    accuracy,
    calibration,
    claims,
    comparison,
    referral,
    regression,
    repairs,
    severity,
    shift,
    thresholds,
)
from uqdet.report.wording import listed

_ALL = "These figures"
GAINS = "The gains from a fitted calibration, threshold or model"
_SUBJECTS: dict[Callable[..., object], str] = {
    comparison.comparison: "The figures of LaECE0{and_pdq}",
    comparison.recommendation: GAINS,
    claims.claims: "Figures that rest on a fitted threshold, scale or model",
    calibration.beyond_score: _ALL,
    **dict.fromkeys([thresholds.thresholds, thresholds.threshold_curves], _ALL),
    **dict.fromkeys([referral.corrections, referral.correction_gains], _ALL),
    **dict.fromkeys(
        [
            shift.shift_subnets,
            shift.shift_backbone,
            shift.shift_others,
            shift.shift_named,
            shift.ks,
            shift.ks_floors,
            shift.ks_checks,
        ],
        "Any figures of the adjusted variance",
    ),
    regression.box_baselines: "The figures of the size baseline and of the two families",
    accuracy.lrp: "LRP, LaECE0 and LaACE0",
    accuracy.pdq: _ALL,
    **dict.fromkeys([repairs.score_repairs, repairs.reliability_repaired, repairs.score_repair_errors], _ALL),
    **dict.fromkeys([repairs.box_scale, repairs.conformal, repairs.conformal_slices], _ALL),
    **dict.fromkeys([repairs.alarm, repairs.alarm_rates], _ALL),
}
"""For each figure or table, what in it is scored on `Run.held_out`."""
_OF_CORRUPTIONS = " All but the mAP leave out the test frames that were set aside for fitting."


def held_out_frames(results: Results, variants: Iterable[str], splits: Iterable[str] = ("test",)) -> str:
    """The frames that were left to score on, as in "100 of the 200 test frames". Empty if none was fitted on."""
    variants, parts = list(variants), []
    for split in splits:
        having: dict[tuple[int, int], list[str]] = {}
        for name in variants:
            if counts := results.surveys[name].held_out.get(split):
                having.setdefault(counts, []).append(results.title(name))
        for (kept, total), titles in having.items():
            who = f" for {listed(titles)}" if len(titles) < len(variants) else ""
            parts.append(f"{kept:,} of the {total:,} {results.splits[split]} frames{who}")
    return listed(parts) if parts else ""


def on_a_part(results: Results, subject: str) -> str:
    """A sentence for a caption, which says that `subject` is on a part of the frames. Empty if it is on all."""
    frames = held_out_frames(results, results.variants, results.splits)
    return f" {subject} are on {frames}; the others were set aside for fitting." if frames else ""


def caption_on_a_part(results: Results, make: Callable[..., object]) -> str:
    """`on_a_part` for the figure or table that the function `make` returns."""
    if make in (severity.severity_curves, severity.severity_table):
        # A corruption has frames of its own, so the counts of the test split would be wrong here.
        return _OF_CORRUPTIONS if held_out_frames(results, results.variants) else ""
    if make not in _SUBJECTS:
        return ""
    # With a threshold that the user gives, PDQ fits nothing.
    is_pdq_fitted = any(
        results.cell("literature", name, "test", "pdq_frames").value
        < results.cell("accuracy", name, "test", "frames").value
        for name in results.variants
    )
    if make is accuracy.pdq and not is_pdq_fitted:
        return ""
    return on_a_part(results, _SUBJECTS[make].format(and_pdq=" and PDQ" if is_pdq_fitted else ""))
