"""Do the predicted standard deviations fit the errors of the boxes?"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from uqdet.analysis.inputs import Analysis, Inputs, Result, analysis
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Regression, Statistics
from uqdet.core.boxes import SIDES, area
from uqdet.core.covariance import PAIRS, to_matrices
from uqdet.core.params import Params
from uqdet.core.variants import BoxFamily
from uqdet.metrics import box_scores
from uqdet.metrics.box_errors import FEW_MATCHES, NO_BOX_STD, BoxErrors, fit_scale
from uqdet.metrics.box_scores import NO_MATCHES, gaussian_box_nll
from uqdet.metrics.matched import MatchedDetections, class_slices, findings_on, object_slices
from uqdet.stats.estimate import POSITIVE, Estimate, divide
from uqdet.stats.findings import Findings
from uqdet.stats.ranks import spearman
from uqdet.stats.resampling import Resamples
from uqdet.stats.tables import Tables, percent, tabulate

_CORRELATION = (-1.0, 1.0)
CURVES = {"residuals": ["group", "value", "density"], "interval_coverage": ["level", "coverage"]}
_HISTOGRAM_BINS = 41


def add_joint_scores(findings: Findings, errors: BoxErrors, std: np.ndarray, min_std: float) -> None:
    split, frame, residual = errors.split, errors.frame, errors.residual
    if (covariance := _full_covariance(errors)) is None:
        nll = box_scores.nll(residual, std, errors.family).sum(axis=1)
        return findings.pooled(split.name, "joint_nll", split.resamples.mean(frame, nll, NO_MATCHES))
    nll = gaussian_box_nll(residual, covariance, min_std**2)
    gain = nll - box_scores.nll(residual, std, "gaussian").sum(axis=1)
    note = "" if errors.family == "gaussian" else f"a full covariance is scored as Gaussian, not as {errors.family}"
    for metric, values in (("joint_nll", nll), ("joint_nll_minus_diagonal", gain)):
        findings.pooled(split.name, metric, split.resamples.mean(frame, values, NO_MATCHES).noting(note))
    for first, second in PAIRS:
        pair, stated = f"{SIDES[first]}-{SIDES[second]}", covariance[:, first, second] / std[:, [first, second]].prod(1)
        findings.add(split.name, "stated_correlation", split.resamples.mean(frame, stated, NO_MATCHES), pair)
        a, b = (residual / std)[:, [first, second]].T
        ab, aa, bb = (split.resamples.total(frame, product) for product in (a * b, a * a, b * b))
        observed = split.resamples.estimate(divide(ab, np.sqrt(aa * bb)), frame, NO_MATCHES, _CORRELATION)
        findings.add(split.name, "observed_correlation", observed, pair)


def covariance_root(errors: BoxErrors) -> np.ndarray | None:
    """The `(n, 4, 4)` symmetric square root of each box's covariance, or None for independent sides.

    Cholesky's would fail on the singular covariance of a few passes.
    """
    if (covariance := _full_covariance(errors)) is None:
        return None
    variance, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(variance.clip(min=0))[:, None] @ directions.transpose(0, 2, 1)


def _full_covariance(errors: BoxErrors) -> np.ndarray | None:
    detections = errors.split.detections
    packed = detections.covariance_rows() if len(detections.rows) and detections.has_full_covariance else None
    return None if packed is None else to_matrices(packed[errors.rows])


@dataclass(frozen=True)
class ObjectLosses:
    """Each object's NLL, or NaN if unmatched. It is all that is kept of a variant to compare it with another."""

    resamples: Resamples
    frame: np.ndarray
    nll: np.ndarray

    @classmethod
    def of(cls, errors: BoxErrors, std: np.ndarray) -> "ObjectLosses":
        nll = np.full(len(errors.split.objects), np.nan)
        nll[errors.objects] = box_scores.nll(errors.residual, std, errors.family).mean(axis=1)
        return cls(errors.split.resamples, errors.split.object_frame, nll)

    def __sub__(self, other: "ObjectLosses") -> Estimate:
        both = np.isfinite(gaps := self.nll - other.nll)
        return self.resamples.mean(self.frame[both], gaps[both], "no object is matched by both")


_Losses = dict[tuple[str, str], ObjectLosses]
"""By split and by the name of the comparison."""


