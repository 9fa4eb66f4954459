"""Scores of a predicted distribution of box errors. `residual` and `std` are `(n, 4)` pixels.

The likelihood of a whole box is also given as probdet (Harakeh and Waslander, 2021) reports it.
"""

import math
from collections.abc import Sequence

import numpy as np

from uqdet.core.families import family_named
from uqdet.core.variants import BoxFamily
from uqdet.metrics.average_precision import mean_ap
from uqdet.metrics.matching import Boxes, find_overlaps
from uqdet.stats.estimate import POSITIVE, UNIT, Estimate, divide
from uqdet.stats.resampling import Resamples, count_frames, maximum, sum_of_magnitudes
from uqdet.stats.tables import percent

NO_MATCHES = "no detection matches an object"
LEVELS = np.linspace(0.05, 0.95, 19)
_ENERGY_SAMPLES = 32
_PROBDET_IOU = 0.5
_PROBDET_VARIANCE = 0.01
"""Square pixels that probdet adds to every side's variance."""


def nll(residual: np.ndarray, std: np.ndarray, family: BoxFamily) -> np.ndarray:
    """The negative log-likelihood of each side."""
    return family_named(family).nll(residual, std)


def covered(residual: np.ndarray, std: np.ndarray, family: BoxFamily, level: float) -> np.ndarray:
    """Whether each side lies within the central interval of that level."""
    return np.abs(residual) <= family_named(family).half_width(level) * std


def energy_score(
    residual: np.ndarray, std: np.ndarray, family: BoxFamily, seed: int, root: np.ndarray | None = None
) -> np.ndarray:
    """`(n,)` E‖X - y‖ - E‖X - X'‖ / 2 over the four sides (Gneiting and Raftery, 2007), by unbiased sampling.

    For sides that are not independent, `root` takes the place of `std`: `(n, 4, 4)`, with covariance = root rootᵀ.
    """
    rng = np.random.default_rng(seed)

    def draw() -> np.ndarray:
        unit = family_named(family).sample(rng, std.shape)
        return std * unit if root is None else np.einsum("nij,nj->ni", root, unit)

    total, previous = np.zeros(len(std)), draw()
    for _ in range(_ENERGY_SAMPLES):
        sample = draw()
        total += np.linalg.norm(sample - residual, axis=1) - np.linalg.norm(sample - previous, axis=1) / 2
        previous = sample
    return total / _ENERGY_SAMPLES


def likelihood_and_coverage(
    resamples: Resamples,
    frame: np.ndarray,
    residual: np.ndarray,
    std: np.ndarray,
    family: BoxFamily,
    levels: Sequence[float],
) -> dict[str, Estimate]:
    """`nll` and `coverage<level>` per side; for whole boxes also the share with all four sides covered."""
    scores = {"nll": resamples.mean(frame, nll(residual, std, family).mean(axis=1), NO_MATCHES)}
    for level in levels:
        name, inside = f"coverage{percent(level)}", covered(residual, std, family, level)
        scores[name] = resamples.mean(frame, inside.mean(axis=1), NO_MATCHES, UNIT)
        if residual.shape[1] > 1:
            scores[f"{name}_per_box"] = resamples.mean(frame, np.asarray(inside.all(axis=1)), NO_MATCHES, UNIT)
    return scores


def normalised_std(resamples: Resamples, frame: np.ndarray, ratio: np.ndarray) -> Estimate:
    """The standard deviation of residual / std over all sides: 1 if the deviations are right."""
    count = resamples.total(frame)
    mean, square = (divide(resamples.total(frame, term.mean(axis=1)), count) for term in (ratio, ratio**2))
    return resamples.estimate(np.sqrt((square - mean**2).clip(min=0)), frame, NO_MATCHES, POSITIVE)


def interval_calibration_error(
    resamples: Resamples, frame: np.ndarray, residual: np.ndarray, std: np.ndarray, family: BoxFamily
) -> Estimate:
    """The mean of |coverage - level| over LEVELS (after Kuleshov et al., 2018)."""
    if not len(frame):
        return Estimate.missing(NO_MATCHES)
    return sum_of_magnitudes(resamples, _coverage_gaps(resamples, frame, residual, std, family) / len(LEVELS), frame)


def worst_coverage_gap(
    resamples: Resamples, frame: np.ndarray, residual: np.ndarray, std: np.ndarray, family: BoxFamily
) -> Estimate:
    """The largest |coverage - level| over LEVELS."""
    if not len(frame):
        return Estimate.missing(NO_MATCHES)
    gaps = resamples.draws(_coverage_gaps(resamples, frame, residual, std, family))
    worst = float(np.abs(gaps[:, 0]).max())
    return maximum(np.concatenate([gaps, -gaps]), worst, count_frames(frame), resamples.sequences_in(frame))


def _coverage_gaps(
    resamples: Resamples, frame: np.ndarray, residual: np.ndarray, std: np.ndarray, family: BoxFamily
) -> np.ndarray:
    """`(levels, 1 + resamples)` coverage minus level."""
    inside = np.stack([resamples.total(frame, covered(residual, std, family, level).mean(axis=1)) for level in LEVELS])
    return divide(inside, resamples.total(frame)) - LEVELS[:, None]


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
