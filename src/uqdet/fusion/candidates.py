"""What a fusion takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Candidates:
    """One image's boxes before fusion, each with its mean and spread over the passes. What a model lacks is None."""

    origin: np.ndarray
    """`(n,)` the number of each one's anchor or query."""
    boxes: np.ndarray
    """`(n, 4)` xyxy, pixels of the original image."""
    scores: np.ndarray
    """`(n, classes)`, as are the next three."""
    score_variance: np.ndarray | None = None
    expected_entropy: np.ndarray | None = None
    logit_variance: np.ndarray | None = None
    aleatoric: np.ndarray | None = None
    """`(n, 4)` variance of each side in square pixels, as is the next."""
    epistemic: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        names = [name for name, values in vars(parts[0]).items() if values is not None]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    def mirrored(self, width: int) -> "Candidates":
        """As they lie in the image flipped left to right. The two sides swap their variances."""
        swap = [2, 1, 0, 3]
        boxes = self.boxes[:, swap]
        boxes[:, [0, 2]] = width - boxes[:, [0, 2]]
        aleatoric, epistemic = (None if each is None else each[:, swap] for each in (self.aleatoric, self.epistemic))
        return replace(self, boxes=boxes, aleatoric=aleatoric, epistemic=epistemic)

    def take(self, rows: np.ndarray) -> "Candidates":
        return Candidates(**{name: values[rows] for name, values in vars(self).items() if values is not None})


class Fused(NamedTuple):
    """One image's detections, best first."""

    candidates: Candidates
    label: np.ndarray
    """`(n,)` the class that each was detected as. One candidate may be detected as several."""
