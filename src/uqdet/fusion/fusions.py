"""The fusions that `inference.fusion` and a variant's `fusion` choose from.

Each starts from what NMS keeps, with its scores. The boxes around a detection then say where it lies, and how surely.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from uqdet.core.boxes import iou as pairwise_iou
from uqdet.core.covariance import mapped, to_matrices
from uqdet.core.variants import FusionName
from uqdet.fusion.candidates import Candidates, Fused, Groups, pooled_boxes

_LEAST_VARIANCE = 1e-4
"""Square pixels, added to each side, so that a box whose passes all agree has a finite precision."""


def clusters_around(centres: Fused, candidates: Candidates, min_score: float, iou: float) -> Groups:
    """For each detection, the candidates of its class that overlap it by `iou`. It is one of them."""
    reaches = (candidates.scores >= min_score).T[centres.label]
    is_itself = centres.candidates.origin[:, None] == candidates.origin
    is_near = pairwise_iou(centres.candidates.boxes, candidates.boxes) >= iou
    return Groups(*np.nonzero(reaches & (is_near | is_itself)))


def cluster_statistics(centres: Fused, candidates: Candidates, clusters: Groups, iou: float) -> Fused:
    """The mean box of each cluster. Its spread is added to the mean of what its boxes state themselves."""
    return Fused(replace(centres.candidates, **pooled_boxes(candidates, clusters, iou)), centres.label)


def bayesod(centres: Fused, candidates: Candidates, clusters: Groups, iou: float) -> Fused:
    """BayesOD (Harakeh et al., 2020): Σ = (Σ_i Σ_i⁻¹)⁻¹, and the box is the mean with the weights W_i = Σ Σ_i⁻¹.

    As Σ = Σ_i W_i Σ_i W_iᵀ, its aleatoric and its epistemic part stay apart. It takes the boxes as independent, which
    they are not, so Σ is too small until a fitted scale corrects it.
    """
    members = candidates.take(clusters.row)
    # After one pass with dropout, the epistemic part is NaN.
    parts = {name: values.astype(float) for name, values in members.box_variances.items() if not np.isnan(values).any()}
    precision = np.linalg.inv(sum(map(to_matrices, parts.values())) + _LEAST_VARIANCE * np.eye(4))
    weights = np.linalg.inv(clusters.sum(precision))[clusters.group] @ precision
    fused = {name: clusters.sum(mapped(values, weights)) for name, values in parts.items()}
    # Offsets from the centre, so that rounding in the weights does not move a box far from the origin.
    own = centres.candidates.boxes
    fused["boxes"] = own + clusters.sum((weights @ (members.boxes - own[clusters.group])[..., None])[..., 0])
    # Weights that are matrices can carry a side past its opposite.
    is_box = (fused["boxes"][:, 2:] > fused["boxes"][:, :2]).all(axis=1, keepdims=True)
    fused["boxes"] = np.where(is_box, fused["boxes"], own)
    return Fused(replace(centres.candidates, **fused), centres.label)


class Fusion(Protocol):
    def __call__(self, centres: Fused, candidates: Candidates, clusters: Groups, iou: float) -> Fused:
        """The same detections, with boxes and variances from the clusters, which were formed at `iou`."""


FUSIONS: dict[FusionName, Fusion | None] = {"nms": None, "cluster": cluster_statistics, "bayesod": bayesod}
