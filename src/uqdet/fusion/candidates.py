"""What a fusion takes and gives, and the mean and spread of several boxes that stand for one object."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from uqdet.core import covariance
from uqdet.core.boxes import side_lengths
from uqdet.core.covariance import products, widened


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
    """`(n, 4 or 10)` square pixels, as in `core.covariance`. The next is as wide."""
    epistemic: np.ndarray | None = None
    group_size: np.ndarray | None = None
    """`(n, 1)` how many boxes each is the mean of, once passes or a cluster have been pooled."""

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        """Concatenate candidates.

        Beside parts that were sampled, one that was not gets a spread of 0. A learned variance that only some parts
        have is left out.
        """
        if any(part.score_variance is not None for part in parts):
            parts = [part._as_sampled() if part.score_variance is None else part for part in parts]
        names = [name for name in vars(parts[0]) if all(getattr(part, name) is not None for part in parts)]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    @property
    def box_variances(self) -> dict[str, Any]:
        """Those of `aleatoric` and `epistemic` that it has."""
        return {name: values for name in ("aleatoric", "epistemic") if (values := getattr(self, name)) is not None}

    @property
    def variance_width(self) -> int:
        return max((values.shape[1] for values in self.box_variances.values()), default=covariance.DIAGONAL)

    @property
    def entropy(self) -> np.ndarray:
        """The expected entropy of the scores over the passes. For a single pass, it is the entropy of its scores."""
        return entr(self.scores) + entr(1 - self.scores) if self.expected_entropy is None else self.expected_entropy

    def mirrored(self, width: int) -> "Candidates":
        """The candidates as they lie in the image flipped left to right."""
        boxes = self.boxes[:, [2, 1, 0, 3]]
        boxes[:, [0, 2]] = width - boxes[:, [0, 2]]
        variances: dict[str, Any] = {name: covariance.mirrored(each) for name, each in self.box_variances.items()}
        return replace(self, boxes=boxes, **variances)

    def scaled(self, factor: float) -> "Candidates":
        """The candidates with the standard deviations of their boxes multiplied by `factor`."""
        return replace(self, **{name: values * factor**2 for name, values in self.box_variances.items()})

    def take(self, rows: np.ndarray) -> "Candidates":
        return Candidates(**{name: values[rows] for name, values in vars(self).items() if values is not None})

    def _as_sampled(self) -> "Candidates":
        no_spread = np.zeros((len(self.boxes), self.variance_width), self.boxes.dtype)
        epistemic = no_spread if self.epistemic is None else self.epistemic
        return replace(
            self, score_variance=np.zeros_like(self.scores), expected_entropy=self.entropy, epistemic=epistemic
        )


class Fused(NamedTuple):
    """One image's detections, best first."""

    candidates: Candidates
    label: np.ndarray
    """`(n,)` the class that each was detected as. One candidate may be detected as several."""


class Groups(NamedTuple):
    """Groups of candidates, with one entry for each member of each group. No group is empty."""

    group: np.ndarray
    """The member's group, ascending from 0."""
    row: np.ndarray
    """The member's row among the candidates."""

    @property
    def sizes(self) -> np.ndarray:
        """`(groups, 1)`"""
        return np.bincount(self.group)[:, None]

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Sum one value for each entry within each group."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.group, prepend=-1)), axis=0)

    def mean(self, of_candidates: np.ndarray) -> np.ndarray:
        return self.sum(of_candidates[self.row]) / self.sizes


def pooled_boxes(candidates: Candidates, groups: Groups, iou: float) -> dict[str, Any]:
    """The fields `boxes`, `aleatoric`, `epistemic` and `group_size` of one candidate for each group.

    The sample covariance is added to the mean of what the members state themselves. A lone box has no spread to
    measure: each side is taken as uniform over (1 - `iou`) times its width or height, the range that a group tolerates.
    """
    boxes, width = groups.mean(candidates.boxes), candidates.variance_width
    spread = groups.sum(products(candidates.boxes[groups.row] - boxes[groups.group], width))
    alone = widened(((1 - iou) * side_lengths(boxes) / math.sqrt(12)) ** 2, width)
    between = np.where(groups.sizes > 1, spread / np.maximum(groups.sizes - 1, 1), alone)
    stated = {name: groups.mean(np.nan_to_num(values)) for name, values in candidates.box_variances.items()}
    return stated | {"boxes": boxes, "epistemic": between + stated.get("epistemic", 0), "group_size": groups.sizes}
