"""Several boxes that stand for one object, and their mean and spread."""

import math
from typing import Any, NamedTuple

import numpy as np

from uqdet.core.boxes import side_lengths
from uqdet.core.covariance import products, widened
from uqdet.fusion.candidates import Candidates


class Groups(NamedTuple):
    """One entry for each member of each group. No group is empty."""

    group: np.ndarray
    """Ascending from 0."""
    row: np.ndarray
    """Of the candidates."""

    @property
    def sizes(self) -> np.ndarray:
        """`(groups, 1)`"""
        return np.bincount(self.group)[:, None]

    def sum(self, values: np.ndarray) -> np.ndarray:
        """From one value for each entry to one for each group."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.group, prepend=-1)), axis=0)

    def mean(self, of_candidates: np.ndarray) -> np.ndarray:
        return self.sum(of_candidates[self.row]) / self.sizes


def pooled_boxes(candidates: Candidates, groups: Groups, iou: float) -> dict[str, Any]:
    """The fields `boxes`, `aleatoric` and `epistemic` of one candidate for each group.

    The sample covariance is added to the mean of what the members state themselves. A lone box has no spread to
    measure: each side is taken as uniform over (1 - `iou`) times its width or height, the range that a group tolerates.
    """
    boxes, width = groups.mean(candidates.boxes), candidates.variance_width
    spread = groups.sum(products(candidates.boxes[groups.row] - boxes[groups.group], width))
    alone = widened(((1 - iou) * side_lengths(boxes) / math.sqrt(12)) ** 2, width)
    between = np.where(groups.sizes > 1, spread / np.maximum(groups.sizes - 1, 1), alone)
    stated = {name: groups.mean(np.nan_to_num(values)) for name, values in candidates.box_variances.items()}
    return stated | {"boxes": boxes, "epistemic": between + stated.get("epistemic", 0)}
