"""Which anchors learn which object."""

from typing import NamedTuple

import torch
from torch import Tensor

from uqdet.models.retinanet.coding import encode
from uqdet.models.shared.detector import IGNORE_REGION
from uqdet.models.shared.devices import sent


class Targets(NamedTuple):
    counted: Tensor
    """`(anchors,)` whether the anchor takes part in the class loss."""
    positives: Tensor
    """`(positives,)` anchor indices."""
    classes: Tensor
    """`(positives,)`"""
    offsets: Tensor
    """`(positives, 4)`"""
    covered: Tensor
    """`(objects,)` whether some anchor reaches the positive IoU."""


def assign(
    anchors: Tensor, boxes: Tensor, classes: Tensor, positive_iou: float, negative_iou: float, best_anchor: bool
) -> Targets:
    """Match `(anchors, 4)` to `(n, 4)` xyxy boxes.

    An anchor is positive for the object it overlaps most, from `positive_iou` on, and background below `negative_iou`,
    unless half of it lies in an ignore region. With `best_anchor`, each object also gets the anchor that fits it best.
    """
    # The boxes come on the host, where choosing among them does not wait for a GPU.
    is_object = classes != IGNORE_REGION
    regions, boxes, classes = (
        sent(each, anchors.device) for each in (boxes[~is_object], boxes[is_object], classes[is_object])
    )
    sides = anchors.T.contiguous()
    anchor_area = _area(sides)
    in_region = torch.zeros_like(anchor_area, dtype=torch.bool)
    if len(regions):
        in_region = (_intersection(regions, sides) >= anchor_area / 2).any(dim=0)
    if len(boxes) == 0:
        return Targets(~in_region, classes, classes, boxes, classes.bool())

    overlap = _intersection(boxes, sides)
    iou = overlap / (_area(boxes.T)[:, None] + anchor_area - overlap)
    anchor_iou = iou.amax(dim=0)
    object_iou, favourite = iou.max(dim=1)
    is_positive = anchor_iou >= positive_iou
    if best_anchor:
        # An anchor that already has an object keeps it.
        is_needy = (object_iou > 0) & (object_iou < positive_iou) & ~is_positive[favourite]
        is_positive |= torch.zeros_like(anchor_iou).index_add_(0, favourite, is_needy.float()) > 0
    positives = is_positive.nonzero()[:, 0]
    # Finding the index of a maximum is slow, so it is done only where it is needed.
    claims = iou[:, positives]
    if best_anchor:
        # These claims lie above any IoU, and an anchor that two objects want goes to the later one.
        rank = torch.arange(2, len(boxes) + 2, device=anchors.device)[:, None]
        claims = claims + rank * (is_needy[:, None] & (favourite[:, None] == positives))
    owners = claims.argmax(dim=0)
    counted = is_positive | ((anchor_iou < negative_iou) & ~in_region)
    offsets = encode(boxes[owners], anchors[positives])
    return Targets(counted, positives, classes[owners], offsets, object_iou >= positive_iou)


def _area(sides: Tensor) -> Tensor:
    left, top, right, bottom = sides
    return (right - left) * (bottom - top)


def _intersection(boxes: Tensor, sides: Tensor) -> Tensor:
    """`(boxes, anchors)`, from the anchors' `(4, anchors)` sides. Contiguous rows are several times faster."""
    left, top, right, bottom = sides
    width = torch.minimum(boxes[:, 2:3], right) - torch.maximum(boxes[:, 0:1], left)
    height = torch.minimum(boxes[:, 3:4], bottom) - torch.maximum(boxes[:, 1:2], top)
    return width.clamp_(min=0).mul_(height.clamp_(min=0))
