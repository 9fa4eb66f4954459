"""Monte Carlo dropout on chosen cells of the pyramid."""

from collections.abc import Collection, Iterator
from itertools import accumulate

import torch
from torch import Tensor

from uqdet.inference.accumulate import BoxAccumulator, ScoreAccumulator
from uqdet.inference.retinanet.cells import Plan, run_on_cells
from uqdet.inference.retinanet.estimates import Offsets, Scores
from uqdet.models.retinanet.encoded import EncodedPyramid
from uqdet.models.retinanet.subnet import Subnet


class SubnetRun:
    """A subnet's outputs on fixed cells, by whichever way is faster."""

    def __init__(self, image: EncodedPyramid, subnet: Subnet, cells: Tensor) -> None:
        self.image, self.subnet, self.cells = image, subnet, cells
        self.is_everywhere = len(cells) == len(image.all_cells)
        plan = None if self.is_everywhere else Plan(image.shapes, cells)
        self.plan = plan if plan is not None and gathering_pays(plan.work_share, subnet.output.in_channels) else None
        starts = accumulate((height * width for height, width in image.shapes), initial=0)
        last = int(cells.max()) if len(cells) else 0
        self.levels_needed = sum(start <= last for start in starts)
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


def gathering_pays(work_share: float, channels: int) -> bool:
    """A gathered cell costs more than a convolved one, the more so the narrower the subnet. Measured on a CPU."""
    return work_share * (1.1 + 40 / channels) < 1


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

    def passes(cells: Tensor, *subnets: Subnet) -> Iterator[tuple[Tensor, ...]]:
        runs = [SubnetRun(image, subnet, cells) for subnet in subnets]
        for batch in batches:
            levels = image.levels_of(batch)
            yield from zip(*(run(levels, batch) for run in runs), strict=True)

    scores = _Scores(image, cells, pass_counts)
    if model.spec.dropout == "backbone":
        # The pyramid differs in each pass and is not kept, so both subnets must read it now.
        offsets = _Offsets(image, cells, pass_counts)
        for classes, boxes in passes(cells, model.class_subnet, model.box_subnet):
            scores.add(classes)
            offsets.add(boxes)
    else:
        for (classes,) in passes(cells, model.class_subnet):
            scores.add(classes)
        cells = torch.cat([each.cells_reaching(min_score) for each in scores.after.values()]).unique()
        offsets = _Offsets(image, cells, pass_counts)
        for (boxes,) in passes(cells, model.box_subnet):
            offsets.add(boxes)
    return {count: (scores.after[count], offsets.after[count]) for count in scores.after}


class _Scores:
    """It takes the class subnet's outputs pass by pass, and keeps the moments after each of `pass_counts`."""

    def __init__(self, image: EncodedPyramid, cells: Tensor, pass_counts: Collection[int]) -> None:
        self.model, self.cells, self.pass_counts = image.model, cells, pass_counts
        self.moments = ScoreAccumulator(stochastic=True)
        self.after: dict[int, Scores] = {}

    def add(self, outputs: Tensor) -> None:
        self.moments.add(*self.model.scores(outputs))
        if (count := self.moments.score.count) in self.pass_counts:
            self.after[count] = Scores(self.cells, *self.moments.snapshot())


class _Offsets:
    """The same for the box subnet."""

    def __init__(self, image: EncodedPyramid, cells: Tensor, pass_counts: Collection[int]) -> None:
        self.head, self.cells, self.pass_counts = image.model.spec.box_head, cells, pass_counts
        self.moments = BoxAccumulator(stochastic=True)
        self.after: dict[int, Offsets] = {}

    def add(self, outputs: Tensor) -> None:
        self.moments.add(outputs[..., :4], self.head.variance(outputs))
        if (count := self.moments.sides.count) in self.pass_counts:
            self.after[count] = Offsets(self.cells, *self.moments.snapshot())
