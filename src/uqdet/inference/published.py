"""A pretrained detector as it was published: all its classes, its own image size, and its own choice of detections."""

from dataclasses import dataclass

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.fusion.candidates import Candidates, Fused
from uqdet.inference.params import Inference
from uqdet.inference.predictor import Predictor
from uqdet.models.inputs import Frame
from uqdet.models.pretrained.checkpoint import Checkpoint
from uqdet.models.pretrained.detector import Pretrained
from uqdet.models.spec import ModelSpec
from uqdet.tables.detections import Provenance

_PLACEHOLDER = "N/A"
"""The name of an output that stands for a gap in COCO's numbering."""


def published_model(checkpoint: Checkpoint) -> Pretrained:
    outputs: dict[str, list[int]] = {}
    for index, name in enumerate(checkpoint.labels):
        if name != _PLACEHOLDER:
            outputs.setdefault(name, []).append(index)
    name = checkpoint.name.partition("@")[0].rpartition("/")[2]
    return Pretrained.of_checkpoint(checkpoint, ModelSpec(name=name, classes=tuple(outputs)), outputs)


@dataclass(frozen=True)
class PublishedPredictor(Predictor):
    model: Pretrained

    @classmethod
    def of(cls, model: Pretrained, settings: Inference, model_hash: str) -> "PublishedPredictor":
        """More than one pass turns on the dropout that it was trained with."""
        config = model.published.network.config
        if settings.passes > 1:
            if not config.dropout:
                raise UqdetError(
                    f"{model.spec.name} was trained without dropout, so its passes would all be alike. Use --augment "
                    "in place of --passes, or give it dropout in a study with `uqdet profile pretrained`."
                )
            model = model.with_spec(dropout="decoder", rate=config.dropout)
        own = {"nms_iou": 1.0, "max_detections": model.family.most_detections or config.num_queries}
        return cls(model, settings.model_copy(update=own), model_hash=model_hash)

    def provenance(self, passes: int | None = None) -> Provenance:
        spec = self.model.spec
        title = f"{spec.name} {spec.title}" if spec.drops or spec.augment else spec.name
        return super().provenance(passes).model_copy(update={"title": title})

    def fuse(self, candidates: Candidates, frame: Frame) -> Fused:
        """As in transformers: no box is cut or suppressed, and under a softmax a query has only its best class."""
        scores, boxes = candidates.scores, candidates.boxes
        reaches = (scores >= self.settings.min_score) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1, keepdims=True)
        if self.model.family.softmax:
            reaches &= np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
        row, label = np.nonzero(reaches)
        best = np.argsort(-scores[row, label], kind="stable")[: self.settings.max_detections]
        return Fused(candidates.take(row[best]), label[best])
