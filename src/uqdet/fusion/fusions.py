"""The fusions that `inference.fusion` and a variant's `fusion` choose from. Each starts from what NMS keeps."""

from typing import Protocol

from uqdet.core.variants import FusionName
from uqdet.fusion.candidates import Candidates, Fused
from uqdet.fusion.clusters import bayesod, cluster_statistics
from uqdet.fusion.groups import Groups


class Fusion(Protocol):
    def __call__(self, centres: Fused, candidates: Candidates, clusters: Groups, iou: float) -> Fused:
        """The same detections, with boxes and variances from the clusters, which were formed at `iou`."""


FUSIONS: dict[FusionName, Fusion | None] = {"nms": None, "cluster": cluster_statistics, "bayesod": bayesod}
