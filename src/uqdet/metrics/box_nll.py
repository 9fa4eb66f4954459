"""The likelihood of a whole box, and the way in which probdet (Harakeh and Waslander, 2021) reports it."""

import math

import numpy as np

from uqdet.metrics.average_precision import mean_ap
from uqdet.metrics.box_scores import NO_MATCHES
from uqdet.metrics.matching import Boxes, find_overlaps
from uqdet.stats.estimate import Estimate
from uqdet.stats.resampling import Resamples

_PROBDET_IOU = 0.5
_PROBDET_VARIANCE = 0.01
"""Square pixels that probdet adds to every side's variance."""


def gaussian_box_nll(residual: np.ndarray, covariance: np.ndarray, least_variance: float) -> np.ndarray:
    """`(n,)` nats, from `(n, 4)` pixels and `(n, 4, 4)` square pixels.

    The covariance of a few passes is singular, so its variance along every direction is raised to `least_variance`.
    """
    variance, directions = np.linalg.eigh(covariance)
    variance, along = variance.clip(min=least_variance), np.einsum("nij,ni->nj", directions, residual)
    return (along**2 / variance + np.log(2 * math.pi * variance)).sum(axis=1) / 2


def probdet_matches(detections: Boxes, score: np.ndarray, objects: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the true positives and of their objects. The keys are frames: classes play no part.

    A detection belongs to the first object that it overlaps enough, and each object keeps its highest score.
    """
    overlaps = find_overlaps(detections, score, objects, _PROBDET_IOU)
    first = np.full(len(score), len(objects.key))
    np.minimum.at(first, overlaps.detection, overlaps.object)
    rows = np.flatnonzero(first < len(objects.key))
    rows = rows[np.argsort(-score[rows], kind="stable")]
    matched, best = np.unique(first[rows], return_index=True)
    return rows[best], matched


def probdet_nll(
    resamples: Resamples, frame: np.ndarray, label: np.ndarray, residual: np.ndarray, covariance: np.ndarray
) -> Estimate:
    """The Gaussian NLL of the true positives, averaged within their objects' classes and then over those."""
    if not len(frame):
        return Estimate.missing(NO_MATCHES)
    nll = gaussian_box_nll(residual, covariance + _PROBDET_VARIANCE * np.eye(4), _PROBDET_VARIANCE)
    return mean_ap(resamples.mean(frame[label == each], nll[label == each], NO_MATCHES) for each in np.unique(label))
