"""RetinaNet as a trainable detector."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from uqdet.models import devices
from uqdet.models.cache import FrozenCache
from uqdet.models.detector import Sample, TrainableDetector
from uqdet.models.dropout import mask_keys
from uqdet.models.inputs import network_input, padded_size, resize
from uqdet.models.params import InitialWeights, Learning, Model, RetinaNetParams
from uqdet.models.retinanet.anchors import level_shapes, make_anchors
from uqdet.models.retinanet.cells import AnchorRun
from uqdet.models.retinanet.frozen import FEWEST_STAGES, FrozenStages
from uqdet.models.retinanet.losses import Targets, assign, summed_losses
from uqdet.models.retinanet.network import Network, RetinaNetSpec
from uqdet.models.retinanet.weights import inherit, load_initial_weights
from uqdet.models.spec import ModelSpec
from uqdet.models.trainable import BatchLoss

_P6_STRIDE = 64
_VALIDATION_PIXELS = 2**17
"""In one batch. A larger frame gains nothing from company."""
_KEPT_ANCHORS = 2**24
"""In all the targets that are kept for the next epoch. An anchor takes a byte."""


class RetinaNet(Network, TrainableDetector):
    architecture, spec_type = "retinanet", RetinaNetSpec
    spec: RetinaNetSpec
    _frozen: FrozenStages | None = None

    def __init__(self, spec: RetinaNetSpec, seed: int = 0) -> None:
        super().__init__(spec, seed)
        self._kept: dict[object, Targets] = {}

    @classmethod
    def build(cls, spec: RetinaNetSpec, seed: int = 0) -> Self:
        return cls(spec, seed)

    @classmethod
    def initial(cls, spec: ModelSpec, settings: Model, weights: InitialWeights, seed: int) -> Self:
        network = RetinaNetParams(**settings.model_dump(exclude={"architecture"}))
        model = cls(RetinaNetSpec(**dict(spec), model=network), seed)
        load_initial_weights(model, weights.source)
        return model

    def inherit(self, parent: Self) -> None:
        inherit(self, parent)

    def resize(self, pixels: np.ndarray, scale: float = 1.0) -> Tensor:
        return resize(pixels, round(scale * self.spec.model.shorter_side), round(scale * self.spec.model.longer_side))

    def use_cache(self, cache: FrozenCache) -> None:
        self._frozen = FrozenStages(self, cache)

    def pyramid_of(self, images: Sequence[Tensor], keys: Tensor | None = None) -> list[Tensor]:
        """P3 to P7 of resized images. A GPU computes the frozen stages faster than it could read them."""
        is_cached = self.spec.frozen_stages >= FEWEST_STAGES and self.device.type == "cpu"
        if self._frozen and is_cached and self.masks("backbone", keys) is None:
            return self.pyramid(self.backbone.completed(self._frozen.outputs(images)))
        return self.trunk(self.backbone.prefix(network_input(images, self.spec, self.device)), keys)

    def set_trainable(self, settings: Learning) -> None:
        self.spec = self.spec.model_copy(update={"frozen_stages": settings.frozen_stages})
        self.backbone.set_trainable(settings.frozen_stages, settings.batch_norm == "trained")

    def validation_batches(self, samples: Iterable[Sample]) -> Iterator[Sequence[Sample]]:
        """Only frames of one size share a batch, since padding would add anchors."""
        for (height, width), alike in groupby(samples, key=lambda sample: sample.image.shape[:2]):
            while batch := list(islice(alike, max(1, _VALIDATION_PIXELS // (height * width)))):
                yield batch

    def loss(self, samples: Sequence[Sample], settings: Learning, dropout: bool) -> BatchLoss:
        spec, device = self.spec, self.device
        images = [sample.image for sample in samples]
        height, width = padded_size(images)
        grid = (spec.model, height, width, device, spec.anchor_offset)
        rule = (settings.positive_iou, settings.negative_iou, settings.best_anchor)
        targets = [self._targets(sample, grid, rule) for sample in samples]
        seeds = [sample.seed for sample in samples]
        # What the host needs is read now, before the network's work is queued behind it.
        covered = torch.cat([target.covered for target in targets]).cpu()
        box_run = AnchorRun(self.box_subnet, level_shapes(height, width), [target.positives for target in targets])
        keys = mask_keys(seeds, device) if dropout else None
        too_narrow = settings.precision == "bfloat16" and width <= _P6_STRIDE
        # torch's CPU kernel gives a strided bfloat16 convolution a garbage gradient if its input is one cell wide.
        with devices.autocast(device, "float32" if too_narrow else settings.precision):
            levels, masks = self.pyramid_of(images, keys), self.masks("subnets", keys)
            classes, boxes = self.class_subnet.for_loss(levels, masks).flatten(1, 2), box_run(levels, masks)
        summed = summed_losses(classes, boxes, targets, seeds, spec, settings).sum()
        return BatchLoss(summed, len(boxes), len(covered), int((~covered).sum()))

    def _targets(self, sample: Sample, grid: tuple[Any, ...], rule: tuple[float, float, bool]) -> Targets:
        """`grid` holds the arguments of `make_anchors`. A small data set is assigned only once."""
        key = grid, rule, sample.boxes.numpy().tobytes(), sample.classes.numpy().tobytes()
        if (targets := self._kept.get(key)) is None:
            targets = assign(make_anchors(*grid).flatten(0, 1), sample.boxes, sample.classes, *rule)
            if len(self._kept) * len(targets.counted) < _KEPT_ANCHORS:
                self._kept[key] = targets
        return targets


DETECTOR = RetinaNet
