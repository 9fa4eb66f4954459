"""The focal loss, and the sum of both losses over a batch."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from uqdet.models.retinanet.targets import Targets
from uqdet.models.shared.devices import sent
from uqdet.models.shared.params import Learning
from uqdet.models.shared.spec import ModelSpec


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
    """One set serves all anchors of an image: the loss is a sum over anchors, so its mean is the same."""
    half = torch.randn(count // 2, generator=torch.Generator().manual_seed(seed))
    return torch.cat([half, -half])
