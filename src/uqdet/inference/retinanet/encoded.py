"""One image on its way through RetinaNet. What several methods need is computed once, when first asked for."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqdet.core.covariance import products
from uqdet.fusion.candidates import Candidates
from uqdet.inference.accumulate import BoxMoments, ScoreMoments
from uqdet.inference.frames import Frame, PassOutputs, once
from uqdet.inference.sampling import to_candidates
from uqdet.models.inputs import network_input
from uqdet.models.retinanet.anchors import decode, level_shapes, make_anchors, pixels_per_offset
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.models.retinanet.network import Outputs
from uqdet.models.retinanet.pyramid import flatten_levels

_MOST_PASSES_ON_A_GPU = 10
_CPU_BATCH_BYTES = 2**25
"""A CPU gains from a batch only while it fits the cache."""
_QUADRATURE_NODES = 16
_ALL = slice(None)


class Scores(NamedTuple):
    cells: Tensor
    """Ascending indices into the pyramid's cells."""
    moments: ScoreMoments
    """Each is `(cells, anchors, classes)`."""

    def cells_reaching(self, score: float) -> Tensor:
        return self.cells[self.moments.mean.flatten(1).amax(dim=1) >= score]


class Offsets(NamedTuple):
    cells: Tensor
    moments: BoxMoments
    """Each is `(cells, anchors, 4 or 10)`, in the units of the box coding."""


class EncodedPyramid:
    """RetinaNet's `EncodedFrame`. Its candidates are the anchors, numbered cell by cell."""

    def __init__(self, model: RetinaNet, frame: Frame) -> None:
        self.model, self.frame, self.device = model, frame, model.device
        height, width = frame.resized.shape[:2]
        self.shapes = level_shapes(height, width)
        self.anchors = make_anchors(model.spec.model, height, width, self.device, model.spec.anchor_offset)
        self.all_cells = torch.arange(len(self.anchors), device=self.device)

    @once
    def prefix(self) -> tuple[Tensor, Tensor]:
        return self.model.backbone.prefix(network_input([self.frame.resized], self.model.spec, self.device))

    @once
    def levels(self) -> list[Tensor]:
        """The pyramid with dropout off."""
        return self.model.pyramid_of([self.frame.resized])

    @once
    def plain_scores(self) -> tuple[Tensor, Tensor | None]:
        """`(cells, anchors, classes)` scores and logit variances, with dropout off."""
        return self.scores(self.model.class_subnet(self.levels)[0])

    @once
    def best_plain_score(self) -> Tensor:
        """`(cells,)` the highest plain score among each cell's anchors and classes."""
        return self.plain_scores[0].flatten(1).amax(dim=1)

    def scores(self, outputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """The class subnet's outputs as scores, and with logit noise the logits' variances."""
        if not self.model.spec.logit_noise:
            return outputs.sigmoid(), None
        logits, log_variance = outputs.chunk(2, dim=-1)
        return expectation(sigmoid_at_nodes(logits, (log_variance / 2).exp())).clamp_(max=1), log_variance.exp()

    def levels_of(self, keys: Tensor | None) -> list[Tensor]:
        """The pyramid in these passes. Only backbone dropout makes it differ between them."""
        return self.levels if self.model.masks("backbone", keys) is None else self.model.trunk(self.prefix, keys)

    def passes(self, keys: Tensor | None, memory_bytes: float) -> Iterator[PassOutputs]:
        model = self.model
        for batch in [None] if keys is None else keys.split(self.passes_at_once(memory_bytes)):
            levels, masks = self.levels_of(batch), model.masks("subnets", batch)
            yield self.as_passes(Outputs(model.class_subnet(levels, masks), model.box_subnet(levels, masks)))

    def as_passes(self, outputs: Outputs) -> PassOutputs:
        scores, logit_variance = self.scores(outputs.classes.flatten(1, 2))
        boxes = outputs.boxes.flatten(1, 2)
        variance = self.in_square_pixels(self.model.spec.box_head.variance(boxes))
        return PassOutputs(self.in_pixels(boxes[..., :4]), scores, variance, logit_variance)

    def candidates(self, scores: Scores, offsets: Offsets, min_score: float) -> Candidates:
        """The anchors at which a score reaches `min_score`. `offsets` must hold their cells."""
        row, anchor = (scores.moments.mean.amax(dim=2) >= min_score).nonzero().unbind(dim=1)
        cell = scores.cells[row]
        origin = cell * self.anchors.shape[1] + anchor
        mean, *variances = offsets.moments.at(torch.searchsorted(offsets.cells, cell), anchor)
        boxes = BoxMoments(self.in_pixels(mean, origin), *(self.in_square_pixels(part, origin) for part in variances))
        return to_candidates(origin, scores.moments.at(row, anchor), boxes)

    def features(self, candidates: Tensor) -> Tensor:
        """Both subnets' last hidden features at the anchor's cell, then the anchor's scores and its box outputs."""
        model, per_cell = self.model, self.anchors.shape[1]
        cell, anchor = candidates // per_cell, candidates % per_cell
        class_hidden, box_hidden = (
            subnet.last_hidden(self.levels) for subnet in (model.class_subnet, model.box_subnet)
        )
        parts = [
            flatten_levels(class_hidden)[0, cell],
            flatten_levels(box_hidden)[0, cell],
            self.plain_scores[0][cell, anchor],
            model.box_subnet.from_hidden(box_hidden)[0, cell, anchor],
        ]
        return torch.cat([part.float() for part in parts], dim=1)

    def passes_at_once(self, memory_bytes: float) -> int:
        """How many passes fit the budget, by a generous estimate of one pass's live activations."""
        values = len(self.all_cells) * (12 * self.model.spec.model.pyramid_channels)
        if self.model.spec.dropout == "backbone":
            values += 4 * self.prefix[0].numel()
        limit = _CPU_BATCH_BYTES if self.device.type == "cpu" else _MOST_PASSES_ON_A_GPU * 4 * values
        return max(1, int(min(memory_bytes, limit) / (4 * values)))

    def in_pixels(self, offsets: Tensor, candidates: Tensor | slice = _ALL) -> Tensor:
        """`(..., candidates, 4)` offsets as boxes in the original image."""
        return decode(offsets, self._original_anchors[candidates])

    def in_square_pixels(self, variance: Tensor | None, candidates: Tensor | slice = _ALL) -> Tensor | None:
        if variance is None:
            return None
        return variance * products(pixels_per_offset(self._original_anchors[candidates]), variance.shape[-1])

    @once
    def _original_anchors(self) -> Tensor:
        height, width = self.frame.resized.shape[:2]
        original, resized = torch.tensor([[self.frame.width, self.frame.height] * 2, [width, height] * 2])
        return self.anchors.flatten(0, 1) * (original / resized).to(self.device)


def sigmoid_at_nodes(mean: Tensor, std: Tensor) -> Tensor:
    """`(..., nodes)` scores at the Gauss-Hermite nodes of a normal logit."""
    return torch.addcmul(mean[..., None], std[..., None], _hermite_rule(mean.device)[0]).sigmoid_()


def expectation(at_nodes: Tensor) -> Tensor:
    """The Gauss-Hermite mean over the last dimension, in float32 also under autocast."""
    with torch.autocast(at_nodes.device.type, enabled=False):
        return at_nodes @ _hermite_rule(at_nodes.device)[1]


@cache
def _hermite_rule(device: torch.device) -> Tensor:
    nodes, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
    return torch.tensor(np.array([nodes, weights / weights.sum()]), dtype=torch.float32, device=device)
