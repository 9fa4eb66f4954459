"""The metrics that papers print, as their authors' code computes them: LRP, LaECE₀, LaACE₀, PDQ and NLL per box."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from uqdet.analysis.inputs import Analysis, Inputs, Result, analysis
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Regression, Statistics
from uqdet.analysis.referral import best_threshold
from uqdet.core.boxes import CORNERS
from uqdet.core.covariance import to_matrices
from uqdet.core.families import box_family
from uqdet.core.params import Params
from uqdet.metrics.average_precision import mean_ap, noted_mean_ap
from uqdet.metrics.box_errors import NO_BOX_STD
from uqdet.metrics.box_scores import NO_MATCHES, probdet_matches, probdet_nll
from uqdet.metrics.lrp import (
    SUFFIXES,
    LrpRows,
    laace0,
    laece0,
    laece0_when_perfect,
    lrp,
    match_at_zero,
    optimal_lrp,
    optimal_threshold,
)
from uqdet.metrics.matched import MatchedDetections, findings_on
from uqdet.metrics.matching import Boxes, among_best, rows_by_key
from uqdet.metrics.pdq import assign_by_quality, pdq
from uqdet.stats.estimate import Estimate
from uqdet.stats.findings import Findings
from uqdet.stats.tables import Tables, tabulate
from uqdet.tables.labels import ANY_CLASS, is_distractor

NO_SIZE = "PDQ needs the size of every image, which neither the labels nor the results give (--image-size)"
_NARROW = 1.0
TAU = 0.5
"""The IoU of `olrp` and `lrp`. It ignores `statistics.iou`, so that they always mean what papers print."""
_MOST_DETECTIONS = 100
"""Of a class in a frame, as in COCO's evaluation."""

Scores = dict[tuple[str, str], Estimate]
"""By metric and class. The class of a mean is ""."""
CURVES: dict[str, list[str]] = {}
_HEADLINES = {"olrp", "lrp", "laece0", "laace0", "pdq", "nll_per_box"}
_NO_THRESHOLD = "no detection on the frames to fit on is right, so no threshold can be fitted"
_NONE_HELD_OUT = "the thresholds were fitted on all of these frames"


def crowds(split: MatchedDetections) -> tuple[Boxes, np.ndarray]:
    """The ignore regions of one class each, keyed by frame, and their classes."""
    boxes = split.labels.boxes
    return _keyed(split, boxes[boxes["ignore"].astype(bool) & (boxes["label"] != ANY_CLASS) & ~is_distractor(boxes)])


def objects_and_crowds(split: MatchedDetections) -> tuple[Boxes, np.ndarray]:
    """The objects and crowds in the labels' order, keyed by frame, and their classes."""
    boxes = split.labels.boxes
    return _keyed(split, boxes[(boxes["label"] != ANY_CLASS) & ~is_distractor(boxes)])


def excused(split: MatchedDetections) -> np.ndarray:
    """Whether each detection counts neither way if it finds no object, for another reason than a crowd."""
    return split.excused_up_to >= 0.5


def _keyed(split: MatchedDetections, boxes: pd.DataFrame) -> tuple[Boxes, np.ndarray]:
    label = pd.Index(split.classes, dtype="str").get_indexer(boxes["label"])
    return Boxes(boxes[CORNERS].to_numpy(float), split.images.get_indexer(boxes["image"])), label


def split_pdq(split: MatchedDetections, threshold: float) -> dict[str, Estimate]:
    """`pdq` and its parts."""
    sizes = _sizes(split)
    if not (sizes > 0).all():
        return {"pdq": Estimate.missing(NO_SIZE)}
    rows, (objects, object_label) = np.flatnonzero(split.score >= threshold), objects_and_crowds(split)
    covariance = _covariance(split, rows)

    def label_quality(detection: np.ndarray, target: np.ndarray) -> np.ndarray:
        return _class_probability(split, rows[detection], object_label[target])

    detections = Boxes(split.boxes[rows], split.frame[rows])
    assigned = assign_by_quality(detections, covariance, objects, label_quality, sizes)
    scores = pdq(split.resamples, detections.key, assigned, objects.key, excused(split)[rows])
    if covariance is None:
        scores["pdq"] = scores["pdq"].noting("of plain boxes, which state no uncertainty")
    elif count := _count_sharp_at_border(detections, covariance, sizes):
        caution = "boxes that score low for a certain side on the image's right or bottom border"
        scores["pdq"] = scores["pdq"].noting(f"{caution}: {count:,} of {len(rows):,}")
    if (family := split.detections.provenance.box_family) and family not in box_family.own:
        scores["pdq"] = scores["pdq"].noting(f"PDQ is defined on Gaussians, so it reads only the SDs of {family}")
    if count := len(object_label) - len(split.objects):
        scores["pdq"] = scores["pdq"].noting(f"crowds count as objects: {count:,}")
    return scores


