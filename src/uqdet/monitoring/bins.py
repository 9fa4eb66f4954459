"""The adjusted variance: how unusual a variance is for a detection with that score."""

import numpy as np
from pydantic import PositiveFloat

from uqdet.core.stored import Stored
from uqdet.metrics.calibration_error import score_bin
from uqdet.tables.detections import Detections


class VarianceBins(Stored):
    edges: list[float]
    """The scores at which one bin ends and the next starts."""
    mean: list[float]
    std: list[PositiveFloat]

    def adjust(self, score: np.ndarray, variance: np.ndarray) -> np.ndarray:
        index = np.searchsorted(self.edges, score, "right")
        return (variance - np.array(self.mean)[index]) / np.array(self.std)[index]


def fit_variance_bins(detections: Detections, min_score: float, bins: int, min_count: int) -> VarianceBins | None:
    """Neighbouring bins are merged until each has `min_count` detections. None if the variance allows no bin."""
    if not detections.has("score_var"):
        return None
    score, variance = (detections.rows[name].to_numpy(float) for name in ("score", "score_var"))
    score, variance = score[score >= min_score], variance[score >= min_score]
    if len(score) < min_count or variance.std() == 0:
        return None
    edges, closed = [], 0
    below = np.bincount(score_bin(score, bins), minlength=bins).cumsum()
    for edge, count in zip(np.linspace(0, 1, bins + 1)[1:], below, strict=True):
        if count - closed >= min_count and len(score) - count >= min_count:
            edges.append(float(edge))
            closed = count
    index = np.searchsorted(edges, score, "right")
    groups = [variance[index == number] for number in range(len(edges) + 1)]
    floor = 1e-6 * variance.std()
    return VarianceBins(
        edges=edges,
        mean=[float(group.mean()) for group in groups],
        std=[float(max(group.std(ddof=1), floor)) for group in groups],
    )
