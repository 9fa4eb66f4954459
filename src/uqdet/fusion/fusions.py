"""The fusions that `inference.fusion` chooses from."""

from typing import Protocol

from uqdet.fusion.candidates import Candidates, Fused
from uqdet.fusion.nms import nms


class Fusion(Protocol):
    def __call__(self, candidates: Candidates, min_score: float, iou: float, max_detections: int) -> Fused:
        """Boxes of one class that overlap by more than `iou` stand for one object."""


FUSIONS: dict[str, Fusion] = {"nms": nms}
