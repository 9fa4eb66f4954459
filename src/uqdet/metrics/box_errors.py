"""The errors of matched boxes, and the scale that fits them."""

from dataclasses import dataclass

import numpy as np

from uqdet.core.boxes import box_lengths
from uqdet.core.families import family_named
from uqdet.core.variants import BoxFamily
from uqdet.metrics.matched import MatchedDetections
from uqdet.metrics.matching import Match
from uqdet.tables.detections import VariancePart

MIN_MATCHES = 10
"""The fewest that a scale is fitted on."""
NO_BOX_STD = "the detector gives no standard deviation for its boxes"
FEW_MATCHES = f"the fit frames have fewer than {MIN_MATCHES} matches, or no box error"


@dataclass(frozen=True)
class BoxErrors:
    """The errors of the matched detections, one entry for each, in the order of the objects.

    Sides are `(n, 4)` pixels.
    """

    split: MatchedDetections
    rows: np.ndarray
    objects: np.ndarray

    @classmethod
    def of(cls, split: MatchedDetections, min_score: float = 0.0, match: Match | None = None) -> "BoxErrors":
        match = match or split.match
        rows = np.flatnonzero(match.correct & (split.score >= min_score))
        rows = rows[np.argsort(match.object[rows])]
        return cls(split, rows, match.object[rows])

    @property
    def frame(self) -> np.ndarray:
        return self.split.frame[self.rows]

    @property
    def residual(self) -> np.ndarray:
        """True minus predicted."""
        return self.split.object_boxes[self.objects] - self.split.boxes[self.rows]

    @property
    def lengths(self) -> np.ndarray:
        """The width or height that each side's error is measured against.

        It is the predicted box's, as a user has no other.
        """
        return box_lengths(self.split.boxes[self.rows])

    @property
    def family(self) -> BoxFamily:
        return self.split.detections.provenance.box_family or "gaussian"

    def std(self, *parts: VariancePart, floor: float = 0.0) -> np.ndarray | None:
        variance = self.split.detections.box_variance(*parts)
        return None if variance is None else np.sqrt(variance[self.rows].clip(min=floor**2))


def fit_scale(residual: np.ndarray, std: np.ndarray, family: BoxFamily) -> float | None:
    """The maximum-likelihood factor on `std`. None on too few boxes, or if they have no error."""
    if len(residual) < MIN_MATCHES or not residual.any():
        return None
    return family_named(family).fit_std(residual / std)
