"""Monte Carlo dropout, on every cell (dense) or on chosen ones (sparse)."""

from collections.abc import Collection, Iterator, Sequence

import torch
from torch import Tensor

from uqdet.inference.accumulate import OffsetAccumulator, ScoreAccumulator
from uqdet.inference.retinanet.cells import Plan, run_on_cells
from uqdet.inference.retinanet.encoded import Encoded
from uqdet.inference.retinanet.estimates import Offsets, Scores
from uqdet.models.retinanet.subnet import Subnet

_MOST_PASSES_ON_A_GPU = 10
_CPU_BATCH_BYTES = 2**25
"""A CPU gains from a batch only while it fits the cache."""


class SubnetRun:
    """A subnet's outputs on fixed cells, by whichever way is faster."""

    def __init__(self, image: Encoded, subnet: Subnet, cells: Tensor) -> None:
        self.image, self.subnet, self.cells = image, subnet, cells
        self.is_everywhere = len(cells) == len(image.all_cells)
        plan = None if self.is_everywhere else Plan(image.shapes, cells)
        self.plan = plan if plan is not None and gathering_pays(plan.work_share, subnet.output.in_channels) else None
        self._gathered: tuple[list[Tensor], Tensor] | None = None

    def __call__(self, levels: list[Tensor], keys: Tensor | None) -> Tensor:
        """`(passes, cells, anchors, values)`"""
        masks = self.image.model.masks("subnets", keys)
        if self.plan is None:
            outputs = self.subnet(levels, masks)
            return outputs if self.is_everywhere else outputs.index_select(1, self.cells)
        if self._gathered is None or self._gathered[0] is not levels:
            self._gathered = levels, self.plan.first_features(levels)
        return run_on_cells(self.subnet, self.plan, self._gathered[1], masks)


def gathering_pays(work_share: float, channels: int) -> bool:
    """A gathered cell costs more than a convolved one, the more so the narrower the subnet. Measured on a CPU."""
    return work_share * (1.1 + 40 / channels) < 1


def plain_pass(image: Encoded, min_score: float) -> tuple[Scores, Offsets]:
    """One pass with dropout off. Boxes are computed where a score reaches `min_score`."""
    cells = image.plain_scores.cells_reaching(min_score)
    offsets = OffsetAccumulator(image.model.spec, cells, stochastic=False)
    offsets.add(SubnetRun(image, image.model.box_subnet, cells)(image.levels, None)[0])
    return image.plain_scores, offsets.snapshot()


def sample(
    image: Encoded, keys: Tensor, stops: Collection[int], cells: Tensor | None, min_score: float, memory_bytes: float
) -> dict[int, tuple[Scores, Offsets]]:
    """The moments over the first k passes for each k of `stops`, on `cells` (None: all)."""
    model = image.model
    scored = image.all_cells if cells is None else cells
    batches = keys.split(passes_at_once(image, memory_bytes))
    class_run, scores = SubnetRun(image, model.class_subnet, scored), ScoreAccumulator(model.spec, scored, True)
    if model.spec.dropout == "backbone":
        # The pyramid differs in each pass and is not kept, so both subnets must read it now.
        box_run, offsets = SubnetRun(image, model.box_subnet, scored), OffsetAccumulator(model.spec, scored, True)
        results = {}
        for count, (classes, boxes) in enumerate(_backbone_passes(image, batches, class_run, box_run), start=1):
            scores.add(classes)
            offsets.add(boxes)
            if count in stops:
                results[count] = scores.snapshot(), offsets.snapshot()
        return results
    score_stops = [scores.snapshot() for _ in _subnet_passes(class_run, scores, batches, stops)]
    if cells is not None:
        scored = torch.cat([stop.cells_reaching(min_score) for stop in score_stops]).unique()
    box_run, offsets = SubnetRun(image, model.box_subnet, scored), OffsetAccumulator(model.spec, scored, True)
    offset_stops = [offsets.snapshot() for _ in _subnet_passes(box_run, offsets, batches, stops)]
    return dict(zip(sorted(stops), zip(score_stops, offset_stops, strict=True), strict=True))


def passes_at_once(image: Encoded, memory_bytes: float) -> int:
    """As many as fit the budget, by a generous estimate of one pass's live activations."""
    model = image.model
    values = len(image.all_cells) * (12 * model.spec.model.pyramid_channels)
    if model.spec.dropout == "backbone":
        values += 4 * image.prefix[0].numel()
    limit = _CPU_BATCH_BYTES if image.device.type == "cpu" else _MOST_PASSES_ON_A_GPU * 4 * values
    return max(1, int(min(memory_bytes, limit) / (4 * values)))


def _backbone_passes(
    image: Encoded, batches: Sequence[Tensor], class_run: SubnetRun, box_run: SubnetRun
) -> Iterator[tuple[Tensor, Tensor]]:
    for keys in batches:
        levels = image.model.trunk(image.prefix, keys)
        yield from zip(class_run(levels, keys), box_run(levels, keys), strict=True)


def _subnet_passes(
    run: SubnetRun, moments: ScoreAccumulator | OffsetAccumulator, batches: Sequence[Tensor], stops: Collection[int]
) -> Iterator[None]:
    """Feed every pass to `moments`, pausing at each stop."""
    passes = (outputs for keys in batches for outputs in run(run.image.levels, keys))
    for count, outputs in enumerate(passes, start=1):
        moments.add(outputs)
        if count in stops:
            yield
