"""The fusions that `inference.fusion` and a variant's `fusion` choose from.

Each starts from what NMS keeps, with its scores. The boxes around a detection then say where it lies, and how surely.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from uqdet.core.boxes import iou as pairwise_iou
from uqdet.core.covariance import mapped, to_matrices, widened
from uqdet.core.errors import UqdetError
from uqdet.core.methods import Kind, method_file
from uqdet.fusion.candidates import Candidates, Fused, Groups, pooled_boxes

_LEAST_VARIANCE = 1e-4
"""Square pixels, added to each side, so that a box whose passes all agree has a finite precision."""


def clusters_around(centres: Fused, candidates: Candidates, min_score: float, iou: float) -> Groups:
    """For each detection, the candidates of its class that overlap it by `iou`. It is one of them."""
    reaches = (candidates.scores >= min_score).T[centres.label]
    is_itself = centres.candidates.origin[:, None] == candidates.origin
    is_near = pairwise_iou(centres.candidates.boxes, candidates.boxes) >= iou
    return Groups(*np.nonzero(reaches & (is_near | is_itself)))


class FrameFusion(ABC):
    """A fusion of all the clusters of a frame at once. uqdet's own are written so, for speed."""

    @abstractmethod
    def __call__(self, centres: Fused, candidates: Candidates, clusters: Groups, iou: float) -> Fused:
        """Return the same detections, with boxes and variances from the clusters, which were formed at `iou`."""


class Fusion(FrameFusion):
    """The base of a study's fusion, which sees one cluster at a time."""

    @abstractmethod
    def fuse(self, boxes: np.ndarray, scores: np.ndarray, variances: np.ndarray | None) -> tuple[ArrayLike, ArrayLike]:
        """One cluster's box, and the variance of its four sides.

        `boxes` is `(n, 4)` xyxy pixels, best score first, and `variances` what each states of itself, if anything.
        """

    def __call__(self, centres: Fused, candidates: Candidates, clusters: Groups, iou: float) -> Fused:
        parts = [values[:, :4] for values in candidates.box_variances.values() if not np.isnan(values).any()]
        stated = np.sum(parts, axis=0) if parts else None
        boxes, variance = np.empty((2, len(centres.label), 4))
        for index, label in enumerate(centres.label):
            rows = clusters.row[clusters.group == index]
            rows = rows[np.argsort(-candidates.scores[rows, label], kind="stable")]
            own = None if stated is None else stated[rows]
            found = self.fuse(candidates.boxes[rows], candidates.scores[rows, label], own)
            boxes[index], variance[index] = self._checked(found)
        # The variance is divided into its aleatoric and its epistemic part as that of the cluster's mean is.
        fused = pooled_boxes(candidates, clusters, iou) | {"boxes": boxes}
        learned = fused["aleatoric"][:, :4] if "aleatoric" in fused else 0
        share = learned / np.maximum(learned + fused["epistemic"][:, :4], 1e-30)
        for name, part in (("aleatoric", share), ("epistemic", 1 - share)):
            if name in fused:
                fused[name] = widened(part * variance, candidates.variance_width)
        return Fused(replace(centres.candidates, **fused), centres.label)

    def _checked(self, found: object) -> np.ndarray:
        with suppress(ValueError, TypeError):
            box, variance = both = np.array(found, float)
            if both.shape == (2, 4) and np.isfinite(both).all() and (box[2:] > box[:2]).all() and variance.min() >= 0:
                return both
        raise UqdetError(
            f"{method_file(type(self).__module__.rpartition('.')[2])}: `fuse` must return a box x1, y1, x2, y2 with "
            f"an area, and four variances of at least 0. It returned {found!r:.200}."
        )


fusion: Kind[FrameFusion] = Kind("fusion", Fusion)


@fusion("nms", title="")
class Suppression(FrameFusion):
    def __call__(self, centres: Fused, candidates: Candidates, clusters: Groups, iou: float) -> Fused:
        return centres


@fusion("cluster", title="Cluster")
class ClusterStatistics(FrameFusion):
    """The mean box of each cluster. Its spread is added to the mean of what its boxes state themselves."""

    def __call__(self, centres: Fused, candidates: Candidates, clusters: Groups, iou: float) -> Fused:
        return Fused(replace(centres.candidates, **pooled_boxes(candidates, clusters, iou)), centres.label)


@fusion("bayesod", title="BayesOD")
class BayesOD(FrameFusion):
    """BayesOD (Harakeh et al., 2020): Σ = (Σ_i Σ_i⁻¹)⁻¹, and the box is the mean with the weights W_i = Σ Σ_i⁻¹.

    As Σ = Σ_i W_i Σ_i W_iᵀ, its aleatoric and its epistemic part stay apart. It takes the boxes as independent, which
    they are not, so Σ is too small until a fitted scale corrects it.
    """

    def __call__(self, centres: Fused, candidates: Candidates, clusters: Groups, iou: float) -> Fused:
        members = candidates.take(clusters.row)
        # After one pass with dropout, the epistemic part is NaN.
        parts = {
            name: values.astype(float) for name, values in members.box_variances.items() if not np.isnan(values).any()
        }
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
