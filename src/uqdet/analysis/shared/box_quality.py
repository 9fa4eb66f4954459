"""PDQ and probdet's NLL of a split, over the detections from one score up."""

import numpy as np

from uqdet.analysis.shared.box_errors import NO_BOX_STD
from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.analysis.shared.regions import excused, objects_and_crowds
from uqdet.core.covariance import to_matrices
from uqdet.metrics.box_nll import probdet_matches, probdet_nll
from uqdet.metrics.matching import Boxes
from uqdet.metrics.pdq import assign_by_quality, pdq
from uqdet.stats.estimate import Estimate

NO_SIZE = "PDQ needs the size of every image, which neither the labels nor the results give (--image-size)"
_NARROW = 1.0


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
    """PDQ's pixels are inclusive, so such a side lies a pixel outside the image, where its chance is dropped."""
    at_border = detections.corners[:, 2:] > sizes[detections.key] - 0.5
    return int((at_border & (covariance[:, [2, 3], [2, 3]] < _NARROW**2)).any(axis=1).sum())


def _covariance(split: MatchedDetections, rows: np.ndarray) -> np.ndarray | None:
    packed = split.detections.covariance_rows()
    return None if packed is None else to_matrices(packed[rows])


def _class_probability(split: MatchedDetections, rows: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Where the detector gives no score for another class, the others share what its own score leaves."""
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
