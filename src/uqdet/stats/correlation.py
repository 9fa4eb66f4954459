"""Rank correlation with an interval."""

import numpy as np

from uqdet.stats.estimate import Estimate, divide
from uqdet.stats.resampling import Resamples, count_frames, middle_ranks


def spearman(
    resamples: Resamples, frame: np.ndarray, first: np.ndarray, second: np.ndarray, given: np.ndarray | None = None
) -> Estimate:
    """Spearman's correlation, or the partial one that is left once the ranks of `given` are regressed out."""
    if len(frame) < 3:
        return Estimate.missing("fewer than three matched detections")
    x, y = _centred_ranks(first), _centred_ranks(second)
    if given is not None and (z := _centred_ranks(given)).any():
        x, y = x - z * (x @ z) / (z @ z), y - z * (y @ z) / (z @ z)
    count = resamples.total(frame)
    mx, my, xx, yy, xy = (divide(resamples.total(frame, term), count) for term in (x, y, x * x, y * y, x * y))
    spread = np.sqrt(((xx - mx**2) * (yy - my**2)).clip(min=0))
    correlation = divide(xy - mx * my, np.where(spread < 1e-9, 0, spread))
    return Estimate.of(correlation, count_frames(frame), "one of the two does not vary", (-1.0, 1.0))


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    return middle_ranks(values) / len(values) - 0.5
