"""Is a score the chance that its detection is right, and does variance add anything to it?"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from uqdet.analysis.inputs import Analysis, Inputs, Result, analysis
from uqdet.analysis.matching.run import Run, backbone_twin
from uqdet.analysis.params import Calibration, Statistics
from uqdet.analysis.scores import Score, named_scores, scores_for
from uqdet.calibration.features import logit
from uqdet.core.params import Params
from uqdet.metrics.calibration_error import NO_DETECTIONS, Forecasts, calibration_error, error_when_perfect, score_bin
from uqdet.metrics.matched import MatchedDetections, class_slices, detection_slices, findings_on
from uqdet.metrics.ranking import aurc, auroc, min_uncertainty_error
from uqdet.stats.estimate import MIN_FRAMES, POSITIVE, UNIT, Estimate, divide
from uqdet.stats.findings import Contrast, Findings
from uqdet.stats.logistic import MIN_PER_OUTCOME, Logistic, can_fit
from uqdet.stats.resampling import frames_by_key
from uqdet.stats.tables import Tables, percent, tabulate

GAINS = ("log_loss_gain", "auroc_gain")
FEW_OUTCOMES = f"the fit frames have fewer than {MIN_PER_OUTCOME} right or wrong detections"
CURVES = {
    "reliability": ["score", "precision", "detections"],
    "score_variance": ["score", "variance", "variance_std", "detections"],
    "risk_coverage": ["group", "coverage", "risk"],
}
_COVERAGES = np.linspace(0.05, 1, 20)
_BANDS = ((0.2, 0.4), (0.4, 0.6))
"""Ranges of the score, on either side of where the thesis finds overconfidence turn into underconfidence."""
_MIDDLE = 0.4, 0.6
"""The scores at which dropout varies most, and where the thesis compares its places."""


def gain_beyond_score(
    fit: MatchedDetections, scored: MatchedDetections, uncertainty: Score, min_score: float
) -> dict[str, Estimate]:
    """How much an uncertainty adds to the score in telling right from wrong detections, as GAINS.

    A logistic model is fitted on `fit` with the uncertainty and without it, and both are scored on `scored`.
    """
    fit_rows, rows = fit.judged(min_score), scored.judged(min_score)
    outcome, correct = fit.match.correct[fit_rows], scored.match.correct[rows]
    if (fitted := uncertainty.of(fit)) is None or uncertainty.of(scored) is None:
        return dict.fromkeys(GAINS, Estimate.missing(uncertainty.reason(fit if fitted is None else scored)))
    if not can_fit(outcome):
        return dict.fromkeys(GAINS, Estimate.missing(FEW_OUTCOMES))
    fit_features = _features(fit, fit_rows, uncertainty, fitted[fit_rows])
    features = _features(scored, rows, uncertainty, fitted[fit_rows])
    without = Logistic(fit_features[:, 1:], outcome).log_odds(features[:, 1:])
    having = Logistic(fit_features, outcome).log_odds(features)
    resamples, frame, sign = scored.resamples, scored.frame[rows], np.where(correct, -1, 1)
    saved = np.logaddexp(0, sign * without) - np.logaddexp(0, sign * having)
    return {
        "log_loss_gain": resamples.mean(frame, saved, NO_DETECTIONS),
        "auroc_gain": auroc(resamples, frame, having, correct) - auroc(resamples, frame, without, correct),
    }


def _features(split: MatchedDetections, rows: np.ndarray, uncertainty: Score, fitted: np.ndarray) -> np.ndarray:
    """The logistic model's inputs. The first column is the uncertainty, and the model without it gets the others.

    Those are a cubic in the score's logit and log s(1 - s), so that a variance which only mirrors the score gains
    nothing.
    """
    odds = logit(split.score[rows])
    given = [odds, odds**2, odds**3, -np.logaddexp(0, odds) - np.logaddexp(0, -odds)]
    return np.column_stack([*uncertainty.features(split, rows, fitted), *given])


def calibration(
    runs: Iterable[Run], settings: Calibration, statistics: Statistics, added: Sequence[Score] = ()
) -> Tables:
    results = [(run.provenance, _analyse(run, settings, added)) for run in runs]
    for model, findings in results:
        twin = backbone_twin(model, (other for other, _ in results))
        if (key := ("test", "mid_score_std", "")) in findings.estimates and twin:
            findings.contrasts.append(Contrast(key, key, "backbone", twin))
    return tabulate((findings for _, findings in results), statistics, CURVES)


def score_errors(split: MatchedDetections, score: np.ndarray, settings: Calibration) -> dict[str, Estimate]:
    """D-ECE, LaECE and the Brier score of `score`, which has one entry per detection of the split."""
    plain, located = _forecasts(split, score, settings)
    return {
        "d_ece": calibration_error(split.resamples, plain, settings.bins),
        "laece": _noting_classes(calibration_error(split.resamples, located, settings.laece_bins), split, settings),
        "brier": split.resamples.mean(plain.frame, (plain.score - plain.target) ** 2, NO_DETECTIONS, UNIT),
    }


def errors_when_perfect(split: MatchedDetections, score: np.ndarray, settings: Calibration) -> dict[str, Estimate]:
    plain, located = _forecasts(split, score, settings)
    return {
        "d_ece_perfect": error_when_perfect(plain, settings.bins, split.statistics.seed, split.unit),
        "laece_perfect": _noting_classes(
            error_when_perfect(located, settings.laece_bins, split.statistics.seed, split.unit), split, settings
        ),
    }


def high_score_errors(split: MatchedDetections, score: np.ndarray, settings: Calibration) -> dict[str, Estimate]:
    """D-ECE where `score` is high. Over all detections it mostly measures the many low scores."""
    rows = split.judged(settings.min_score)
    rows, suffix = rows[score[rows] >= settings.high_score], f"from{percent(settings.high_score)}"
    names = f"d_ece_{suffix}", f"d_ece_perfect_{suffix}"
    if not len(rows):
        return dict.fromkeys(names, Estimate.missing(f"no score reaches {settings.high_score:g}"))
    high = Forecasts(split.frame[rows], score[rows], split.match.correct[rows])
    return {
        names[0]: calibration_error(split.resamples, high, settings.bins),
        names[1]: error_when_perfect(high, settings.bins, split.statistics.seed, split.unit),
    }


def brier_per_object(split: MatchedDetections, min_score: float) -> Estimate:
    """The squared errors of all scores over the number of objects. A missed object has a score of 0.

    Two detectors share that divisor. The mean over detections falls for one that merely adds unlikely boxes.
    """
    rows, resamples = split.judged(min_score), split.resamples
    if not len(rows):
        return Estimate.missing(NO_DETECTIONS)
    frame, correct, objects = split.frame[rows], split.match.correct[rows], resamples.total(split.object_frame)
    errors = resamples.total(frame, (split.score[rows] - correct) ** 2) + objects - resamples.total(frame, correct)
    return resamples.estimate(divide(errors, objects), split.object_frame, "there are no objects", POSITIVE)


def reliability(score: np.ndarray, correct: np.ndarray, bins: int) -> dict[str, np.ndarray]:
    """Mean `score`, `precision` and `detections` of each bin that has any."""
    index = score_bin(score, bins)
    count, scores, right = (np.bincount(index, weights) for weights in (None, score, correct))
    used = count > 0
    return {"score": scores[used] / count[used], "precision": right[used] / count[used], "detections": count[used]}


def _analyse(run: Run, settings: Calibration, added: Sequence[Score]) -> Findings:
    findings = findings_on(*run.splits.values())
    for split in run.labelled:
        for metric, estimate in score_errors(split, split.score, settings).items():
            findings.headline(split.name, metric, estimate)
        findings.headline(split.name, "brier_per_object", brier_per_object(split, settings.min_score))
        for errors in (errors_when_perfect, high_score_errors):
            findings.add_all(split.name, errors(split, split.score, settings))
        rows = split.judged(settings.min_score)
        _add_bands(findings, split, rows, settings)
        findings.curve(
            "reliability", split.name, **reliability(split.score[rows], split.match.correct[rows], settings.bins)
        )
        _add_rankings(findings, split, rows, scores_for("ranking", added))
        for uncertainty in scores_for("gain", added):
            gains = gain_beyond_score(run.fit, run.held_out[split.name], uncertainty, settings.min_score)
            for metric, gain in gains.items():
                add = findings.pooled if metric == "log_loss_gain" else findings.add
                add(split.name, metric, gain, uncertainty.name)
        _add_slices(findings, split, rows, settings.bins)
    findings.skip(run.unusable, "d_ece", "laece", "brier", "brier_per_object")
    _add_variance_curve(findings, run.splits["test"], settings)
    return findings


def _add_bands(findings: Findings, split: MatchedDetections, rows: np.ndarray, settings: Calibration) -> None:
    frame, score, variance = split.frame[rows], split.score[rows], split.column("score_var")

    def mean(values: np.ndarray, low: float, high: float) -> Estimate:
        within = (score >= low) & (score < high)
        reason = f"no score lies between {low:g} and {min(high, 1):g}"
        return split.resamples.mean(frame[within], values[within], reason)

    gap = score - split.match.correct[rows]
    for low, high in _BANDS:
        findings.pooled(split.name, "overconfidence", mean(gap, low, high), f"score:{low:g}-{high:g}")
    for group, band in {"high": (settings.high_score, np.inf), "low": (0, settings.high_score)}.items():
        findings.add(split.name, "mean_score", mean(score, *band), group)
        findings.add(split.name, "score_minus_precision", mean(gap, *band), group)
    is_low = score < settings.high_score
    low_scores = Forecasts(frame[is_low], score[is_low], split.match.correct[rows[is_low]])
    error = calibration_error(split.resamples, low_scores, settings.bins)
    findings.add(split.name, f"d_ece_below{percent(settings.high_score)}", error)
    if variance is not None:
        findings.pooled(split.name, "mid_score_std", mean(np.sqrt(variance[rows].clip(min=0)), *_MIDDLE))


def _forecasts(split: MatchedDetections, score: np.ndarray, settings: Calibration) -> tuple[Forecasts, Forecasts]:
    rows = split.judged(settings.min_score)
    # A class without objects has only false positives, whose low scores would lower the mean over classes.
    real = rows[np.isin(split.label[rows], split.object_label)]
    return (
        Forecasts(split.frame[rows], score[rows], split.match.correct[rows]),
        Forecasts(split.frame[real], score[real], split.match.iou[real], split.label[real]),
    )


def _noting_classes(laece: Estimate, split: MatchedDetections, settings: Calibration) -> Estimate:
    rows = split.judged(settings.min_score)
    frames = frames_by_key(split.label[rows], split.frame[rows], len(split.classes))
    detected, present = (set(np.flatnonzero(counts).tolist()) for counts in (frames, np.bincount(split.object_label)))
    if not detected:
        return laece
    if not detected & present:
        return Estimate.missing("no class has both objects and detections")
    cautions = {
        "left out, having no objects": set(range(len(split.classes))) - present,
        "left out, having no detections": present - detected,
        f"detected in under {MIN_FRAMES} frames": {n for n in detected & present if frames[n] < MIN_FRAMES},
    }
    for caution, numbers in cautions.items():
        if numbers:
            laece = laece.noting(f"{caution}: {', '.join(split.classes[n] for n in sorted(numbers))}")
    return laece


def _add_rankings(findings: Findings, split: MatchedDetections, rows: np.ndarray, scores: list[Score]) -> None:
    frame, correct, resamples = split.frame[rows], split.match.correct[rows], split.resamples
    for score in scores:
        name, column = score.name, score.of(split)
        if column is None:
            reason = {split.name: score.reason(split)}
            findings.skip(reason, "aurc", "min_uncertainty_error", "auroc", group=name)
            continue
        uncertainty = column[rows]
        findings.add(split.name, "aurc", aurc(resamples, frame, uncertainty, correct), name)
        findings.add(
            split.name, "min_uncertainty_error", min_uncertainty_error(resamples, frame, uncertainty, correct), name
        )
        findings.add(split.name, "auroc", auroc(resamples, frame, uncertainty, ~correct), name)
        if len(rows):
            kept = np.ceil(_COVERAGES * len(rows)).astype(int).clip(1, len(rows))
            wrong = (~correct[np.argsort(uncertainty, kind="stable")]).cumsum()[kept - 1]
            findings.curve("risk_coverage", split.name, group=name, coverage=_COVERAGES, risk=wrong / kept)


def _add_slices(findings: Findings, split: MatchedDetections, rows: np.ndarray, bins: int) -> None:
    correct = split.match.correct
    for name, mask in (class_slices(split, split.label) | detection_slices(split)).items():
        within = rows[mask[rows]]
        forecasts = Forecasts(split.frame[within], split.score[within], correct[within])
        findings.add(split.name, "d_ece", calibration_error(split.resamples, forecasts, bins), name)
        if split.statistics.resamples:  # a simulation per class costs as much as the intervals that were left out
            perfect = error_when_perfect(forecasts, bins, split.statistics.seed, split.unit)
            findings.add(split.name, "d_ece_perfect", perfect, name)


def _add_variance_curve(findings: Findings, split: MatchedDetections, settings: Calibration) -> None:
    variance = split.column("score_var")
    if variance is None:
        return
    rows = pd.DataFrame({"score": split.score, "variance": variance})[split.score >= settings.min_score]
    curve = rows.groupby(score_bin(rows["score"].to_numpy(), settings.bins)).agg(
        score=("score", "mean"),
        variance=("variance", "mean"),
        variance_std=("variance", "std"),
        detections=("score", "size"),
    )
    findings.curve("score_variance", split.name, **curve)


@analysis("calibration")
class _Calibration(Analysis):
    curves = CURVES

    def run(self, inputs: Inputs, params: Params) -> Result:
        settings, statistics = params.get("calibration", Calibration), params.get("statistics", Statistics)
        return Result(calibration(inputs.runs(), settings, statistics, named_scores(params.values)))
