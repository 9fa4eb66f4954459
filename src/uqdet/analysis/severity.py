"""How do accuracy, calibration, coverage and the alarm change as the test frames are corrupted more and more?

Severity 0 is the same frames uncorrupted. The calibrator and the alarm's reference come from `val`, which is clean.
"""

from collections.abc import Iterable

import numpy as np

from uqdet.analysis.accuracy import map_drop
from uqdet.analysis.calibration import FEW_OUTCOMES, score_errors
from uqdet.analysis.inputs import Analysis, Inputs, Result, analysis
from uqdet.analysis.matching.average_precision import class_aps
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Calibration, Regression, Repairs, Shift, Statistics
from uqdet.analysis.repairs import add_alarm, add_conformal, calibrator_settings
from uqdet.calibration.calibrator import Calibrator, fit_matched
from uqdet.calibration.features import DetectionArrays
from uqdet.calibration.fitted import FittedCalibration
from uqdet.core.params import Params
from uqdet.metrics.average_precision import noted_mean_ap
from uqdet.metrics.box_errors import FEW_MATCHES, NO_BOX_STD, BoxErrors
from uqdet.metrics.box_scores import likelihood_and_coverage
from uqdet.metrics.matched import MatchedDetections, findings_on
from uqdet.stats.estimate import Estimate
from uqdet.stats.findings import Findings
from uqdet.stats.tables import percent, tabulate

_LEAST_WINDOWS = 5
"""The alarm's window is the longest of which the frames fill this many."""


def _analyse(run: Run, corrupted: Iterable[tuple[int, MatchedDetections]], params: Params) -> Findings:
    fitted = fit_matched(Calibrator(**calibrator_settings(params)), run.val, params.get("shift", Shift)).fitted
    fingerprints: dict[str, int] = {}
    findings, clean = Findings(run.provenance, fingerprints), {}
    for level, split in corrupted:
        group, aps, held_out = f"severity:{level}", class_aps(split, split.match), run.hold_out(split)
        fingerprints[split.name] = split.fingerprint
        findings.cautions |= findings_on(split).cautions
        findings.headline(split.name, "map", noted_mean_ap(aps), group)
        if level == 0:
            clean = aps
        else:
            findings.pooled(split.name, "map_drop", map_drop(clean, aps), group)
        errors = BoxErrors.of(held_out)
        estimates = _scores(held_out, fitted, params.get("calibration", Calibration))
        estimates |= _coverages(errors, fitted, params.get("regression", Regression))
        window = _window(len(held_out.images), params.get("repairs", Repairs))
        estimates |= _alarms(held_out, fitted, params.get("repairs", Repairs), window)
        for metric, estimate in estimates.items():
            findings.pooled(split.name, metric, estimate, group)
        counts = {"frames": len(split.images), "detections": len(split.score), "matches": len(errors.rows)}
        for metric, count in (counts | {"alarm_window": window}).items():
            findings.add(split.name, metric, count, group)
    return findings


def _scores(split: MatchedDetections, fitted: FittedCalibration, settings: Calibration) -> dict[str, Estimate]:
    raw, rows = score_errors(split, split.score, settings), split.judged(settings.min_score)
    calibrated = dict.fromkeys(raw, Estimate.missing(FEW_OUTCOMES))
    if fitted.scores:
        score, found = split.score.copy(), DetectionArrays.of(split.detections, fitted.min_std)
        score[rows] = fitted.chance(fitted.prepared(found, rows, of_sides=False), fitted.score_map)
        calibrated = score_errors(split, score, settings)
    return {name: raw[name] for name in ("d_ece", "brier")} | {
        f"{name}_calibrated": calibrated[name] for name in ("d_ece", "brier")
    }


def _coverages(errors: BoxErrors, fitted: FittedCalibration, settings: Regression) -> dict[str, Estimate]:
    """Coverage at the conformal level: of the sides by the own and the calibrated SDs, and of whole conformal boxes."""
    split, level = errors.split, fitted.conformal.level
    matches = fitted.prepared(DetectionArrays.of(split.detections, fitted.min_std), errors.rows)
    rows, found = matches.score >= settings.min_score, {}
    stds = {
        "coverage": (matches.std, errors.family, NO_BOX_STD),
        "coverage_calibrated": (fitted.std(matches), fitted.box_family, FEW_MATCHES),
    }
    for name, (std, family, reason) in stds.items():
        if std is None or family is None or np.isnan(std).any():
            found[name] = Estimate.missing(reason)
        else:
            arguments = split.resamples, errors.frame[rows], errors.residual[rows], std[rows], family
            found[name] = likelihood_and_coverage(*arguments, [level])[f"coverage{percent(level)}"]
    own = findings_on(split)
    add_conformal(own, errors, fitted.conformal.units(matches), fitted.conformal, "boxes", fitted.sequences)
    return found | {"conformal_coverage": own.estimates[split.name, "conformal_coverage", "boxes"]}


def _window(frames: int, settings: Repairs) -> int:
    fitting = [window for window in settings.windows if _LEAST_WINDOWS * window <= frames]
    return max(fitting, default=min(settings.windows, default=1))


def _alarms(split: MatchedDetections, fitted: FittedCalibration, settings: Repairs, window: int) -> dict[str, Estimate]:
    own = findings_on(split)
    add_alarm(own, split, fitted.alarm, settings.model_copy(update={"windows": [window]}))
    return {f"alarm_by_{statistic}": estimate for (_, _, statistic), estimate in own.estimates.items()}


@analysis("severity")
class _Severity(Analysis):
    needs_study = True

    def run(self, inputs: Inputs, params: Params) -> Result:
        everything = [_analyse(run, corrupted, params) for run, corrupted in inputs.corrupted()]
        return Result(tabulate(everything, params.get("statistics", Statistics), {}))