def regression(runs: Iterable[Run], settings: Regression, statistics: Statistics) -> Tables:
    results = [_analyse(run, settings) for run in runs]
    candidates = [result for result in results if result[1]]
    named = [result for result in candidates if result[0].subject.name == settings.reference]
    for findings, losses in candidates:
        reference, theirs = (named or candidates)[0]
        if findings is not reference:
            for (split, metric), own in losses.items():
                other = theirs.get((split, metric))
                if other is None or findings.fingerprints[split] != reference.fingerprints[split]:
                    difference = Estimate.missing("the reference has no standard deviations on these frames")
                else:
                    difference = own - other
                findings.add(split, metric, difference, reference.subject.name)
    return tabulate((findings for findings, _ in results), statistics, CURVES)


def _analyse(run: Run, settings: Regression) -> tuple[Findings, _Losses]:
    findings, losses = findings_on(*run.splits.values()), {}
    reasons = dict(run.unusable)
    for split in run.labelled:
        loose, errors = (_errors(split, iou, settings) for iou in (settings.loose_iou, None))
        for iou, suffix, matched in ((None, "", errors), (settings.loose_iou, "_loose", loose)):
            group = "" if iou is None else f"iou:{iou:g}"
            findings.add(split.name, "matches", len(matched.rows), group)
            error = split.resamples.mean(matched.frame, np.abs(matched.residual).mean(axis=1), NO_MATCHES, POSITIVE)
            findings.add(split.name, "mean_error", error, group)
            if (std := matched.std(floor=settings.min_std)) is not None:
                _add_scores(findings, matched, std, matched.family, group, settings)
                gap = _gaussian_minus_laplace(run.fit, run.held_out[split.name], iou, settings)
                findings.pooled(split.name, "nll_gaussian_minus_laplace", gap, group)
                losses[split.name, f"nll_minus_reference{suffix}"] = ObjectLosses.of(matched, std)
        _add_size_baseline(findings, run.fit, run.held_out[split.name], settings)
        std = errors.std(floor=settings.min_std)
        if std is None:
            reasons[split.name] = NO_BOX_STD
        else:
            _add_slices(findings, errors, std, settings)
            add_joint_scores(findings, errors, std, settings.min_std)
            _add_noise_correlations(findings, errors, std)
        if len(errors.rows):
            _add_curves(findings, errors, std)
    findings.skip(reasons, "nll", *(f"coverage{percent(level)}" for level in settings.levels), "normalised_std")
    findings.skip(reasons, "worst_coverage_gap", "nll_gaussian_minus_laplace")
    return findings, losses


def _errors(split: MatchedDetections, iou: float | None, settings: Regression) -> BoxErrors:
    """The box errors of the matches at `iou`. None is the usual overlap."""
    return BoxErrors.of(split, settings.min_score, None if iou is None else split.match_at(iou))


def _gaussian_minus_laplace(
    fit: MatchedDetections, split: MatchedDetections, iou: float | None, settings: Regression
) -> Estimate:
    """The NLL of one model's errors under each family, with its standard deviations scaled for that family on `fit`."""
    fitted, errors = _errors(fit, iou, settings), _errors(split, iou, settings)
    fitted_std, std = fitted.std(floor=settings.min_std), errors.std(floor=settings.min_std)
    if fitted_std is None or std is None:
        return Estimate.missing(FEW_MATCHES)
    losses = {}
    for family in ("laplace", "gaussian"):
        if (scale := fit_scale(fitted.residual, fitted_std, family)) is None:
            return Estimate.missing(FEW_MATCHES)
        losses[family] = box_scores.nll(errors.residual, scale * std, family).mean(axis=1)
    return split.resamples.mean(errors.frame, losses["gaussian"] - losses["laplace"], NO_MATCHES)


def _add_scores(
    findings: Findings, errors: BoxErrors, std: np.ndarray, family: BoxFamily, group: str, settings: Regression
) -> None:
    split, frame, residual = errors.split, errors.frame, errors.residual
    root = None if group == "size_baseline" else covariance_root(errors)
    energy = box_scores.energy_score(residual, std, family, split.statistics.seed, root)
    scores = box_scores.likelihood_and_coverage(split.resamples, frame, residual, std, family, settings.levels) | {
        "normalised_std": box_scores.normalised_std(split.resamples, frame, residual / std),
        "mean_std": split.resamples.mean(frame, std.mean(axis=1), NO_MATCHES, POSITIVE),
        "energy_score": split.resamples.mean(frame, energy, NO_MATCHES, POSITIVE),
        "interval_calibration_error": box_scores.interval_calibration_error(
            split.resamples, frame, residual, std, family
        ),
        "worst_coverage_gap": box_scores.worst_coverage_gap(split.resamples, frame, residual, std, family),
    }
    floored = np.count_nonzero(std <= settings.min_std * (1 + 1e-9))
    note = f"{floored} of {std.size} standard deviations were raised to {settings.min_std:g} px" if floored else ""
    for metric, estimate in scores.items():
        (findings.add if group else findings.pooled)(split.name, metric, estimate.noting(note), group)


