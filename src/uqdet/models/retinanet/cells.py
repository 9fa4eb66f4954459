"""Running a subnet on chosen cells of the pyramid alone.

An output cell reads its 3x3 neighbours in the layer below, which read theirs. So each layer is computed on the chosen
cells, grown by one ring for every layer above it: gather each cell's nine neighbours, then one matrix product.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uqdet.models.dropout import Masks
from uqdet.models.retinanet.anchors import levels_holding
from uqdet.models.retinanet.pyramid import Subnet, flatten_levels

Shapes = tuple[tuple[int, int], ...]
# On a CPU the gathered block should stay in the cache until it is multiplied.
_CPU_BLOCK_VALUES = 2**21


class Plan:
    """For each of a subnet's convolutions, the cells it reads and where each output's neighbours lie in them.

    Every set of input cells ends with one cell past the pyramid. It stands for the zero padding.
    """

    def __init__(self, subnet: Subnet, shapes: Shapes, cells: Tensor) -> None:
        neighbours = _neighbours(shapes, cells.device)
        self.cells = cells
        self.inputs: list[Tensor] = []
        self.gathers: list[Tensor] = []
        outputs = cells
        for _ in range(len(subnet.convs) + 1):
            read = neighbours[outputs]
            is_read = torch.zeros(len(neighbours), dtype=torch.bool, device=cells.device)
            is_read[read] = is_read[-1] = True
            outputs = is_read.nonzero()[:, 0]
            self.inputs.insert(0, outputs)
            self.gathers.insert(0, (is_read.cumsum(dim=0) - 1)[read])
        self.work_share = sum(map(len, self.gathers)) / (len(self.gathers) * len(neighbours))
        """Roughly the share of a dense run's work that this plan takes."""

    def first_features(self, levels: Sequence[Tensor]) -> Tensor:
        """`(n, cells, channels)` for the first convolution."""
        return self.first_of(flatten_levels(list(levels)))

    def first_of(self, flat: Tensor) -> Tensor:
        """The same, from levels that are flattened already."""
        return with_zero_padding(flat.index_select(1, self.inputs[0].clamp(max=flat.shape[1] - 1)))


def gathering_pays(work_share: float, channels: int) -> bool:
    """Whether a plan is faster than the dense run.

    A gathered cell costs more than a convolved one, the more so the narrower the subnet. This was measured on a CPU.
    """
    return work_share * (1.1 + 40 / channels) < 1


def with_zero_padding(features: Tensor) -> Tensor:
    features[:, -1] = 0
    return features


def as_matrix(conv: nn.Conv2d) -> Tensor:
    """`(outputs, 9 * inputs)`, in the order of a gathered row. With channels-last weights this copies nothing."""
    return conv.weight.permute(0, 2, 3, 1).flatten(1)


def convolve(features: Tensor, gather: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    """`(n, input cells, channels)` and `(output cells, 9)` to `(n, output cells, outputs)`."""
    passes, cells, channels = features.shape
    rows = (gather + cells * torch.arange(passes, device=gather.device)[:, None, None]).flatten(0, 1)
    flat = features.reshape(-1, channels)
    if torch.is_autocast_enabled(kind := flat.device.type) and not torch.is_grad_enabled():
        # Autocast would round each block anew, after the gathering has made nine copies.
        flat, matrix = flat.to(torch.get_autocast_dtype(kind)), matrix.to(torch.get_autocast_dtype(kind))
    blocks = rows.split(max(1, _CPU_BLOCK_VALUES // (9 * channels))) if rows.device.type == "cpu" else (rows,)
    products = [
        F.linear(flat.index_select(0, block.flatten()).view(-1, 9 * channels), matrix, bias) for block in blocks
    ]
    return torch.cat(products).view(passes, len(gather), len(matrix))


@dataclass(frozen=True)
class _MasksInARow:
    """The masks of a batch whose images' cells are numbered in a row, as the masks of one pass."""

    masks: Masks
    cells_per_image: int

    def at(self, site: str, cells: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
        keys = self.masks.keys[(cells // self.cells_per_image).clamp(max=len(self.masks.keys) - 1)]
        own = (cells % self.cells_per_image)[:, None]
        return replace(self.masks, keys=keys).at(site, own, channels, dtype).transpose(0, 1)


def run_on_cells(subnet: Subnet, plan: Plan, features: Tensor, masks: Masks | _MasksInARow | None) -> Tensor:
    """What `subnet(levels, masks)[:, cells]` gives, from `plan.first_features(levels)`."""
    for site, conv, cells, gather in zip(subnet.sites, subnet.convs, plan.inputs, plan.gathers, strict=False):
        if masks is not None:
            features = features * masks.at(site, cells, features.shape[2], features.dtype)
        features = with_zero_padding(convolve(features, gather, as_matrix(conv), conv.bias)).relu_()
    with torch.autocast(features.device.type, enabled=False):
        outputs = convolve(features.float(), plan.gathers[-1], as_matrix(subnet.output), subnet.output.bias)
    return outputs.unflatten(-1, (subnet.anchors, subnet.values))


class AnchorRun:
    """A subnet's outputs at chosen anchors of each image of a batch. In training, only positives have a box loss."""

    def __init__(self, subnet: Subnet, shapes: Shapes, anchors: Sequence[Tensor]) -> None:
        self.subnet, self.cells_per_image = subnet, sum(map(math.prod, shapes))
        self.images = torch.cat([torch.full_like(each, index) for index, each in enumerate(anchors)])
        self.anchors = torch.cat(list(anchors))
        self.levels_needed = levels_holding(self.anchors // subnet.anchors, shapes)
        self.plan: Plan | None = None
        # A plan waits for its device at each layer, which has been timed only on a CPU.
        if self.anchors.device.type == "cpu":
            # One plan serves the batch: its images' levels are taken for those of one long pyramid.
            cells = self.images * self.cells_per_image + self.anchors // subnet.anchors
            distinct, self.rows = cells.unique(return_inverse=True)
            plan = Plan(subnet, shapes * len(anchors), distinct)
            self.plan = plan if gathering_pays(plan.work_share, subnet.output.in_channels) else None

    def __call__(self, levels: list[Tensor], masks: Masks | None) -> Tensor:
        """`(anchors, values)`, image by image."""
        if self.plan is None:
            return self.subnet.for_loss(levels[: self.levels_needed], masks).flatten(1, 2)[self.images, self.anchors]
        features = self.plan.first_of(flatten_levels(levels).flatten(0, 1)[None])
        outputs = run_on_cells(self.subnet, self.plan, features, masks and _MasksInARow(masks, self.cells_per_image))
        return outputs[0, self.rows, self.anchors % self.subnet.anchors]


@lru_cache(maxsize=8)
def _neighbours(shapes: Shapes, device: torch.device) -> Tensor:
    """`(cells + 1, 9)`: each cell's 3x3 neighbourhood, row by row."""
    outside = sum(height * width for height, width in shapes)
    tables, first = [], 0
    for height, width in shapes:
        grid = F.pad(torch.arange(first, first + height * width).view(height, width), (1, 1, 1, 1), value=outside)
        tables.append(grid.unfold(0, 3, 1).unfold(1, 3, 1).reshape(-1, 9))
        first += height * width
    return torch.cat([*tables, torch.full((1, 9), outside)]).to(device)
