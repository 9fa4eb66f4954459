"""The metrics that two revisions of a detector are compared by. Each is computed by its analysis's own functions."""

from collections.abc import Collection, Mapping

from uqdet.analysis import literature
from uqdet.analysis.calibration import score_errors
from uqdet.analysis.compare.differences import Metric, Paired, paired
from uqdet.analysis.matching.average_precision import coco_metrics, split_map
from uqdet.analysis.matching.run import Run
from uqdet.analysis.own_analysis import WHOLE, FrameAnalysis
from uqdet.analysis.params import Calibration, Regression
from uqdet.analysis.regression import ObjectLosses
from uqdet.analysis.scores import Score
from uqdet.core.params import Params
from uqdet.metrics import box_scores
from uqdet.metrics.box_errors import BoxErrors
from uqdet.metrics.matched import MatchedDetections
from uqdet.metrics.ranking import auroc
from uqdet.stats.estimate import Estimate
from uqdet.stats.findings import Key

METRICS = {
    "map": Metric("mAP", 1),
    "coco_ap": Metric("COCO AP", 1),
    "olrp": Metric("oLRP", -1),
    "d_ece": Metric("D-ECE", -1),
    "laece": Metric("LaECE", -1),
    "box_nll": Metric("box NLL", -1),
    "box_coverage90": Metric("90% coverage", 0, is_main=False),
    "brier": Metric("Brier", -1, is_main=False),
    "laece0": Metric("LaECE0", -1, is_main=False),
    "laace0": Metric("LaACE0", -1, is_main=False),
    "pdq": Metric("PDQ", 1, is_main=False),
}
FITTED = {"laece0", "laace0", "pdq"}
"""These rest on thresholds from `val`. Another seed moves those for all test frames at once, unseen by any interval."""
FROM_MATCHES = {"map", "d_ece", "laece", "brier"}
"""All that match tables give exactly: the others need ignore regions or the boxes' distribution."""
Own = Mapping[str, Score | FrameAnalysis]
"""A study's own methods, by the name of their metric."""


def own_metrics(own: Own) -> dict[str, Metric]:
    """The metrics of a study's own methods. That of a score is its AUROC in telling wrong from right detections."""
    return {
        name: Metric(f"AUROC of {each.title}", 1) if isinstance(each, Score) else Metric(each.title, each.direction)
        for name, each in own.items()
    }


def own_scores(run: Run, metrics: Collection[str], params: Params, own: Own) -> dict[Key, Estimate]:
    """Compute those of a study's own metrics that are in `metrics`, and for which the detector gives enough."""
    found, min_score = {}, params.get("calibration", Calibration).min_score
    for split in run.labelled:
        for name, method in own.items():
            if name not in metrics or method.lacking(split.detections):
                continue
            if isinstance(method, FrameAnalysis):
                found[split.name, name, ""] = method.estimates(split)[WHOLE]
            elif (values := method.of(split)) is not None:
                rows = split.judged(min_score)
                wrong = ~split.match.correct[rows]
                found[split.name, name, ""] = auroc(split.resamples, split.frame[rows], values[rows], wrong)
    return found


def scores(run: Run, metrics: Collection[str], params: Params) -> dict[Key, Estimate]:
    """Compute `metrics` on each labelled split. Those of the boxes' SDs are absent if the detector states none."""
    wanted, found, settings = set(metrics), dict[Key, Estimate](), params.get("regression", Regression)
    for split in run.labelled:
        own = {"map": split_map(split)} if "map" in wanted else {}
        if "coco_ap" in wanted:
            own |= coco_metrics(split)
        if "olrp" in wanted:
            own["olrp"] = literature.optimal_errors(split)["olrp", ""]
        if wanted & {"d_ece", "laece", "brier"}:
            own |= score_errors(split, split.score, params.get("calibration", Calibration))
        errors = BoxErrors.of(split, settings.min_score)
        if (std := errors.std(floor=settings.min_std)) is not None:
            fit = box_scores.likelihood_and_coverage(
                split.resamples, errors.frame, errors.residual, std, errors.family, [0.9]
            )
            own |= {f"box_{name}": estimate for name, estimate in fit.items()}
        found |= {(split.name, metric, ""): own[metric] for metric in metrics if metric in own}
    if wanted & FITTED:
        fitted = literature.findings_of(run, settings).estimates
        found |= {
            key: fitted[key]
            for split in run.labelled
            for name in metrics
            if (key := (split.name, name, "")) in fitted and name in FITTED
        }
    return found


def differences(
    first: Run, later: Run, before: dict[Key, Estimate], after: dict[Key, Estimate], params: Params
) -> dict[Key, Paired]:
    """Pair the two runs' `scores`. The difference in box NLL is over the objects that both find."""
    pairs, settings = paired(before, after), params.get("regression", Regression)
    for split in first.labelled:
        if (key := (split.name, "box_nll", "")) in before and key in after:
            own, theirs = (_object_losses(run.splits[split.name], settings) for run in (later, first))
            pairs[key] = Paired(before[key], after[key], own - theirs)
    return pairs


def _object_losses(split: MatchedDetections, settings: Regression) -> ObjectLosses:
    errors = BoxErrors.of(split, settings.min_score)
    std = errors.std(floor=settings.min_std)
    assert std is not None
    return ObjectLosses.of(errors, std)


def unchanged(run: Run, metrics: Collection[str]) -> list[Key]:
    """The keys that `scores` would give."""
    has_std = run.splits["test"].detections.box_variance() is not None
    kept = [metric for metric in metrics if has_std or not metric.startswith("box_")]
    return [(split.name, metric, "") for split in run.labelled for metric in kept]
