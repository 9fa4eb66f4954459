"""Do the two kinds of uncertainty behave as Kendall and Gal say, and how many passes does it take?"""

from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np

from uqdet.analysis.calibration import score_errors
from uqdet.analysis.inputs import Analysis, Inputs, Result, analysis
from uqdet.analysis.matching.average_precision import class_aps, split_map, weighted_ap
from uqdet.analysis.matching.run import SCORED, Run
from uqdet.analysis.matching.uncertainty_parts import relative_box_variance, uncertainty_parts
from uqdet.analysis.params import Calibration, Epistemic, Statistics
from uqdet.core.boxes import box_lengths
from uqdet.core.params import Params
from uqdet.metrics.average_precision import noted_mean_ap
from uqdet.metrics.box_errors import NO_BOX_STD, BoxErrors
from uqdet.metrics.box_scores import NO_MATCHES
from uqdet.metrics.calibration_error import NO_DETECTIONS
from uqdet.metrics.matched import MatchedDetections, findings_on
from uqdet.metrics.ranking import REMOVED, Sparsification
from uqdet.stats.estimate import POSITIVE, Estimate
from uqdet.stats.findings import Findings
from uqdet.stats.tables import Tables, tabulate

CURVES = {
    "passes": ["group", "passes", "value"],
    "fractions": ["group", "fraction", "value"],
    "sparsification": ["group", "removed", "error"],
}
_BOX_PARTS = ("aleatoric_variance", "epistemic_variance")

AfterPasses = Callable[[str], Iterable[tuple[int, MatchedDetections]]]
"""For a variant's name, its test split after each number of passes. 0 is one pass with dropout off."""
Fractions = Callable[[str], Iterable[tuple[float, Run]]]
"""For a variant's name, the same model trained on each share of the data, in rising order."""


def epistemic(
    runs: Iterable[Run],
    settings: Epistemic,
    calibration: Calibration,
    statistics: Statistics,
    after_passes: AfterPasses = lambda _: (),
    fractions: Fractions = lambda _: (),
) -> Tables:
    everything = []
    for run in runs:
        findings = findings_on(*run.splits.values())
        _add_parts(findings, run)
        if settings.sparsification:
            for split in run.labelled:
                _add_box_sparsification(findings, split)
                _add_score_sparsification(findings, split, calibration.min_score)
        _add_passes(findings, run.splits["test"], after_passes(run.provenance.name), calibration)
        _add_fractions(findings, run, fractions(run.provenance.name))
        everything.append(findings)
    return tabulate(everything, statistics, CURVES)


def _means(split: MatchedDetections, rows: np.ndarray, reason: str = NO_MATCHES) -> dict[str, Estimate]:
    frame = split.frame[rows]
    return {
        name: split.resamples.mean(frame, values[rows], reason, POSITIVE)
        for name, values in uncertainty_parts(split).items()
    }


def _add_parts(findings: Findings, run: Run) -> None:
    """Add the mean of each kind of uncertainty, and its ratio between each shift and the test frames.

    One mean is over the matched detections. Another is over all, and also moves with the share of false ones.
    """
    for group in ("", "all_detections"):
        means = {split.name: _group_means(split, group) for split in run.labelled}
        for name, parts in means.items():
            findings.add_all(name, parts, group)
        for shift in run.shifts if "test" in means else ():
            clean = _group_means(run.reference(shift), group) if shift in run.references else means["test"]
            for metric, on_test in clean.items():
                absent = Estimate.missing(run.unusable.get(shift, f"the {shift} frames have no {metric}"))
                add = findings.pooled if metric in _BOX_PARTS and not group else findings.add
                add(shift, f"{metric}_over_test", means.get(shift, {}).get(metric, absent) / on_test, group)


def _group_means(split: MatchedDetections, group: str) -> dict[str, Estimate]:
    return _means(split, split.judged(0), NO_DETECTIONS) if group else _means(split, split.match.correct)


def _add_box_sparsification(findings: Findings, split: MatchedDetections) -> None:
    """Sparsification of box errors. They are relative to the box, since in pixels they mostly follow its size."""
    errors, total = BoxErrors.of(split), relative_box_variance(split)
    if total is None or not len(errors.rows):
        findings.skip(
            {split.name: NO_BOX_STD if total is None else NO_MATCHES}, "box_ause", "box_error_drop", group="total"
        )
        return
    criteria = {
        "aleatoric": relative_box_variance(split, "aleatoric"),
        "epistemic": relative_box_variance(split, "epistemic"),
        "total": total,
        "score": -split.score,
        "size": -box_lengths(split.boxes)[:, :2].prod(axis=1),
    }
    error = (np.abs(errors.residual) / box_lengths(split.object_boxes[errors.objects])).mean(axis=1)
    _add_sparsification(findings, split, "box", errors.rows, error, criteria)


