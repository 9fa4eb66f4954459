"""What does calibration achieve on frames that it was not fitted on?"""

from collections.abc import Iterable

import numpy as np

from uqdet.analysis.calibration import FEW_OUTCOMES, errors_when_perfect, high_score_errors, reliability, score_errors
from uqdet.analysis.inputs import Analysis, Inputs, Result
from uqdet.analysis.matching.fit_calibration import CalibrationSettings, fit_calibration, fit_conformal
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Calibration, Regression, Repairs, Shift, Statistics
from uqdet.calibration.boxes import Conformal, nonconformity
from uqdet.calibration.file import FittedCalibration
from uqdet.calibration.scores import METHODS
from uqdet.core.params import Params
from uqdet.metrics import box_scores
from uqdet.metrics.box_errors import FEW_MATCHES, NO_BOX_STD, BoxErrors
from uqdet.metrics.box_scores import NO_MATCHES
from uqdet.metrics.matched import MatchedDetections, class_slices, findings_on, object_slices
from uqdet.monitoring.alarm import STATISTICS, Alarm, alarm_rate
from uqdet.stats.estimate import POSITIVE, UNIT, Estimate
from uqdet.stats.findings import Findings
from uqdet.stats.tables import Tables, tabulate

CURVES = {"reliability_repaired": ["group", "score", "precision", "detections"], "alarm": ["group", "window", "fired"]}
_CURVE_BINS = 10


def repairs(
    runs: Iterable[Run], settings: CalibrationSettings, statistics: Statistics
) -> tuple[Tables, dict[str, FittedCalibration]]:
    """The tables, and each variant's fitted calibration."""
    everything, fitted = [], {}
    for run in runs:
        fitted[run.provenance.name] = fit_calibration(run, settings)
        everything.append(_analyse(run, fitted[run.provenance.name], settings))
    return tabulate(everything, statistics, CURVES), fitted


def _analyse(run: Run, fitted: FittedCalibration, settings: CalibrationSettings) -> Findings:
    findings = findings_on(*run.held_out.values())
    regression = settings.regression
    by_size = fit_conformal(BoxErrors.of(run.cal, regression.min_score), None, fitted.conformal.level)
    findings.add("val", "frames", len(run.fit.images), "fit")
    findings.add("val", "frames", len(run.cal.images), "cal")
    if fitted.box_scale is not None:
        findings.add("val", "box_scale", fitted.box_scale)
    if fitted.conformal.quantile is not None:
        findings.add("val", "conformal_quantile", fitted.conformal.quantile, fitted.conformal.unit)
    for split in (run.held_out[each.name] for each in run.labelled):
        errors = BoxErrors.of(split, regression.min_score)
        std = errors.std(floor=fitted.min_std)
        _add_scores(findings, split, fitted, settings)
        _add_scale(findings, errors, std, fitted.box_scale, regression.levels)
        if fitted.conformal.unit == "size":
            _add_conformal(findings, errors, errors.lengths, by_size)
        elif std is None:
            findings.skip({split.name: NO_BOX_STD}, "conformal_coverage")
        else:
            _add_conformal(findings, errors, std, fitted.conformal)
            _add_conformal(findings, errors, errors.lengths, by_size, "size_baseline")
    findings.skip(run.unusable, "d_ece", group="platt")
    findings.skip(run.unusable, "conformal_coverage")
    for split in run.held_out.values():
        if run.omits_empty_frames:
            alarm, images = fitted.alarm.without_empty_frames(split.detections)
            _add_alarm(findings, split.select(images), alarm, settings)
        else:
            _add_alarm(findings, split, fitted.alarm, settings)
    return findings


def _add_scores(
    findings: Findings, split: MatchedDetections, fitted: FittedCalibration, settings: CalibrationSettings
) -> None:
    rows, raw = split.judged(settings.calibration.min_score), score_errors(split, split.score, settings.calibration)
    for method in (None, *METHODS):
        if method is None:
            score, errors = split.score, raw
        elif fitted.scores is None:
            findings.skip({split.name: FEW_OUTCOMES}, *raw, group=method)
            continue
        else:
            score = fitted.scores.apply(split.score, split.detections.rows["label"], method)
            errors = score_errors(split, score, settings.calibration)
            errors |= {f"{metric}_minus_raw": errors[metric] - raw[metric] for metric in ("d_ece", "brier")}
        errors = errors | errors_when_perfect(split, score, settings.calibration)
        for metric, estimate in (errors | high_score_errors(split, score, settings.calibration)).items():
            add = findings.pooled if metric == "brier_minus_raw" else findings.add
            add(split.name, metric, estimate, method or "raw")
        curve = reliability(score[rows], split.match.correct[rows], _CURVE_BINS)
        findings.curve("reliability_repaired", split.name, group=method or "raw", **curve)


