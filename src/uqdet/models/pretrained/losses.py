"""The losses of one image. Boxes are xyxy, as shares of the image."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torchvision.ops import box_convert, generalized_box_iou, generalized_box_iou_loss, sigmoid_focal_loss

from uqdet.core.boxes import area, intersection, iou
from uqdet.models.detector import IGNORE_REGION, Sample
from uqdet.models.params import Learning
from uqdet.models.pretrained.heads import HeadOutputs, Queries
from uqdet.models.spec import ModelSpec

# DETR's weights (Carion et al. 2020).
_L1, _GIOU = 5.0, 2.0
_LOWEST_SCORE = 0.01
"""Below it a query is no detection, and takes no object from the others."""


class Truth(NamedTuple):
    boxes: Tensor
    classes: Tensor
    ignored: Tensor
    """The boxes of crowds and ignore regions."""

    @classmethod
    def of(cls, sample: Sample, device: torch.device) -> "Truth":
        height, width = sample.image.shape[:2]
        boxes = (sample.boxes / torch.tensor([width, height] * 2)).to(device)
        classes = sample.classes.to(device)
        is_object = classes != IGNORE_REGION
        return cls(boxes[is_object], classes[is_object], boxes[~is_object])

    def excuses(self, boxes: Tensor) -> Tensor:
        """`(queries,)` whether each box lies mostly within an ignore region."""
        own = _array(boxes)
        inside = intersection(own, _array(self.ignored)).max(axis=1, initial=0) > area(own) / 2
        return torch.from_numpy(inside).to(boxes.device)


def set_loss(
    logits: Tensor, scores: Tensor, boxes: Tensor, truth: Truth, settings: Learning, no_object_weight: float
) -> Tensor:
    """DETR's loss: each object goes to one query, by the cheapest assignment. The other queries learn "no object"."""
    centred, targets = (box_convert(each, "xyxy", "cxcywh") for each in (boxes, truth.boxes))
    with torch.no_grad():
        cost = _L1 * torch.cdist(centred, targets, p=1) - _GIOU * generalized_box_iou(boxes, truth.boxes)
        pairs = linear_sum_assignment(_array((cost - scores[:, truth.classes]).nan_to_num(0, 0, 0)))
    query, target = (torch.from_numpy(each).to(boxes.device) for each in pairs)
    classes = scores.shape[1]
    wanted = torch.full((len(boxes),), classes, device=boxes.device).index_put_((query,), truth.classes[target])
    counts = (wanted < classes) | ~truth.excuses(boxes)
    if logits.shape[1] > classes:
        by_query = F.cross_entropy(logits, wanted, reduction="none") * torch.where(
            wanted < classes, 1, no_object_weight
        )
    else:
        one_hot = F.one_hot(wanted, classes + 1)[:, :-1].to(logits.dtype)
        by_query = sigmoid_focal_loss(logits, one_hot, settings.focal_alpha, settings.focal_gamma).sum(dim=1)
    distance = (centred[query] - targets[target]).abs().sum()
    overlap = generalized_box_iou_loss(boxes[query], truth.boxes[target], reduction="sum")
    return by_query[counts].sum() + _L1 * distance + _GIOU * overlap


class Matches(NamedTuple):
    """The detections that scoring would count as right. The heads learn from these, since they are judged on them."""

    query: Tensor
    target: Tensor

    @classmethod
    def of(cls, scores: Tensor, boxes: Tensor, truth: Truth, min_iou: float) -> "Matches":
        """From the highest score down, a detection takes the free object of its class that it overlaps most."""
        overlap, classes, own = iou(_array(boxes), _array(truth.boxes)), _array(truth.classes), _array(scores)
        query, target = np.nonzero((overlap >= min_iou) & (own[:, classes] >= _LOWEST_SCORE))
        order = np.lexsort((-overlap[query, target], -own[query, classes[target]]))
        taken: dict[int, int] = {}
        matched = set()
        for row, column in zip(query[order].tolist(), target[order].tolist(), strict=True):
            if column not in taken and (row, classes[column]) not in matched:
                taken[column] = row
                matched.add((row, classes[column]))
        return cls(
            *(torch.tensor(each, dtype=torch.long, device=boxes.device) for each in ([*taken.values()], [*taken]))
        )


def head_loss(
    outputs: HeadOutputs,
    queries: Queries,
    matches: Matches,
    truth: Truth,
    spec: ModelSpec,
    settings: Learning,
    seed: int,
) -> Tensor:
    query, target = matches
    offsets = (truth.boxes[target] - queries.boxes[query]) / queries.units[query]
    loss = spec.box_loss(outputs.box[query], offsets, settings, [(seed, len(query))])
    if spec.chance:
        is_right = torch.zeros_like(outputs.chance)
        is_right[query, truth.classes[target]] = 1
        counts = is_right.bool() | ~truth.excuses(queries.boxes)[:, None]
        loss = loss + F.binary_cross_entropy_with_logits(outputs.chance[counts], is_right[counts], reduction="sum")
    return loss


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()