def _add_score_sparsification(findings: Findings, split: MatchedDetections, min_score: float) -> None:
    rows, parts = split.judged(min_score), uncertainty_parts(split)
    if len(rows):
        criteria = {name: parts.get(name) for name in ("expected_entropy", "mutual_information", "entropy")}
        _add_sparsification(findings, split, "score", rows, (split.score - split.match.correct)[rows] ** 2, criteria)


def _add_sparsification(
    findings: Findings,
    split: MatchedDetections,
    task: str,
    rows: np.ndarray,
    error: np.ndarray,
    criteria: dict[str, np.ndarray | None],
) -> None:
    keys = {name: values[rows] for name, values in criteria.items() if values is not None} | {"oracle": error}
    curves = {name: Sparsification.of(split.resamples, split.frame[rows], key, error) for name, key in keys.items()}
    for name, curve in curves.items():
        add = findings.pooled if name == "total" else findings.add
        add(split.name, f"{task}_error_drop", curve.drop_at_half(), name)
        if name != "oracle":
            findings.add(split.name, f"{task}_ause", curve.ause(curves["oracle"]), name)
        if split.name == "test":
            findings.curve(
                "sparsification", split.name, group=f"{task}:{name}", removed=REMOVED, error=curve.errors[:, 0]
            )


def _add_passes(
    findings: Findings,
    test: MatchedDetections,
    by_passes: Iterable[tuple[int, MatchedDetections]],
    calibration: Calibration,
) -> None:
    plain = None
    for passes, split in by_passes:
        metrics = {"map": split_map(split)} | score_errors(split, split.score, calibration)
        for metric, estimate in metrics.items():
            findings.add("test", metric, estimate, f"passes:{passes}")
            findings.curve("passes", "test", group=metric, passes=[passes], value=[estimate.value])
        if passes == 0:
            plain = metrics["map"]
            findings.pooled("test", "map_minus_plain", split_map(test) - plain)
        elif plain is not None:
            findings.add("test", "map_minus_plain", metrics["map"] - plain, f"passes:{passes}")


def _add_fractions(findings: Findings, full: Run, fractions: Iterable[tuple[float, Run]]) -> None:
    groups: list[str] = []
    for fraction, run in fractions:
        group = f"fraction:{fraction:g}"
        groups.append(f"{group}:{run.provenance.name}" if group in groups else group)
        for split in run.labelled:
            _add_fraction(findings, split, fraction, groups[-1])
            for metric, ratio in _ratios(split, full.splits[split.name]).items():
                add = findings.pooled if metric in _BOX_PARTS else findings.add
                add(split.name, f"{metric}_over_full", ratio, groups[-1])
    for split in full.labelled if groups else ():
        if split.name in SCORED:  # a model on less data is not run on the named shifts
            _add_fraction(findings, split, 1.0, "fraction:1")


def _add_fraction(findings: Findings, split: MatchedDetections, fraction: float, group: str) -> None:
    aps = class_aps(split, split.match)
    findings.add(split.name, "weighted_ap", weighted_ap(split, aps), group)
    for metric, estimate in ({"map": noted_mean_ap(aps)} | _means(split, split.match.correct)).items():
        findings.add(split.name, metric, estimate, group)
        findings.curve("fractions", split.name, group=metric, fraction=[fraction], value=[estimate.value])


def _ratios(part: MatchedDetections, full: MatchedDetections) -> dict[str, Estimate]:
    """Each kind of uncertainty of a model on less data, over the full model's.

    Only the objects that both match count, since the better model also finds harder ones.
    """
    if part.fingerprint != full.fingerprint:
        return dict.fromkeys(_BOX_PARTS, Estimate.missing("the two models saw other frames"))
    both = np.intersect1d(part.match.object[part.match.correct], full.match.object[full.match.correct])
    mine, theirs = (
        _means(split, np.isin(split.match.object, both), "no object is matched by both") for split in (part, full)
    )
    caution = "two training runs differ by chance too, which only replicates can measure"
    return {name: (mine[name] / theirs[name]).noting(caution) for name in mine if name in theirs}


@analysis("epistemic")
class _Epistemic(Analysis):
    curves = CURVES
    fits = False

    def run(self, inputs: Inputs, params: Params) -> Result:
        runs = chain(inputs.runs(), inputs.lone_studies())
        settings = params.get("epistemic", Epistemic), params.get("calibration", Calibration)
        return Result(
            epistemic(runs, *settings, params.get("statistics", Statistics), inputs.after_passes, inputs.fractions)
        )