def _add_scale(
    findings: Findings, errors: BoxErrors, std: np.ndarray | None, scale: float | None, levels: list[float]
) -> None:
    split = errors.split
    if std is None or scale is None:
        reason = NO_BOX_STD if std is None else FEW_MATCHES
        findings.skip({split.name: reason}, "nll", group="scaled")
        return
    for group, factor in (("raw", 1.0), ("scaled", scale)):
        arguments = split.resamples, errors.frame, errors.residual, factor * std, errors.family
        for metric, estimate in box_scores.likelihood_and_coverage(*arguments, levels).items():
            findings.add(split.name, metric, estimate, group)
        findings.add(split.name, "interval_calibration_error", box_scores.interval_calibration_error(*arguments), group)


def _add_conformal(
    findings: Findings, errors: BoxErrors, units: np.ndarray, conformal: Conformal, group: str = ""
) -> None:
    """Without a `group`, slices too. Width is the gap between the inner and the outer box, averaged over the sides."""
    split, frame, resamples = errors.split, errors.frame, errors.split.resamples
    if conformal.quantile is None:
        reason = f"{conformal.frames} cal frames with a match are too few for level {conformal.level:g}"
        findings.skip({split.name: reason}, "conformal_coverage", "conformal_width", group=group)
        return
    inside = nonconformity(errors.residual, units) <= conformal.quantile
    width = 2 * conformal.quantile * units
    measures = {
        "conformal_width": width.mean(axis=1),
        "conformal_relative_width": (width / errors.lengths).mean(axis=1),
    }
    # The guarantee is for a random object of a random frame, so here each frame has the same weight.
    frames, counts = np.unique(frame, return_counts=True)
    per_frame = np.bincount(frame, inside)[frames] / counts
    low, high = conformal.chance_range(split.statistics.level)
    chance = f"without a shift, the luck of {conformal.frames} cal frames puts it between {low:.2f} and {high:.2f}"
    coverage = resamples.mean(frames, per_frame, NO_MATCHES, UNIT)
    findings.add(split.name, "conformal_coverage", coverage.noting(chance), group)
    for metric, values in measures.items():
        findings.add(split.name, metric, resamples.mean(frame, values, NO_MATCHES, POSITIVE), group)
    if group:
        return
    matched = np.isin(np.arange(len(split.objects)), errors.objects)
    slices = {"all_objects": np.ones_like(matched)} | class_slices(split, split.object_label) | object_slices(split)
    for name, objects in slices.items():
        rows = objects[errors.objects]
        findings.add(
            split.name, "conformal_coverage", resamples.mean(frame[rows], inside[rows], NO_MATCHES, UNIT), name
        )
        width_here = resamples.mean(frame[rows], measures["conformal_width"][rows], NO_MATCHES, POSITIVE)
        findings.add(split.name, "conformal_width", width_here, name)
        recall = resamples.mean(split.object_frame[objects], matched[objects], "there are no objects", UNIT)
        findings.add(split.name, "recall", recall, name)


def _add_alarm(findings: Findings, split: MatchedDetections, alarm: Alarm, settings: CalibrationSettings) -> None:
    windows = sorted(set(settings.repairs.windows))
    for statistic in STATISTICS:
        stream = alarm.values(split.detections, statistic)
        if stream is None or statistic not in alarm.reference:
            rates = [Estimate.missing(f"these frames give no {statistic}")] * len(windows)
        else:
            reference, rate = np.array(alarm.reference[statistic], float), settings.repairs.false_alarms
            rates = [alarm_rate(reference, stream, window, rate, split.statistics.seed) for window in windows]
        for window, estimate in zip(windows, rates, strict=True):
            findings.add(split.name, f"alarm_rate_{window}", estimate, statistic)
        known = {window: estimate.value for window, estimate in zip(windows, rates, strict=True) if estimate.known}
        findings.curve("alarm", split.name, group=statistic, window=list(known), fired=list(known.values()))


def _run(inputs: Inputs, params: Params) -> Result:
    settings = CalibrationSettings(
        params.get("repairs", Repairs),
        params.get("calibration", Calibration),
        params.get("regression", Regression),
        params.get("shift", Shift),
    )
    return Result(*repairs(inputs.runs(), settings, params.get("statistics", Statistics)))


ANALYSIS = Analysis(_run, CURVES)
