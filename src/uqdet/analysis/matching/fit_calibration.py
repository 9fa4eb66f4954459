"""Fitting a calibration: calibrators, scales and bins on `fit`; quantiles and the alarm's reference on `cal`."""

from dataclasses import dataclass, field

import numpy as np

from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Calibration, Regression, Repairs, Shift
from uqdet.calibration.boxes import Conformal, conformal_quantile, fit_scale, nonconformity
from uqdet.calibration.file import FittedCalibration
from uqdet.calibration.scores import fit_scores
from uqdet.metrics.box_errors import BoxErrors
from uqdet.monitoring.alarm import fit_alarm
from uqdet.monitoring.bins import fit_variance_bins


@dataclass(frozen=True)
class CalibrationSettings:
    """Each part is fitted and scored with the thresholds and bins of the analysis that measures it."""

    repairs: Repairs = field(default_factory=Repairs)
    calibration: Calibration = field(default_factory=Calibration)
    regression: Regression = field(default_factory=Regression)
    shift: Shift = field(default_factory=Shift)


def fit_calibration(run: Run, settings: CalibrationSettings) -> FittedCalibration:
    fit, shift, regression = run.fit, settings.shift, settings.regression
    rows = fit.judged(settings.calibration.min_score)
    labels = fit.detections.rows["label"].iloc[rows]
    errors, cal_errors = (BoxErrors.of(split, regression.min_score) for split in (fit, run.cal))
    # An empty half cannot tell a column of nulls from a filled one, so the test split decides.
    has_std = run.splits["test"].detections.box_variance() is not None
    std, cal_std = (each.std(floor=regression.min_std) if has_std else None for each in (errors, cal_errors))
    bins = fit_variance_bins(fit.detections, shift.min_score, shift.bins, shift.min_bin_count)
    seen = [fit] if run.cal is fit else [fit, run.cal]
    objects = sum(np.bincount(split.object_label, minlength=len(fit.classes)) for split in seen)
    return FittedCalibration(
        variant=run.provenance.name,
        model_hash=run.provenance.model_hash,
        method=run.provenance.method,
        passes=run.provenance.passes,
        selection=run.provenance.selection,
        scores=fit_scores(fit.score[rows], labels, fit.match.correct[rows], settings.repairs.min_per_class),
        min_std=regression.min_std,
        box_scale=None if std is None else fit_scale(errors.residual, std, errors.family),
        conformal=fit_conformal(cal_errors, cal_std, settings.repairs.conformal_level),
        alarm=fit_alarm(run.cal.detections, bins, shift.min_score),
        fusion=run.provenance.fusion,
        iou=fit.statistics.iou,
        frames=sum(len(split.images) for split in seen),
        classes=dict(zip(fit.classes, np.asarray(objects).tolist(), strict=True)),
        class_aliases=run.class_aliases,
        read_as=run.read_as,
        size_scale=fit_scale(errors.residual, errors.lengths, "laplace") if std is None else None,
        box_family="laplace" if std is None else errors.family,
    )


def fit_conformal(errors: BoxErrors, std: np.ndarray | None, level: float) -> Conformal:
    """Scaled by `std`, or by the size of the box without one."""
    scores = nonconformity(errors.residual, errors.lengths if std is None else std)
    return Conformal(
        level=level,
        unit="size" if std is None else "deviation",
        quantile=conformal_quantile(scores, errors.frame, level),
        frames=len(np.unique(errors.frame)),
    )
