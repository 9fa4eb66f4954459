"""LRP of a split, and the calibration errors that are taken at LRP's thresholds."""

from collections.abc import Iterator, Sequence

import numpy as np

from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.analysis.shared.regions import crowds, excused
from uqdet.metrics.average_precision import mean_ap, noted_mean_ap
from uqdet.metrics.box_scores import NO_MATCHES
from uqdet.metrics.laece0 import laace0, laece0, laece0_when_perfect, match_at_zero
from uqdet.metrics.lrp import SUFFIXES, Outcomes, lrp, optimal_lrp, optimal_threshold
from uqdet.metrics.matching import Boxes
from uqdet.metrics.pairs import among_best, rows_by_key
from uqdet.stats.estimate import Estimate

TAU = 0.5
"""Of `olrp` and `lrp`, whatever `statistics.iou` is, so that they always mean what papers print."""
_MOST_DETECTIONS = 100
"""Of a class in a frame, as in COCO's evaluation."""

Scores = dict[tuple[str, str], Estimate]
"""By metric and class. The class of a mean is ""."""


def optimal_errors(split: MatchedDetections) -> Scores:
    """`olrp` and its parts, and each class's `olrp_threshold`."""
    errors = {}
    scores: Scores = {}
    for name, own, object_frame in _by_class(split, _outcomes(split, TAU)):
        errors[name] = optimal_lrp(split.resamples, own, object_frame, TAU)
        scores |= {(f"olrp{suffix}", name): each for suffix, each in zip(SUFFIXES, errors[name], strict=True)}
        threshold = Estimate(optimal_threshold(own, len(object_frame), TAU))
        scores["olrp_threshold", name] = threshold if threshold.known else Estimate.missing(NO_MATCHES)
    return _means("olrp", errors, split) | scores


def fit_thresholds(splits: Sequence[MatchedDetections], tau: float) -> np.ndarray:
    """`(classes,)` LRP-optimal thresholds on these frames together. NaN for a class without a true positive."""
    parts = [vars(_outcomes(split, tau)) for split in splits]
    found = Outcomes(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    objects = np.bincount(np.concatenate([split.object_label for split in splits]), minlength=len(splits[0].classes))
    classes = zip(rows_by_key(found.label, len(objects)), objects, strict=True)
    return np.array([optimal_threshold(found.where(rows), count, tau) for rows, count in classes])


def errors_at(split: MatchedDetections, thresholds: np.ndarray, tau: float) -> Scores:
    """`lrp` and its parts; at a `tau` of 0, `lrp0`, `laece0` and `laace0`. A class without a threshold keeps all."""
    found, present = _outcomes(split, tau), np.unique(split.object_label)
    found = found.where(~(found.score < thresholds[found.label]) & np.isin(found.label, present))
    errors = {name: lrp(split.resamples, own, frame, tau) for name, own, frame in _by_class(split, found)}
    metric = "lrp" if tau else "lrp0"
    scores = _means(metric, errors, split)
    if not tau:
        undetected = np.setdiff1d(present, found.label[found.true | found.false])
        for name, error in {
            "laece0": laece0(split.resamples, found),
            "laece0_perfect": laece0_when_perfect(found, split.statistics.seed),
            "laace0": laace0(split.resamples, found),
        }.items():
            scores[name, ""] = _naming(error, "left out, having no detections", split, undetected)
    unfitted = present[np.isnan(thresholds[present])]
    caution = "no threshold could be fitted, so all detections count"
    scores = {key: _naming(each, caution, split, unfitted) for key, each in scores.items()}
    fitted = np.flatnonzero(~np.isnan(thresholds))
    return scores | {(f"{metric}_threshold", split.classes[n]): Estimate(float(thresholds[n])) for n in fitted}


def _outcomes(split: MatchedDetections, tau: float) -> Outcomes:
    classes = len(split.classes)
    key = split.frame * classes + split.label
    counted = among_best(key, split.score, _MOST_DETECTIONS)
    if tau:
        match = split.match_at(tau)
    else:
        objects = Boxes(split.object_boxes, split.object_frame * classes + split.object_label)
        regions, label = crowds(split)
        match = match_at_zero(Boxes(split.boxes, key), split.score, objects, regions.key * classes + label)
        counted &= match.correct | ~excused(split)
    false = ~match.correct & ~match.ignored
    return Outcomes(split.frame, split.label, split.score, match.correct, false, match.iou).where(counted)


def _by_class(split: MatchedDetections, found: Outcomes) -> Iterator[tuple[str, Outcomes, np.ndarray]]:
    """The name, the detections and the objects' frames of each class that has objects."""
    rows = rows_by_key(found.label, len(split.classes))
    for number in np.unique(split.object_label):
        yield split.classes[number], found.where(rows[number]), split.object_frame[split.objects_by_class[number]]


def _means(metric: str, errors: dict[str, list[Estimate]], split: MatchedDetections) -> Scores:
    """Each part is averaged over the classes that have it."""
    absent = dict.fromkeys(split.classes, Estimate.missing(""))
    scores = {(metric, ""): noted_mean_ap(absent | {name: each[0] for name, each in errors.items()})}
    for place, suffix in enumerate(SUFFIXES[1:], start=1):
        part = mean_ap(each[place] for each in errors.values())
        scores[metric + suffix, ""] = Estimate.missing(NO_MATCHES) if errors and not part.known else part
    return scores


def _naming(estimate: Estimate, caution: str, split: MatchedDetections, classes: np.ndarray) -> Estimate:
    names = ", ".join(split.classes[number] for number in classes)
    return estimate.noting(f"{caution}: {names}") if names and estimate.known else estimate
