"""What do the repairs achieve on frames that they were not fitted on?"""

from collections.abc import Iterable

import numpy as np

from uqdet.analysis.box_errors import NO_DEVIATION, NO_MATCHES, BoxErrors
from uqdet.analysis.calibration import errors_when_perfect, reliability, score_errors
from uqdet.analysis.fit_repairs import RepairSettings, fit_conformal, fit_repairs
from uqdet.analysis.measures import box_scores
from uqdet.analysis.measures.alarm_rate import alarm_rate
from uqdet.analysis.run import Run
from uqdet.analysis.slices import class_slices, object_slices
from uqdet.analysis.split import Split
from uqdet.analysis.stats.estimate import POSITIVE, UNIT, Estimate
from uqdet.analysis.tables import Findings, Tables, tabulate
from uqdet.params.statistics import Statistics
from uqdet.repairs.alarm import STATISTICS, Alarm
from uqdet.repairs.boxes import MIN_MATCHES, Conformal, nonconformity
from uqdet.repairs.calibration_file import FittedRepairs
from uqdet.repairs.scores import METHODS, MIN_PER_OUTCOME

CURVES = {"reliability_repaired": ["group", "score", "precision", "detections"], "alarm": ["group", "window", "fired"]}
_CURVE_BINS = 10


def repairs(
    runs: Iterable[Run], settings: RepairSettings, statistics: Statistics
) -> tuple[Tables, dict[str, FittedRepairs]]:
    """The tables, and each variant's fitted repairs."""
    findings, fitted = [], {}
    for run in runs:
        fitted[run.provenance.name] = fit_repairs(run, settings)
        findings.append(_analyse(run, fitted[run.provenance.name], settings))
    return tabulate(findings, statistics, CURVES), fitted


def _analyse(run: Run, fitted: FittedRepairs, settings: RepairSettings) -> Findings:
    found = Findings(*run.held_out.values())
    regression = settings.regression
    by_size = fit_conformal(BoxErrors.of(run.cal, regression.min_score), None, fitted.conformal.level)
    found.add("val", "frames", len(run.fit.images), "fit")
    found.add("val", "frames", len(run.cal.images), "cal")
    if fitted.box_scale is not None:
        found.add("val", "box_scale", fitted.box_scale)
    if fitted.conformal.quantile is not None:
        found.add("val", "conformal_quantile", fitted.conformal.quantile, fitted.conformal.unit)
    for split in (run.held_out[each.name] for each in run.labelled):
        errors = BoxErrors.of(split, regression.min_score)
        std = errors.std(floor=fitted.min_std)
        _add_scores(found, split, fitted, settings)
        _add_scale(found, errors, std, fitted.box_scale, regression.levels)
        if fitted.conformal.unit == "size":
            _add_conformal(found, errors, errors.lengths, by_size)
        elif std is None:
            found.skip({split.name: NO_DEVIATION}, "conformal_coverage")
        else:
            _add_conformal(found, errors, std, fitted.conformal)
            _add_conformal(found, errors, errors.lengths, by_size, "size_baseline")
    found.skip(run.unusable, "d_ece", group="platt")
    found.skip(run.unusable, "conformal_coverage")
    for split in run.held_out.values():
        if run.omits_empty_frames:
            alarm, images = fitted.alarm.without_empty_frames(split.detections)
            _add_alarm(found, split.select(images), alarm, settings)
        else:
            _add_alarm(found, split, fitted.alarm, settings)
    return found


