"""Which anchors learn which object, the focal loss, and the sum of both losses over a batch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from uqdet.models.detector import IGNORE_REGION
from uqdet.models.devices import sent
from uqdet.models.params import Learning
from uqdet.models.retinanet.anchors import encode
from uqdet.models.spec import ModelSpec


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


def focal_loss(logits: Tensor, is_target: Tensor, alpha: float, gamma: float) -> Tensor:
    """-α_t (1 - p_t)^γ log p_t (Lin et al. 2017), where p_t is the probability of the right answer."""
    log_right = F.logsigmoid(torch.where(is_target, logits, -logits))
    return _focal(log_right, is_target, alpha, gamma)


def sampled_focal_loss(
    logits: Tensor, log_variance: Tensor, draws: Tensor, is_target: Tensor, alpha: float, gamma: float
) -> Tensor:
    """The focal loss of the mean probability under logit noise (Kendall and Gal 2017).

    `draws` are standard normal, with the samples in a first dimension of their own.
    """
    sampled = logits + torch.exp(log_variance / 2) * draws
    log_right = F.logsigmoid(torch.where(is_target, sampled, -sampled)).logsumexp(dim=0) - math.log(len(draws))
    return _focal(log_right, is_target, alpha, gamma)


def _focal(log_right: Tensor, is_target: Tensor, alpha: float, gamma: float) -> Tensor:
    # The floor keeps the gradient finite when γ is below 1.
    wrong = (1 - log_right.exp()).clamp(min=1e-12)
    return torch.where(is_target, -alpha, alpha - 1) * wrong.pow(gamma) * log_right


def summed_losses(
    class_outputs: Tensor,
    box_outputs: Tensor,
    targets: Sequence[Targets],
    seeds: Sequence[int],
    spec: ModelSpec,
    settings: Learning,
) -> Tensor:
    """`(2,)` the class loss summed over anchors, and the box loss summed over positives and averaged over sides.

    `class_outputs` are `(images, anchors, values)`, and `box_outputs` are `(positives, values)`.
    """
    image = torch.cat([torch.full_like(target.positives, index) for index, target in enumerate(targets)])
    anchor = torch.cat([target.positives for target in targets])
    classes = len(spec.classes)
    is_target = torch.zeros_like(class_outputs[..., :classes], dtype=torch.bool)
    is_target[image, anchor, torch.cat([target.classes for target in targets])] = is_target.new_ones(())
    focal = (is_target, settings.focal_alpha, settings.focal_gamma)
    if spec.logit_noise:
        draws = torch.stack([_antithetic_draws(settings.logit_samples, seed) for seed in seeds], dim=1)
        logits, log_variance = class_outputs.split(classes, dim=-1)
        class_loss = sampled_focal_loss(logits, log_variance, sent(draws[..., None, None], logits.device), *focal)
    else:
        class_loss = focal_loss(class_outputs, *focal)
    counted = torch.stack([target.counted for target in targets])
    offsets = torch.cat([target.offsets for target in targets])
    images = [(seed, len(target.positives)) for seed, target in zip(seeds, targets, strict=True)]
    box_loss = spec.box_loss(box_outputs, offsets, settings, images)
    return torch.stack([(class_loss * counted[..., None]).sum(), box_loss / 4])


def _antithetic_draws(count: int, seed: int) -> Tensor:
    """Normal draws in opposite pairs. One set serves all anchors of an image, which leaves the loss's mean as it is."""
    half = torch.randn(count // 2, generator=torch.Generator().manual_seed(seed))
    return torch.cat([half, -half])