def split_probdet_nll(split: MatchedDetections, threshold: float) -> Estimate:
    rows, (objects, object_label) = np.flatnonzero(split.score >= threshold), objects_and_crowds(split)
    true, target = probdet_matches(Boxes(split.boxes[rows], split.frame[rows]), split.score[rows], objects)
    rows = rows[true]
    if (covariance := _covariance(split, rows)) is None:
        return Estimate.missing(NO_BOX_STD)
    residual = objects.corners[target] - split.boxes[rows]
    return probdet_nll(split.resamples, split.frame[rows], object_label[target], residual, covariance)


def _count_sharp_at_border(detections: Boxes, covariance: np.ndarray, sizes: np.ndarray) -> int:
    """Count the boxes with a near-certain side on the right or bottom border, which PDQ puts outside the image."""
    at_border = detections.corners[:, 2:] > sizes[detections.key] - 0.5
    return int((at_border & (covariance[:, [2, 3], [2, 3]] < _NARROW**2)).any(axis=1).sum())


def _covariance(split: MatchedDetections, rows: np.ndarray) -> np.ndarray | None:
    packed = split.detections.covariance_rows()
    return None if packed is None else to_matrices(packed[rows])


def _class_probability(split: MatchedDetections, rows: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Each detection's probability of the class `label`.

    Where the detector gives no score for another class, the others share what its own score leaves.
    """
    score = split.score[rows]
    probability = (1 - score) / max(len(split.classes) - 1, 1)
    for number in np.unique(label):
        if (column := split.column(f"score_mean_{split.classes[number]}")) is not None:
            probability[label == number] = column[rows[label == number]]
    return np.where(label == split.label[rows], score, probability)


def _sizes(split: MatchedDetections) -> np.ndarray:
    """`(frames, 2)` width and height; NaN where unknown."""
    labelled, seen = (
        frames.set_index("image").reindex(split.images, columns=["width", "height"]).astype(float).to_numpy()
        for frames in (split.labels.frames, split.detections.frames)
    )
    return np.where(labelled > 0, labelled, seen)


def optimal_errors(split: MatchedDetections) -> Scores:
    """`olrp` and its parts, and each class's `olrp_threshold`."""
    errors = {}
    scores: Scores = {}
    for name, own, object_frame in _by_class(split, _lrp_rows(split, TAU)):
        errors[name] = optimal_lrp(split.resamples, own, object_frame, TAU)
        scores |= {(f"olrp{suffix}", name): each for suffix, each in zip(SUFFIXES, errors[name], strict=True)}
        threshold = Estimate(optimal_threshold(own, len(object_frame), TAU))
        scores["olrp_threshold", name] = threshold if threshold.known else Estimate.missing(NO_MATCHES)
    return _means("olrp", errors, split) | scores


def fit_thresholds(splits: Sequence[MatchedDetections], tau: float) -> np.ndarray:
    """`(classes,)` LRP-optimal thresholds on these frames together. NaN for a class without a true positive."""
    parts = [vars(_lrp_rows(split, tau)) for split in splits]
    found = LrpRows(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    objects = np.bincount(np.concatenate([split.object_label for split in splits]), minlength=len(splits[0].classes))
    classes = zip(rows_by_key(found.label, len(objects)), objects, strict=True)
    return np.array([optimal_threshold(found.where(rows), count, tau) for rows, count in classes])


def errors_at(split: MatchedDetections, thresholds: np.ndarray, tau: float) -> Scores:
    """`lrp` and its parts; at a `tau` of 0, `lrp0`, `laece0` and `laace0`. A class without a threshold keeps all."""
    found, present = _lrp_rows(split, tau), np.unique(split.object_label)
    found = found.where(~(found.score < thresholds[found.label]) & np.isin(found.label, present))
    errors = {name: lrp(split.resamples, own, frame, tau) for name, own, frame in _by_class(split, found)}
    metric = "lrp" if tau else "lrp0"
    scores = _means(metric, errors, split)
    if not tau:
        undetected = np.setdiff1d(present, found.label[found.true | found.false])
        for name, error in {
            "laece0": laece0(split.resamples, found),
            "laece0_perfect": laece0_when_perfect(found, split.statistics.seed, split.unit),
            "laace0": laace0(split.resamples, found),
        }.items():
            scores[name, ""] = _naming(error, "left out, having no detections", split, undetected)
    unfitted = present[np.isnan(thresholds[present])]
    caution = "no threshold could be fitted, so all detections count"
    scores = {key: _naming(each, caution, split, unfitted) for key, each in scores.items()}
    fitted = np.flatnonzero(~np.isnan(thresholds))
    return scores | {(f"{metric}_threshold", split.classes[n]): Estimate(float(thresholds[n])) for n in fitted}


def _lrp_rows(split: MatchedDetections, tau: float) -> LrpRows:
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
    return LrpRows(split.frame, split.label, split.score, match.correct, false, match.iou).where(counted)


def _by_class(split: MatchedDetections, found: LrpRows) -> Iterator[tuple[str, LrpRows, np.ndarray]]:
    """The name, the detections and the objects' frames of each class that has objects."""
    rows = rows_by_key(found.label, len(split.classes))
    for number in np.unique(split.object_label):
        yield split.classes[number], found.where(rows[number]), split.object_frame[split.objects_by_class[number]]


def _means(metric: str, errors: dict[str, list[Estimate]], split: MatchedDetections) -> Scores:
    """The mean over the classes of an LRP error and of its parts. A part is averaged over the classes that have it."""
    absent = dict.fromkeys(split.classes, Estimate.missing(""))
    scores = {(metric, ""): noted_mean_ap(absent | {name: each[0] for name, each in errors.items()})}
    for place, suffix in enumerate(SUFFIXES[1:], start=1):
        part = mean_ap(each[place] for each in errors.values())
        scores[metric + suffix, ""] = Estimate.missing(NO_MATCHES) if errors and not part.known else part
    return scores


def _naming(estimate: Estimate, caution: str, split: MatchedDetections, classes: np.ndarray) -> Estimate:
    names = ", ".join(split.classes[number] for number in classes)
    return estimate.noting(f"{caution}: {names}") if names and estimate.known else estimate


def literature(runs: Iterable[Run], settings: Regression, statistics: Statistics) -> Tables:
    return tabulate((findings_of(run, settings) for run in runs), statistics, CURVES)


def findings_of(run: Run, settings: Regression) -> Findings:
    findings = findings_on(*run.splits.values())
    findings.skip(run.unusable, *sorted(_HEADLINES))
    for split in run.labelled:
        _add(findings, split, optimal_errors(split))
    _add_at_class_thresholds(findings, run)
    _add_box_quality(findings, run, settings.pdq_min_score)
    return findings


def _add_at_class_thresholds(findings: Findings, run: Run) -> None:
    for tau, metrics in ((TAU, ["lrp"]), (0.0, ["laece0", "laace0"])):
        thresholds = fit_thresholds([run.fit, run.cal], tau)
        for name in (split.name for split in run.labelled):
            if not (thresholds >= 0).any():
                findings.skip({name: _NO_THRESHOLD}, *metrics)
            elif run.held_out[name].images.empty:
                findings.skip({name: _NONE_HELD_OUT}, *metrics)
            else:
                _add(findings, run.held_out[name], errors_at(run.held_out[name], thresholds, tau))


def _add_box_quality(findings: Findings, run: Run, given: float | None) -> None:
    """PDQ and the NLL per box, from a score threshold. If none is `given`, it is fitted and other frames scored."""
    threshold = best_threshold(run.fit, 0) if given is None else given
    for whole in run.labelled:
        split = run.held_out[whole.name] if given is None else whole
        if threshold is None or split.images.empty:
            reason = _NO_THRESHOLD if threshold is None else _NONE_HELD_OUT
            findings.skip({split.name: f"{reason}; set regression.pdq_min_score"}, "pdq", "nll_per_box")
            continue
        scores = split_pdq(split, threshold) | {"nll_per_box": split_probdet_nll(split, threshold)}
        _add(findings, split, {(metric, ""): estimate for metric, estimate in scores.items()})
        findings.add(split.name, "pdq_threshold", threshold)
        findings.add(split.name, "pdq_frames", len(split.images))


def _add(findings: Findings, split: MatchedDetections, scores: Scores) -> None:
    for (metric, group), estimate in scores.items():
        add = findings.headline if metric in _HEADLINES and not group else findings.add
        add(split.name, metric, estimate, group)


@analysis("literature")
class _Literature(Analysis):
    curves = CURVES

    def run(self, inputs: Inputs, params: Params) -> Result:
        settings, statistics = params.get("regression", Regression), params.get("statistics", Statistics)
        return Result(literature(inputs.runs(), settings, statistics))
