"""Monte Carlo dropout on chosen cells of the pyramid."""

from collections.abc import Collection

import torch
from torch import Tensor

from uqdet.inference.accumulate import BoxAccumulator, ScoreAccumulator
from uqdet.inference.retinanet.estimates import Offsets, Scores
from uqdet.models.retinanet.anchors import levels_holding
from uqdet.models.retinanet.cells import Plan, gathering_pays, run_on_cells
from uqdet.models.retinanet.encoded import EncodedPyramid
from uqdet.models.retinanet.subnet import Subnet


class SubnetRun:
    """A subnet's outputs on fixed cells, by whichever way is faster."""

    def __init__(self, image: EncodedPyramid, subnet: Subnet, cells: Tensor) -> None:
        self.image, self.subnet, self.cells = image, subnet, cells
        self.is_everywhere = len(cells) == len(image.all_cells)
        plan = None if self.is_everywhere else Plan(image.shapes, cells)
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


def plain_pass(image: EncodedPyramid, min_score: float) -> tuple[Scores, Offsets]:
    """One pass with dropout off. Boxes are computed where a score reaches `min_score`."""
    (scores, logit_variance), cells = image.plain_scores, image.all_cells[image.best_plain_score >= min_score]
    outputs = SubnetRun(image, image.model.box_subnet, cells)(image.levels, None)[0]
    offsets = Offsets(cells, outputs[..., :4], aleatoric=image.model.spec.box_head.variance(outputs))
    return Scores(image.all_cells, scores, logit_variance=logit_variance), offsets


def sample_cells(
    image: EncodedPyramid,
    keys: Tensor,
    pass_counts: Collection[int],
    cells: Tensor,
    min_score: float,
    memory_bytes: float,
) -> dict[int, tuple[Scores, Offsets]]:
    """The moments over the first k passes for each k of `pass_counts`."""
    model, batches = image.model, keys.split(image.passes_at_once(memory_bytes))
    class_run, scores = SubnetRun(image, model.class_subnet, cells), ScoreAccumulator(pass_counts)
    offsets = BoxAccumulator(pass_counts)

    def add_offsets(outputs: Tensor) -> None:
        offsets.add(outputs[..., :4], model.spec.box_head.variance(outputs))

    if model.spec.dropout == "backbone":
        # The pyramid differs in each pass and is not kept, so both subnets must read it now.
        box_run = SubnetRun(image, model.box_subnet, cells)
        for batch in batches:
            levels = image.levels_of(batch)
            scores.add(*model.scores(class_run(levels, batch)))
            add_offsets(box_run(levels, batch))
    else:
        for batch in batches:
            scores.add(*model.scores(class_run(image.levels, batch)))
        reached = [Scores(cells, *scores.after(count)).cells_reaching(min_score) for count in pass_counts]
        box_run = SubnetRun(image, model.box_subnet, torch.cat(reached).unique())
        for batch in batches:
            add_offsets(box_run(image.levels, batch))
    return {
        count: (Scores(cells, *scores.after(count)), Offsets(box_run.cells, *offsets.after(count)))
        for count in sorted(pass_counts)
    }
