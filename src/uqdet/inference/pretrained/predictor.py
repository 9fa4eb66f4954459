"""The predictors of a pretrained detector: as a study trained it, and as it was published."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from uqdet.core.covariance import products
from uqdet.core.errors import UqdetError
from uqdet.fusion.candidates import Candidates, Fused
from uqdet.inference.frames import Frame, PassOutputs, once
from uqdet.inference.params import Inference
from uqdet.inference.predictor import Predictor
from uqdet.models.pretrained.checkpoint import Checkpoint
from uqdet.models.pretrained.decoder import Decoded, decode
from uqdet.models.pretrained.detector import Pretrained
from uqdet.models.pretrained.encoder import DecoderInputs
from uqdet.models.pretrained.heads import HeadOutputs, clues_of
from uqdet.models.spec import ModelSpec
from uqdet.tables.provenance import Form, Provenance

_PASSES_ON_A_CPU = 6
"""A CPU gains from a batch only while it fits the cache."""
_BYTES_PER_PASS = 2**26
_PLACEHOLDER = "N/A"
"""The name of an output that stands for a gap in COCO's numbering."""


class EncodedQueries:
    """One image on its way through the detector. Its candidates are the queries.

    All of it runs in float32: half precision would round a box by about as much as its uncertainty.
    """

    def __init__(self, model: Pretrained, frame: Frame, no_object_weight: float = 1.0) -> None:
        """The scores are corrected for `no_object_weight`. The heads read them as they were in training."""
        self.model, self.frame, self.no_object_weight = model, frame, no_object_weight

    def passes(self, keys: Tensor | None, memory_bytes: float) -> Iterator[PassOutputs]:
        """Run the passes in batches. An ensemble's heads take turns, and the first serves the pass without keys."""
        if keys is None:
            yield self._outputs(self._plain, first=0)
            return
        size = _PASSES_ON_A_CPU if keys.device.type == "cpu" else max(1, int(memory_bytes // _BYTES_PER_PASS))
        for first in range(0, len(keys), size):
            yield self._outputs(self._sampled(keys[first : first + size]), first)

    def features(self, candidates: Tensor) -> Tensor:
        return self._plain.features[0, candidates]

    @once
    def _inputs(self) -> DecoderInputs:
        with self._float32():
            return self.model.published.encoded(self.frame.resized)

    @once
    def _plain(self) -> Decoded:
        with self._float32():
            if self.model.spec.drops:
                return decode(self.model.published.network, [self._inputs], None)
            return self.model.published.decoded([self.frame.resized], None)

    def _sampled(self, keys: Tensor) -> Decoded:
        spec = self.model.spec
        if not spec.drops:
            return Decoded(*(part.expand(len(keys), -1, -1) for part in self._plain))
        with self._float32():
            return decode(self.model.published.network, [self._inputs], spec.masks(keys))

    def _outputs(self, decoded: Decoded, first: int) -> PassOutputs:
        model, spec = self.model, self.model.spec
        pixels = torch.tensor([self.frame.width, self.frame.height] * 2, device=model.device)
        with self._float32():
            logits, queries = model.queries(decoded)
            scores = model.class_head.scores(logits, self.no_object_weight)
            if not model.heads:
                return PassOutputs(queries.boxes * pixels, scores)
            clues, passes = clues_of(queries), torch.arange(len(queries.boxes))
            members = [member(queries, clues) for member in model.heads]
            turn = (first + passes) % len(members)
            own = HeadOutputs(*(torch.stack(part)[turn, passes] for part in zip(*members, strict=True)))
        variance = spec.box_head.variance(own.box)
        return PassOutputs(
            (queries.boxes + own.box[..., :4] * queries.units) * pixels,
            own.chance.sigmoid() if spec.chance else scores,
            None if variance is None else variance * products(queries.units * pixels, variance.shape[-1]),
        )

    def _float32(self) -> torch.autocast:
        return torch.autocast(self.model.device.type, enabled=False)


@dataclass(frozen=True)
class PretrainedPredictor(Predictor):
    model: Pretrained

    def encoded(self, frame: Frame) -> EncodedQueries:
        return EncodedQueries(self.model, frame, self.model.no_object_weight if self.corrects_scores else 1.0)

    @property
    def corrects_scores(self) -> bool:
        """Whether the scores are corrected for the weight of "no object". A learned chance needs no correction."""
        return self.settings.scores == "corrected" and self.model.no_object_weight != 1 and not self.model.spec.chance

    @property
    def form(self) -> Form:
        return Form(scores="corrected" if self.corrects_scores else "published", box_prior=self.box_prior)

    def provenance(self, passes: int | None = None) -> Provenance:
        return super().provenance(passes).model_copy(update={"frozen": True})


def published_model(checkpoint: Checkpoint) -> Pretrained:
    outputs: dict[str, list[int]] = {}
    for index, name in enumerate(checkpoint.labels):
        if name != _PLACEHOLDER:
            outputs.setdefault(name, []).append(index)
    name = checkpoint.name.partition("@")[0].rpartition("/")[2]
    spec = ModelSpec(name=name, classes=tuple(outputs), corrected_by_default=True)
    return Pretrained.of_checkpoint(checkpoint, spec, outputs)


@dataclass(frozen=True)
class PublishedPredictor(PretrainedPredictor):
    """Runs a detector as published: with all its classes, its own image size and its own choice of detections."""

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
        """Select as transformers does: no box is cut or suppressed, and under a softmax only the best class counts."""
        scores, boxes = candidates.scores, candidates.boxes
        reaches = (scores >= self.settings.min_score) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1, keepdims=True)
        if self.model.family.softmax:
            reaches &= np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
        row, label = np.nonzero(reaches)
        best = np.argsort(-scores[row, label], kind="stable")[: self.settings.max_detections]
        return Fused(candidates.take(row[best]), label[best])


PREDICTOR = PretrainedPredictor
