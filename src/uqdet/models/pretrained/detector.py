"""A detector of transformers as a trainable detector."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from uqdet.core.boxes import iou
from uqdet.core.seeds import stable_seed
from uqdet.models.cache import FrozenCache
from uqdet.models.detector import Sample, TrainableDetector
from uqdet.models.dropout import mask_keys
from uqdet.models.params import InitialWeights, Learning, Model
from uqdet.models.pretrained.checkpoint import Checkpoint, open_checkpoint
from uqdet.models.pretrained.decoder import Decoded
from uqdet.models.pretrained.encoder import pads, resize
from uqdet.models.pretrained.families import FAMILIES
from uqdet.models.pretrained.frozen import CutNetwork
from uqdet.models.pretrained.heads import HeadOutputs, Heads, Queries, clues_of
from uqdet.models.pretrained.losses import Matches, Truth, head_loss, set_loss
from uqdet.models.pretrained.network import published_weights, read_weights, with_backbone_config
from uqdet.models.pretrained.spec import ClassHead, PretrainedSpec
from uqdet.models.spec import ModelSpec
from uqdet.models.trainable import BatchLoss

_PUBLISHED = "published."


class Pretrained(TrainableDetector):
    architecture, spec_type = "pretrained", PretrainedSpec
    candidate, pretrained_prefix = "query", _PUBLISHED
    spec: PretrainedSpec

    def __init__(self, spec: PretrainedSpec, weights: dict[str, Tensor] | None = None, seed: int = 0) -> None:
        """`weights` are those of the published network."""
        super().__init__()
        self.spec, self.family = spec, FAMILIES[spec.config["model_type"]]
        with torch.random.fork_rng(devices=[]):
            self.published = CutNetwork(spec, weights)
            config = self.published.network.config
            self.class_head = ClassHead(spec, config.d_model, config.num_labels, self.family.softmax)
            torch.default_generator.manual_seed(stable_seed("heads", seed))
            members = spec.members if spec.chance or spec.box_head.family else 0
            self.heads = nn.ModuleList(Heads(spec, config.d_model) for _ in range(members))
        self._seed = seed

    @classmethod
    def build(cls, spec: PretrainedSpec, seed: int = 0) -> Self:
        return cls(spec, seed=seed)

    @classmethod
    def initial(cls, spec: ModelSpec, settings: Model, weights: InitialWeights, seed: int) -> Self:
        """The published model. It runs at the size in `settings` if its processor keeps the aspect and pads nothing."""
        checkpoint = open_checkpoint(weights.source)
        model = cls.of_checkpoint(checkpoint, spec, weights.own_outputs)
        if dict(model.published.processor.size).get("shortest_edge") and not pads(model.published.processor):
            size = {"shortest_edge": settings.shorter_side, "longest_edge": settings.longer_side}
            processor = {key: value for key, value in checkpoint.processor.items() if key != "max_size"}
            model.spec = model.spec.model_copy(update={"processor": processor | {"size": size}})
            model.published.processor.size = type(model.published.processor.size)(**size)
        return model

    @classmethod
    def of_checkpoint(cls, checkpoint: Checkpoint, spec: ModelSpec, own_outputs: Mapping[str, Sequence[int]]) -> Self:
        config = with_backbone_config(checkpoint.config)
        own = {"config": config, "processor": checkpoint.processor, "own_outputs": own_outputs}
        whole = PretrainedSpec.model_validate(dict(spec) | own | {"initial_weights": checkpoint.name})
        return cls(whole, read_weights(checkpoint))

    @classmethod
    def restore(cls, spec: PretrainedSpec, tensors: dict[str, Tensor]) -> Self:
        theirs = {name.removeprefix(_PUBLISHED): each for name, each in tensors.items() if name.startswith(_PUBLISHED)}
        model = cls(spec, theirs)
        ours = {name: each for name, each in tensors.items() if not name.startswith(_PUBLISHED)}
        model.load_state_dict(model.published.state_dict(prefix=_PUBLISHED) | ours)
        return model

    def stored_tensors(self) -> dict[str, Tensor]:
        ours = {name: each for name, each in self.state_dict().items() if not name.startswith(_PUBLISHED)}
        return ours | {_PUBLISHED + name: each for name, each in published_weights(self.published.network).items()}

    def inherit(self, parent: Self) -> None:
        self.published.load_state_dict(parent.published.state_dict())
        self.class_head.inherit(parent.class_head)

    def use_cache(self, cache: FrozenCache) -> None:
        self.published.cache = cache

    def resize(self, pixels: np.ndarray, scale: float = 1.0) -> Tensor:
        return resize(self.published.processor, pixels, scale)

    def set_trainable(self, settings: Learning) -> None:
        self.published.tune_decoder(settings.tune == "decoder")

    @property
    def no_object_weight(self) -> float:
        """What its training weighs "no object" by, against 1 for a class. Only a softmax has such a class."""
        weight = float(self.published.network.config.eos_coefficient) if self.family.softmax else 1.0
        return weight if weight > 0 else 1.0

    def queries(self, decoded: Decoded) -> tuple[Tensor, Queries]:
        """The logits of the model's classes, and what the heads see."""
        logits = self.class_head(decoded.features, decoded.logits)
        boxes = box_convert(decoded.boxes, "cxcywh", "xyxy")
        return logits, Queries(decoded.features, self.class_head.scores(logits), boxes)

    def loss(self, samples: Sequence[Sample], settings: Learning, dropout: bool) -> BatchLoss:
        """DETR's loss plus the heads'. Theirs does not reach the detector, so a learned spread costs it no accuracy."""
        spec, masks = self.spec, None
        if dropout and spec.drops:
            masks = spec.masks(mask_keys([sample.seed for sample in samples], self.device))
        logits, queries = self.queries(self.published.decoded([sample.image for sample in samples], masks))
        fixed = Queries(*(part.detach() for part in queries))
        clues = clues_of(fixed) if self.heads else None
        members = [member(fixed, clues) for member in self.heads]
        summed, objects, uncovered = logits.new_zeros(()), 0, 0
        for row, sample in enumerate(samples):
            truth, own = Truth.of(sample, self.device), Queries(*(part[row] for part in fixed))
            summed = summed + set_loss(
                logits[row], own.scores, queries.boxes[row], truth, settings, self.no_object_weight
            )
            best = iou(truth.boxes.cpu().numpy(), own.boxes.cpu().numpy()).max(axis=1)
            objects, uncovered = objects + len(best), uncovered + int((best < settings.positive_iou).sum())
            if members:
                matches = Matches.of(own.scores, own.boxes, truth, settings.positive_iou)
                for weight, outputs in zip(self._bootstrap(sample.name, dropout), members, strict=True):
                    mine = HeadOutputs(*(part[row] for part in outputs))
                    loss = head_loss(mine, own, matches, truth, spec, settings, sample.seed)
                    summed = summed + weight * loss / len(members)
        # By frames: divided by its objects, a batch with few would weigh more, and teach too low a chance.
        return BatchLoss(summed, len(samples), objects, uncovered)

    def _bootstrap(self, frame: str, training: bool) -> list[int]:
        """How often each member's bootstrap sample holds this frame. On the same frames they would end up alike."""
        if not training or len(self.heads) == 1:
            return [1] * len(self.heads)
        return np.random.default_rng(stable_seed("bootstrap", self._seed, frame)).poisson(size=len(self.heads)).tolist()


DETECTOR = Pretrained
