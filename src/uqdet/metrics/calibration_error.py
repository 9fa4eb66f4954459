"""Binned calibration errors: Σ (n_b / N) |mean target_b - mean score_b|.

With correctness as the target this is D-ECE (Küppers et al., 2020). With the IoU of a match, 0 without one, and a mean
over the classes that have both objects and detections, it is LaECE (Oksuz et al., 2023).
"""

from dataclasses import dataclass, replace

import numpy as np

from uqdet.core.seeds import stable_seed
from uqdet.stats.estimate import MIN_FRAMES, Estimate, divide
from uqdet.stats.resampling import Resamples, frames_by_key, sum_of_magnitudes

NO_DETECTIONS = "there are no detections"
_SIMULATIONS = 40
_NORMAL_FROM = 5
"""From this variance, a bin's summed gap is taken as normal. Its mean size is then right to 2%."""


@dataclass(frozen=True)
class Forecasts:
    """Each detection's score, and the target that it forecasts.

    With `label`, errors are taken within each class and averaged.
    """

    frame: np.ndarray
    score: np.ndarray
    target: np.ndarray
    label: np.ndarray | None = None


def score_bin(score: np.ndarray, bins: int) -> np.ndarray:
    """The index among equal bins over [0, 1]. Each holds its lower edge, and the last holds 1 too."""
    nearest_edge = np.rint(score * bins).clip(0, bins).astype(int)  # several times faster than a search
    return (nearest_edge - (score < np.linspace(0, 1, bins + 1)[nearest_edge])).clip(0, bins - 1)


def calibration_error(resamples: Resamples, forecasts: Forecasts, bins: int) -> Estimate:
    frame, score, target = forecasts.frame, forecasts.score, forecasts.target
    if not len(score):
        return Estimate.missing(NO_DETECTIONS)
    group, groups, cell = _cells(forecasts, bins)
    is_filled = np.bincount(cell) > 0  # most bins of a rare class are empty, and add nothing
    cell, of_cell = (is_filled.cumsum() - 1)[cell], np.flatnonzero(is_filled) // bins
    sizes = (groups * resamples.totals(frame, group, groups))[of_cell]
    gaps = divide(resamples.totals(frame, cell, len(of_cell), target - score), sizes)
    if gaps.shape[1] == 1:
        return sum_of_magnitudes(resamples, gaps, frame)
    # A thin bin whose few detections agree looks free of noise to the bootstrap. Chance says otherwise.
    least_error = np.sqrt(np.bincount(cell, _variance_when_perfect(score, target))) / sizes[:, 0]
    error = sum_of_magnitudes(resamples, gaps, frame, least_error)
    # A class in a handful of frames weighs as much as any other, and all of its error may be chance.
    is_rare = frames_by_key(group, frame, groups) < MIN_FRAMES
    if error.sequences is not None:
        is_rare |= frames_by_key(group, resamples.unit[frame], groups) < 2
    return replace(error, too_high=error.too_high + float(np.abs(gaps[is_rare[of_cell], 0]).sum()))


def error_when_perfect(forecasts: Forecasts, bins: int, seed: int, unit: np.ndarray | None = None) -> Estimate:
    """What `calibration_error` gives on average if these scores are perfectly calibrated.

    `unit` is each frame's sequence, or its own number. Only the targets of one sequence depend on each other.
    """
    score = forecasts.score
    if not len(score):
        return Estimate.missing(NO_DETECTIONS)
    group, groups, cell = _cells(forecasts, bins)
    weight = np.repeat(1 / (groups * np.bincount(group)), bins)
    variance = np.bincount(cell, _variance_when_perfect(score, forecasts.target), groups * bins)
    if unit is not None and unit.max() + 1 < len(unit):
        between = _variance_over_sequences(forecasts.target - score, cell, groups * bins, unit[forecasts.frame])
        variance = np.maximum(variance, between)
    is_full = variance >= _NORMAL_FROM
    of_full = np.sqrt(2 / np.pi * variance[is_full]) @ weight[is_full]
    thin = ~is_full[cell]
    score, cell = score[thin], cell[thin]
    chance, stretch, shortfall = _perfect_model(score, forecasts.target)
    rng = np.random.default_rng(stable_seed("perfect", seed))
    errors, scores = [], np.bincount(cell, score, groups * bins)
    for _ in range(_SIMULATIONS):
        right = np.flatnonzero(rng.random(len(score)) < chance)
        target = 1 - stretch[right] * shortfall[rng.integers(len(shortfall), size=len(score))[right]]
        errors.append(np.abs(np.bincount(cell[right], target, groups * bins) - scores) @ weight)
    return Estimate(float(of_full + np.mean(errors)))


def _cells(forecasts: Forecasts, bins: int) -> tuple[np.ndarray, int, np.ndarray]:
    if forecasts.label is None:
        return np.zeros(len(forecasts.score), int), 1, score_bin(forecasts.score, bins)
    place = (np.bincount(forecasts.label) > 0).cumsum() - 1
    group = place[forecasts.label]
    return group, int(place[-1]) + 1, group * bins + score_bin(forecasts.score, bins)


def _variance_over_sequences(gap: np.ndarray, cell: np.ndarray, cells: int, sequence: np.ndarray) -> np.ndarray:
    """`(cells,)` the variance of each cell's summed gap, estimated from its sequences.

    It is taken about the cell's mean, so miscalibration adds nothing to it.
    """
    pairs, pair = np.unique(sequence * cells + cell, return_inverse=True)
    own, size = pairs % cells, np.bincount(cell, minlength=cells)
    deviation = np.bincount(pair, gap - np.bincount(cell, gap)[cell] / size[cell])
    # A sequence pulls the mean toward itself by its share of the cell.
    return np.bincount(own, np.nan_to_num(divide(deviation**2, 1 - np.bincount(pair) / size[own])), cells)


def _variance_when_perfect(score: np.ndarray, target: np.ndarray) -> np.ndarray:
    chance, stretch, shortfall = _perfect_model(score, target)
    return (chance * (1 - 2 * stretch * shortfall.mean() + stretch**2 * np.mean(shortfall**2)) - score**2).clip(min=0)


def _perfect_model(score: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A target whose mean is the score: 1 - stretch * shortfall with probability `chance`, and 0 otherwise.

    The shortfall is that of a random actual match, so for a target of 0 or 1 this is Bernoulli(score).
    """
    shortfall = 1 - target[target > 0].astype(float) if target.any() else np.zeros(1)
    typical = shortfall.mean()
    return np.minimum(score / (1 - typical), 1), np.minimum((1 - score) / max(typical, 1e-12), 1), shortfall
