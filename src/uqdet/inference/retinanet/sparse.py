"""Monte Carlo dropout on chosen cells of the pyramid."""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise
from statistics import fmean

import torch
from torch import Tensor, nn

from uqdet.inference.accumulate import BoxAccumulator, BoxMoments, ScoreAccumulator, ScoreMoments
from uqdet.inference.retinanet.encoded import EncodedPyramid, Offsets, Scores
from uqdet.models.retinanet.anchors import levels_holding
from uqdet.models.retinanet.cells import Plan, gathering_pays, run_on_cells
from uqdet.models.retinanet.network import Network
from uqdet.models.retinanet.pyramid import Subnet

AFTER_PASSES = (3, 6, 12)
_STANDARD_ERRORS = 3.5
_FAR_BELOW = 0.1
"""Under this share of the threshold, a large relative spread is no hope."""


def still_in_reach(mean: Tensor, variance: Tensor, done: int, passes: int, min_score: float) -> Tensor:
    """`(cells,)` whether a mean score may still reach `min_score`, after `done` of `passes`.

    The moments are `(cells, anchors, classes)`. Low scores vary by a factor, so the bound on the final mean is one too.
    A few passes often show too little spread, so each score gets at least the typical spread near the threshold.
    """
    relative = variance / mean.square().clamp(min=1e-30)
    is_near = (mean > min_score / 2) & (mean < 2 * min_score)
    # With no score near the threshold there is nothing to learn from, and the spread is taken to be large.
    typical = ((relative * is_near).sum() + 1) / (is_near.sum() + 1)
    error = torch.maximum(relative, typical).sqrt() * math.sqrt(1 / done - 1 / passes)
    may_reach = (mean * torch.exp(_STANDARD_ERRORS * error) >= min_score) & (mean >= _FAR_BELOW * min_score)
    return may_reach.flatten(1).any(dim=1)


class SubnetRun:
    """A subnet's outputs on fixed cells, by whichever way is faster."""

    def __init__(self, image: EncodedPyramid, subnet: Subnet, cells: Tensor) -> None:
        self.image, self.subnet, self.cells = image, subnet, cells
        self.is_everywhere = len(cells) == len(image.all_cells)
        plan = None if self.is_everywhere else Plan(subnet, image.shapes, cells)
        self.plan = plan if plan is not None and gathering_pays(plan.work_share, subnet.output.in_channels) else None
        self.levels_needed = levels_holding(cells, image.shapes)
        self._gathered: tuple[list[Tensor], Tensor] | None = None

    def __call__(self, levels: list[Tensor], keys: Tensor | None) -> Tensor:
        """`(passes, cells, anchors, values)`"""
        masks = self.image.model.masks("subnets", keys)
        if self.plan is None:
            outputs = self.subnet(levels[: self.levels_needed], masks)
            return outputs if self.is_everywhere else outputs.index_select(1, self.cells)
        if self._gathered is None or self._gathered[0] is not levels:
            self._gathered = levels, self.plan.first_features(levels)
        return run_on_cells(self.subnet, self.plan, self._gathered[1], masks)


def screening_pays(images: Sequence[EncodedPyramid], threshold: float, passes: int) -> bool:
    """Whether the passes save more than the screen's own costs: a plain pass, and a dropout pass that checks it.

    With backbone dropout, those include a run of the backbone.
    """
    model = images[0].model
    shares = [
        Plan(model.class_subnet, each.shapes, each.all_cells[each.best_plain_score >= threshold]).work_share
        for each in images
    ]
    own_cost = (2 + (_backbone_work(model) if model.spec.dropout == "backbone" else 0)) / passes
    return gathering_pays(fmean(shares) / max(1 - own_cost, 1e-9), model.class_subnet.output.in_channels)


def _backbone_work(model: Network) -> float:
    """Roughly the backbone's work over that of both subnets. A weight takes one multiply-add for each of its cells."""

    def weights(*modules: nn.Module) -> int:
        return sum(each.numel() for module in modules for each in module.parameters())

    # In cells of P3, which is as large as the second stage. The whole pyramid has a third more.
    backbone = sum(weights(*stage) * 4 ** (1 - index) for index, stage in enumerate(model.backbone.stages))
    return backbone / (weights(model.class_subnet, model.box_subnet) * 4 / 3)


def best_sampled_score(image: EncodedPyramid, key: Tensor) -> Tensor:
    """`(cells,)` each cell's highest score in the one dropout pass of this `(1,)` key."""
    outputs = image.model.class_subnet(image.levels_of(key), image.model.masks("subnets", key))
    return image.scores(outputs[0])[0].flatten(1).amax(dim=1)


def plain_pass(image: EncodedPyramid, min_score: float) -> tuple[Scores, Offsets]:
    """One pass with dropout off. Boxes are computed where a score reaches `min_score`."""
    (scores, logit_variance), cells = image.plain_scores, image.all_cells[image.best_plain_score >= min_score]
    outputs = SubnetRun(image, image.model.box_subnet, cells)(image.levels, None)[0]
    offsets = Offsets(cells, BoxMoments(outputs[..., :4], aleatoric=image.model.spec.box_head.variance(outputs)))
    return Scores(image.all_cells, ScoreMoments(scores, logit_variance=logit_variance)), offsets


def sample_cells(
    image: EncodedPyramid,
    keys: Tensor,
    pass_counts: Collection[int],
    cells: Tensor,
    min_score: float,
    memory_bytes: float,
    drops_cells: bool = False,
) -> dict[int, tuple[Scores, Offsets]]:
    """The moments over the first k passes for each k of `pass_counts`."""
    model, at_once, passes = image.model, image.passes_at_once(memory_bytes), len(keys)
    # With backbone dropout the pyramid differs in each pass and is not kept, so both subnets must read it at once.
    is_joint = model.spec.dropout == "backbone"
    scores, offsets = ScoreAccumulator(pass_counts), BoxAccumulator(pass_counts)

    def add_offsets(outputs: Tensor) -> None:
        offsets.add(outputs[..., :4], model.spec.box_head.variance(outputs))

    class_run, sampled = SubnetRun(image, model.class_subnet, cells), dict[int, Scores]()
    # Dropping whole channels moves all cells together, so a few passes do not show how far a score may move.
    stops = [stop for stop in AFTER_PASSES if stop < passes and drops_cells and not model.spec.whole_channels]
    for start, stop in pairwise([0, *stops, passes]):
        if start:
            rows = still_in_reach(*scores.score.so_far(), start, passes, min_score).nonzero()[:, 0]
            class_run = SubnetRun(image, model.class_subnet, class_run.cells[rows])
            scores.keep(rows)
            offsets.keep(rows)
        box_run = SubnetRun(image, model.box_subnet, class_run.cells) if is_joint else None
        for batch in keys[start:stop].split(at_once):
            levels = image.levels_of(batch)
            scores.add(*image.scores(class_run(levels, batch)))
            if box_run:
                add_offsets(box_run(levels, batch))
        sampled |= {
            count: Scores(class_run.cells, scores.after(count)) for count in pass_counts if start < count <= stop
        }
    box_cells = {count: each.cells for count, each in sampled.items()}
    if not is_joint:
        reached = torch.cat([each.cells_reaching(min_score) for each in sampled.values()]).unique()
        box_run, box_cells = SubnetRun(image, model.box_subnet, reached), dict.fromkeys(sampled, reached)
        for batch in keys.split(at_once):
            add_offsets(box_run(image.levels, batch))
    return {count: (sampled[count], Offsets(box_cells[count], offsets.after(count))) for count in sorted(sampled)}