def _add_scores(found: Findings, split: Split, fitted: FittedRepairs, settings: RepairSettings) -> None:
    rows, raw = split.judged(settings.calibration.min_score), score_errors(split, split.score, settings.calibration)
    for method in (None, *METHODS):
        if method is None:
            score, errors = split.score, raw
        elif fitted.scores is None:
            reason = f"the fit frames have fewer than {MIN_PER_OUTCOME} right or wrong detections"
            found.skip({split.name: reason}, *raw, group=method)
            continue
        else:
            score = fitted.scores.apply(split.score, split.detections.rows["label"], method)
            errors = score_errors(split, score, settings.calibration)
            errors |= {f"{metric}_minus_raw": errors[metric] - raw[metric] for metric in ("d_ece", "brier")}
        for metric, estimate in (errors | errors_when_perfect(split, score, settings.calibration)).items():
            found.add(split.name, metric, estimate, method or "raw")
        curve = reliability(score[rows], split.match.correct[rows], _CURVE_BINS)
        found.curve("reliability_repaired", split.name, group=method or "raw", **curve)


def _add_scale(
    found: Findings, errors: BoxErrors, std: np.ndarray | None, scale: float | None, levels: list[float]
) -> None:
    split = errors.split
    if std is None or scale is None:
        reason = (
            NO_DEVIATION if std is None else f"the fit frames have fewer than {MIN_MATCHES} matches, or no box error"
        )
        found.skip({split.name: reason}, "nll", group="scaled")
        return
    for group, factor in (("raw", 1.0), ("scaled", scale)):
        arguments = split.resamples, errors.frame, errors.residual, factor * std, errors.family
        for metric, estimate in box_scores.likelihood_and_coverage(*arguments, levels).items():
            found.add(split.name, metric, estimate, group)
        found.add(split.name, "interval_calibration_error", box_scores.interval_calibration_error(*arguments), group)


def _add_conformal(
    found: Findings, errors: BoxErrors, units: np.ndarray, conformal: Conformal, group: str = ""
) -> None:
    """Without a `group`, slices too. Width is the gap between the inner and the outer box, averaged over the sides."""
    split, frame, resamples = errors.split, errors.frame, errors.split.resamples
    if conformal.quantile is None:
        reason = f"{conformal.frames} cal frames with a match are too few for level {conformal.level:g}"
        found.skip({split.name: reason}, "conformal_coverage", "conformal_width", group=group)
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
    found.add(split.name, "conformal_coverage", coverage.noting(chance), group)
    for metric, values in measures.items():
        found.add(split.name, metric, resamples.mean(frame, values, NO_MATCHES, POSITIVE), group)
    if group:
        return
    matched = np.isin(np.arange(len(split.objects)), errors.objects)
    slices = {"all_objects": np.ones_like(matched)} | class_slices(split, split.object_label) | object_slices(split)
    for name, objects in slices.items():
        rows = objects[errors.objects]
        found.add(split.name, "conformal_coverage", resamples.mean(frame[rows], inside[rows], NO_MATCHES, UNIT), name)
        width_here = resamples.mean(frame[rows], measures["conformal_width"][rows], NO_MATCHES, POSITIVE)
        found.add(split.name, "conformal_width", width_here, name)
        recall = resamples.mean(split.object_frame[objects], matched[objects], "there are no objects", UNIT)
        found.add(split.name, "recall", recall, name)


def _add_alarm(found: Findings, split: Split, alarm: Alarm, settings: RepairSettings) -> None:
    windows = sorted(set(settings.repairs.windows))
    for statistic in STATISTICS:
        stream = alarm.values(split.detections, statistic)
        if stream is None or statistic not in alarm.reference:
            rates = [Estimate.missing(f"these frames give no {statistic}")] * len(windows)
        else:
            reference, rate = np.array(alarm.reference[statistic], float), settings.repairs.false_alarms
            rates = [alarm_rate(reference, stream, window, rate, split.statistics.seed) for window in windows]
        for window, estimate in zip(windows, rates, strict=True):
            found.add(split.name, f"alarm_rate_{window}", estimate, statistic)
        known = {window: estimate.value for window, estimate in zip(windows, rates, strict=True) if estimate.known}
        found.curve("alarm", split.name, group=statistic, window=list(known), fired=list(known.values()))
