"""The metrics that papers print, as their authors' code computes them: LRP, LaECE₀, LaACE₀, PDQ and NLL per box."""

from collections.abc import Iterable

from uqdet.analysis.params import Regression, Statistics
from uqdet.analysis.shared.box_quality import split_pdq, split_probdet_nll
from uqdet.analysis.shared.lrp_errors import TAU, Scores, errors_at, fit_thresholds, optimal_errors
from uqdet.analysis.shared.matched import MatchedDetections, findings_on
from uqdet.analysis.shared.review import best_threshold
from uqdet.analysis.shared.run import Run
from uqdet.stats.findings import Findings
from uqdet.stats.tables import Tables, tabulate

CURVES: dict[str, list[str]] = {}
_HEADLINES = {"olrp", "lrp", "laece0", "laace0", "pdq", "nll_per_box"}
_NO_THRESHOLD = "no detection on the frames to fit on is right, so no threshold can be fitted"
_NONE_HELD_OUT = "the thresholds were fitted on all of these frames"


def literature(runs: Iterable[Run], settings: Regression, statistics: Statistics) -> Tables:
    return tabulate((_analyse(run, settings) for run in runs), statistics, CURVES)


def _analyse(run: Run, settings: Regression) -> Findings:
    findings = findings_on(*run.splits.values())
    findings.skip(run.unusable, *sorted(_HEADLINES))
    for split in run.labelled:
        _add(findings, split, optimal_errors(split))
    _add_at_class_thresholds(findings, run)
    _add_box_quality(findings, run, settings.pdq_min_score)
    return findings


def _add_at_class_thresholds(findings: Findings, run: Run) -> None:
    for tau, metrics in ((TAU, ["lrp"]), (0.0, ["laece0", "laace0"])):
        thresholds = fit_thresholds([run.fit, run.cal], tau)
        for name in (split.name for split in run.labelled):
            if not (thresholds >= 0).any():
                findings.skip({name: _NO_THRESHOLD}, *metrics)
            elif run.held_out[name].images.empty:
                findings.skip({name: _NONE_HELD_OUT}, *metrics)
            else:
                _add(findings, run.held_out[name], errors_at(run.held_out[name], thresholds, tau))


def _add_box_quality(findings: Findings, run: Run, given: float | None) -> None:
    """Every unlikely box is a whole false positive, so these need a threshold. One that is given costs no frames."""
    threshold = best_threshold(run.fit, 0) if given is None else given
    for whole in run.labelled:
        split = run.held_out[whole.name] if given is None else whole
        if threshold is None or split.images.empty:
            reason = _NO_THRESHOLD if threshold is None else _NONE_HELD_OUT
            findings.skip({split.name: f"{reason}; set regression.pdq_min_score"}, "pdq", "nll_per_box")
            continue
        scores = split_pdq(split, threshold) | {"nll_per_box": split_probdet_nll(split, threshold)}
        _add(findings, split, {(metric, ""): estimate for metric, estimate in scores.items()})
        findings.add(split.name, "pdq_threshold", threshold)


def _add(findings: Findings, split: MatchedDetections, scores: Scores) -> None:
    for (metric, group), estimate in scores.items():
        add = findings.headline if metric in _HEADLINES and not group else findings.add
        add(split.name, metric, estimate, group)