def _add_size_baseline(
    findings: Findings, fit: MatchedDetections, split: MatchedDetections, settings: Regression
) -> None:
    """A Laplace standard deviation that is a fixed share of the box's width or height: what a model has to beat."""
    fitted, errors = BoxErrors.of(fit, settings.min_score), BoxErrors.of(split, settings.min_score)
    share = fit_scale(fitted.residual, fitted.lengths, "laplace")
    if share is None:
        findings.skip({split.name: FEW_MATCHES}, "nll", group="size_baseline")
        return
    baseline = share * errors.lengths
    _add_scores(findings, errors, baseline, "laplace", "size_baseline", settings)
    if (std := errors.std(floor=settings.min_std)) is not None:
        own = box_scores.nll(errors.residual, std, errors.family)
        theirs = box_scores.nll(errors.residual, baseline, "laplace")
        difference = split.resamples.mean(errors.frame, (own - theirs).mean(axis=1), NO_MATCHES)
        findings.pooled(split.name, "nll_minus_size_baseline", difference)


def _add_slices(findings: Findings, errors: BoxErrors, std: np.ndarray, settings: Regression) -> None:
    split, frame, residual = errors.split, errors.frame, errors.residual
    parts = {f"side:{side}": (frame, residual[:, [index]], std[:, [index]]) for index, side in enumerate(SIDES)}
    for name, objects in (class_slices(split, split.object_label) | object_slices(split)).items():
        within = objects[errors.objects]
        parts[name] = frame[within], residual[within], std[within]
    for name, part in parts.items():
        scores = box_scores.likelihood_and_coverage(split.resamples, *part, errors.family, settings.levels[-1:])
        scores["mean_std"] = split.resamples.mean(part[0], part[2].mean(axis=1), NO_MATCHES, POSITIVE)
        findings.add_all(split.name, scores, name)


def _add_noise_correlations(findings: Findings, errors: BoxErrors, std: np.ndarray) -> None:
    """Where the label noise is known: does the learned scale follow it, beyond what size alone explains?"""
    split = errors.split
    if "noise" not in split.objects or split.objects.empty or split.objects["noise"].isna().any():
        return
    learned = errors.std("aleatoric")
    scale = (std if learned is None else learned).mean(axis=1)
    noise = split.objects["noise"].to_numpy(float)[errors.objects]
    # The predicted size: the labelled one holds the very noise in question.
    size = np.sqrt(errors.lengths[:, 0] * errors.lengths[:, 1])
    for group, arguments in {
        "pixels": (scale, noise),
        "relative": (scale / size, noise / size),
        "given_size": (scale, noise, size),
        "size_baseline": (size, noise),
    }.items():
        findings.add(split.name, "noise_correlation", spearman(split.resamples, errors.frame, *arguments), group)


def _add_curves(findings: Findings, errors: BoxErrors, std: np.ndarray | None) -> None:
    split, residual = errors.split, errors.residual
    # The range comes from the labels, so that all variants share their bins.
    reach = 0.3 * float(np.sqrt(np.median(area(split.object_boxes))))
    quantities = {"residual": (residual, -reach, reach)}
    if std is not None:
        quantities |= {"std": (std, 0.0, reach), "normalised": (residual / std, -6.0, 6.0)}
        coverage = [box_scores.covered(residual, std, errors.family, level).mean() for level in box_scores.LEVELS]
        findings.curve("interval_coverage", split.name, level=box_scores.LEVELS, coverage=coverage)
    if split.name == "test":
        for name, (values, low, high) in quantities.items():
            counts, edges = np.histogram(values, _HISTOGRAM_BINS, (low, high))
            density = counts / (values.size * np.diff(edges))
            findings.curve(
                "residuals", split.name, group=name, value=((edges[:-1] + edges[1:]) / 2).round(9), density=density
            )


@analysis("regression")
class _Regression(Analysis):
    curves = CURVES

    def run(self, inputs: Inputs, params: Params) -> Result:
        settings, statistics = params.get("regression", Regression), params.get("statistics", Statistics)
        return Result(regression(inputs.runs(), settings, statistics))
