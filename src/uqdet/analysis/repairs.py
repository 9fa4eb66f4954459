"""What does the calibrator achieve on frames that it was not fitted on, and what do its simple rivals?

The group `calibrated`, and for conformal boxes the empty group, is what the saved calibration gives.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from uqdet.analysis import best_f1
from uqdet.analysis.calibration import FEW_OUTCOMES, errors_when_perfect, high_score_errors, reliability, score_errors
from uqdet.analysis.inputs import Analysis, Inputs, Result, analysis
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Calibration, Regression, Repairs, Shift, Statistics
from uqdet.calibration.calibrator import Calibrator, fit_matched
from uqdet.calibration.conformal import coverage_range, fit_conformal, sequences_of
from uqdet.calibration.features import DetectionArrays
from uqdet.calibration.fitted import NEEDS_STD, FittedCalibration
from uqdet.calibration.parts import PLAIN_MAPS, Conformal
from uqdet.core.params import Params
from uqdet.core.variants import BoxFamily
from uqdet.metrics import box_scores
from uqdet.metrics.box_errors import FEW_MATCHES, NO_BOX_STD, BoxErrors, fit_scale
from uqdet.metrics.box_scores import NO_MATCHES
from uqdet.metrics.matched import MatchedDetections, class_slices, findings_on, object_slices
from uqdet.monitoring.alarm import alarm_rate
from uqdet.monitoring.reference import STATISTICS, Alarm, in_sequences
from uqdet.stats.estimate import POSITIVE, UNIT, Estimate
from uqdet.stats.findings import Findings
from uqdet.stats.tables import tabulate

CURVES = {"reliability_repaired": ["group", "score", "precision", "detections"], "alarm": ["group", "window", "fired"]}
CURVES |= best_f1.CURVES
_CURVE_BINS = 10


def repairs(inputs: Inputs, params: Params) -> Result:
    everything, calibrators = [], {}
    for run in inputs.runs():
        calibrator = fit_matched(Calibrator(**calibrator_settings(params)), run.val, params.get("shift", Shift))
        calibrators[run.provenance.name] = calibrator
        everything.append(_analyse(run, calibrator.fitted, params))
    return Result(tabulate(everything, params.get("statistics", Statistics), CURVES), calibrators)


def calibrator_settings(params: Params) -> dict[str, Any]:
    """The arguments of `Calibrator` that params.yaml changes from their defaults."""
    own, defaults = params.get("repairs", Repairs), dict(Calibrator().settings)
    settings = {
        "level": own.conformal_level,
        "iou": params.get("statistics", Statistics).iou,
        "min_per_class": own.min_per_class,
        "min_std": params.get("regression", Regression).min_std,
    }
    return {key: value for key, value in settings.items() if value != defaults[key]}


def _analyse(run: Run, fitted: FittedCalibration, params: Params) -> Findings:
    findings = findings_on(*run.held_out.values())
    _add_choices(findings, run, fitted)
    best_f1.add_thresholds(findings, run)
    on_val = BoxErrors.of(run.val)
    matches = DetectionArrays.of(run.val.detections, fitted.min_std).take(on_val.rows)
    size_scale = fit_scale(on_val.residual, on_val.lengths, "laplace")
    to_cover = on_val.residual, fitted.conformal.level, sequences_of(run.val, on_val.frame)
    rivals = {"size_baseline": fit_conformal(replace(matches, std=None), *to_cover)}
    if fitted.box_scale:
        rivals["scaled"] = fit_conformal(matches, *to_cover)
    for split in (run.held_out[each.name] for each in run.labelled):
        found, errors = DetectionArrays.of(split.detections, fitted.min_std), BoxErrors.of(split)
        prepared = None if fitted.needs_std and found.std is None else fitted.prepared(found, errors.rows)
        _add_scores(findings, errors, found, prepared, fitted, params.get("calibration", Calibration))
        if prepared is None:
            findings.skip({split.name: NEEDS_STD}, "nll", group="calibrated")
            findings.skip({split.name: NEEDS_STD}, "conformal_coverage")
            continue
        _add_stds(findings, errors, prepared, fitted, size_scale, params.get("regression", Regression))
        for group, conformal in ({"": fitted.conformal} | rivals).items():
            add_conformal(findings, errors, conformal.units(prepared), conformal, group, fitted.sequences)
    findings.skip(run.unusable, "d_ece", group="platt")
    findings.skip(run.unusable, "conformal_coverage")
    for split in run.held_out.values():
        if reason := run.uncovered.get(split.name):
            rates = [f"alarm_rate_{window}" for window in params.get("repairs", Repairs).windows]
            findings.skip({split.name: reason}, *rates, group="score")
            continue
        alarm = fitted.alarm
        if run.omits_empty_frames:
            alarm, images = alarm.without_empty_frames(split.detections, split.sequences)
            split = split.select(images)
        add_alarm(findings, split, alarm, params.get("repairs", Repairs))
    return findings


def _add_choices(findings: Findings, run: Run, fitted: FittedCalibration) -> None:
    """Add what the calibrator fitted. A choice is a row whose value is 1, and whose group names what was chosen."""
    for group, split in {"": run.val, "fit": run.fit, "cal": run.cal}.items():
        findings.add("val", "frames", len(split.images), group)
    findings.add("val", "conformal_frames", fitted.conformal.frames)
    if fitted.scores:
        findings.add("val", "score_map", 1, fitted.score_map)
    sources = {"learned": fitted.box_model, "scaled": fitted.box_scale, "size_baseline": fitted.size_scale}
    if source := next((name for name, part in sources.items() if part), None):
        findings.add("val", "box_std", 1, source)
    if fitted.box_scale is not None:
        findings.add("val", "box_scale", fitted.box_scale)
    if fitted.conformal.quantile is not None:
        findings.add("val", "conformal_quantile", fitted.conformal.quantile, fitted.conformal.unit)


def _add_scores(
    findings: Findings,
    matched: BoxErrors,
    found: DetectionArrays,
    matches: DetectionArrays | None,
    fitted: FittedCalibration,
    settings: Calibration,
) -> None:
    """Add the errors of the raw and the calibrated scores.

    `matches` are the right detections with their features, or None if the calibration refuses these detections.
    """
    split = matched.split
    rows, scores = split.judged(settings.min_score), {"raw": split.score}
    if fitted.scores:
        scores |= {name: fitted.scores.chance(found, name) for name in PLAIN_MAPS}
    if fitted.match_model and matches is not None:
        scores["learned"] = split.score.copy()  # only `rows` are scored, and features take time
        wrong = rows[~split.match.correct[rows]]
        scores["learned"][wrong] = fitted.chance(fitted.prepared(found, wrong, of_sides=False), "learned")
        scores["learned"][matched.rows] = fitted.chance(matches, "learned")
    errors = {name: score_errors(split, score, settings) for name, score in scores.items()}
    for name, score in scores.items():
        if name != "raw":
            errors[name] |= {f"{key}_minus_raw": errors[name][key] - errors["raw"][key] for key in ("d_ece", "brier")}
        errors[name] |= errors_when_perfect(split, score, settings) | high_score_errors(split, score, settings)
    for group in ("raw", "calibrated", *PLAIN_MAPS):
        name = fitted.score_map if group == "calibrated" else group
        if name not in scores or (matches is None and group == "calibrated"):
            reason = NEEDS_STD if fitted.scores else FEW_OUTCOMES
            findings.skip({split.name: reason}, "d_ece", "laece", "brier", group=group)
            continue
        for metric, estimate in errors[name].items():
            (findings.pooled if metric == "brier_minus_raw" else findings.add)(split.name, metric, estimate, group)
        curve = reliability(scores[name][rows], split.match.correct[rows], _CURVE_BINS)
        findings.curve("reliability_repaired", split.name, group=group, **curve)


def _add_stds(
    findings: Findings,
    errors: BoxErrors,
    matches: DetectionArrays,
    fitted: FittedCalibration,
    size_scale: float | None,
    settings: Regression,
) -> None:
    split, rows = errors.split, matches.score >= settings.min_score
    stds: dict[str, tuple[np.ndarray, BoxFamily]] = {}
    if size_scale and (std := fitted.std(matches)) is not None and fitted.box_family:
        stds |= {"calibrated": (std, fitted.box_family), "size_baseline": (size_scale * errors.lengths, "laplace")}
    else:
        findings.skip({split.name: FEW_MATCHES}, "nll", group="calibrated")
    if matches.std is not None and fitted.box_scale:
        stds |= {"raw": (matches.std, errors.family), "scaled": (fitted.box_scale * matches.std, errors.family)}
    else:
        findings.skip({split.name: NO_BOX_STD if matches.std is None else FEW_MATCHES}, "nll", group="scaled")
    for group, (std, family) in stds.items():
        arguments = split.resamples, errors.frame[rows], errors.residual[rows], std[rows], family
        findings.add_all(split.name, box_scores.likelihood_and_coverage(*arguments, settings.levels), group)
        findings.add(split.name, "interval_calibration_error", box_scores.interval_calibration_error(*arguments), group)
    if "calibrated" in stds:
        own, by_size = (findings.estimates[split.name, "nll", group] for group in ("calibrated", "size_baseline"))
        findings.headline(split.name, "nll_minus_size_baseline", own - by_size, "calibrated")


def add_conformal(
    findings: Findings, errors: BoxErrors, units: np.ndarray, conformal: Conformal, group: str, sequences: int | None
) -> None:
    """Add the coverage and the width of conformal boxes, and for the empty `group` those of each slice too.

    The width is the sides' mean gap between the inner and the outer box.
    """
    split, frame, resamples = errors.split, errors.frame, errors.split.resamples
    if conformal.quantile is None:
        seen = f"{sequences} fitting sequences" if sequences else f"{conformal.frames} fitting frames with a match"
        reason = f"{seen} are too few for level {conformal.level:g}"
        findings.skip({split.name: reason}, "conformal_coverage", "conformal_width", group=group)
        return
    inside = np.abs(errors.residual / units).max(axis=1) <= conformal.quantile
    width = 2 * conformal.quantile * units
    pixels, relative = width.mean(axis=1), (width / errors.lengths).mean(axis=1)
    if sequences:
        coverage = resamples.mean(frame, inside, NO_MATCHES, UNIT)
        luck = "the boxes leave room for how much the fitting sequences differ, so they often cover more"
    else:
        # The guarantee is for a random object of a random frame, so here each frame has the same weight.
        frames, counts = np.unique(frame, return_counts=True)
        coverage = resamples.mean(frames, np.bincount(frame, inside)[frames] / counts, NO_MATCHES, UNIT)
        low, high = coverage_range(conformal, split.statistics.level)
        luck = f"without a shift, the luck of {conformal.frames} fitting frames puts it from {low:.2f} to {high:.2f}"
    findings.add(split.name, "conformal_coverage", coverage.noting(luck), group)
    for metric, values in {"conformal_width": pixels, "conformal_relative_width": relative}.items():
        findings.add(split.name, metric, resamples.mean(frame, values, NO_MATCHES, POSITIVE), group)
    if group:
        return
    matched = np.isin(np.arange(len(split.objects)), errors.objects)
    slices = {"all_objects": np.ones_like(matched)} | class_slices(split, split.object_label) | object_slices(split)
    for name, objects in slices.items():
        rows = objects[errors.objects]
        of_slice = {
            "conformal_coverage": resamples.mean(frame[rows], inside[rows], NO_MATCHES, UNIT),
            "conformal_width": resamples.mean(frame[rows], pixels[rows], NO_MATCHES, POSITIVE),
            "recall": resamples.mean(split.object_frame[objects], matched[objects], "there are no objects", UNIT),
        }
        findings.add_all(split.name, of_slice, name)


def add_alarm(findings: Findings, split: MatchedDetections, alarm: Alarm, settings: Repairs) -> None:
    windows, ordered = sorted(set(settings.windows)), in_sequences(split.detections.frames["image"], split.sequences)
    seed = split.statistics.seed if split.sequences.independent else None
    for statistic in STATISTICS:
        stream = alarm.values(split.detections, statistic)
        if stream is None or statistic not in alarm.reference:
            rates = [Estimate.missing(f"these frames give no {statistic}")] * len(windows)
        else:
            reference, new = alarm.series(statistic), [stream[each] for each in ordered]
            rates = [alarm_rate(reference, new, window, settings.false_alarms, seed) for window in windows]
        for window, estimate in zip(windows, rates, strict=True):
            findings.add(split.name, f"alarm_rate_{window}", estimate, statistic)
        known = {window: estimate.value for window, estimate in zip(windows, rates, strict=True) if estimate.known}
        findings.curve("alarm", split.name, group=statistic, window=list(known), fired=list(known.values()))


@analysis("repairs")
class _Repairs(Analysis):
    curves = CURVES

    def run(self, inputs: Inputs, params: Params) -> Result:
        return repairs(inputs, params)
