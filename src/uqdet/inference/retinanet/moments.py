"""Dropout's mean and variance in closed form, with no sampling (Postels et al. 2019; Brach et al. 2020).

Each activation is taken as an independent normal. Neighbouring activations are in fact correlated, so the standard
deviations come out too small, by factors that `MomentsScale` holds.
"""

import math

import torch
from torch import Tensor, nn

from uqdet.inference.accumulate import BoxMoments, ScoreMoments, binary_entropy
from uqdet.inference.params import MomentsScale
from uqdet.inference.retinanet.encoded import EncodedPyramid, Offsets, Scores, expectation, sigmoid_at_nodes
from uqdet.models.heads import HeadWithMoments
from uqdet.models.retinanet.cells import Plan, as_matrix, convolve, with_zero_padding
from uqdet.models.retinanet.pyramid import Subnet
from uqdet.models.spec import ModelSpec


def supports_moments(spec: ModelSpec) -> bool:
    has_more = spec.whole_channels or spec.logit_noise or spec.augment
    return spec.drops and spec.dropout == "subnets" and isinstance(spec.box_head, HeadWithMoments) and not has_more


def estimate_moments(
    image: EncodedPyramid, cells: Tensor, scale: MomentsScale, min_score: float
) -> tuple[Scores, Offsets]:
    scores = score_moments(cells, *propagate(image, image.model.class_subnet, cells), scale.logit)
    cells = scores.cells_reaching(min_score)
    mean, variance = propagate(image, image.model.box_subnet, cells)
    variance = variance * scale.box**2
    head = image.model.spec.box_head
    assert isinstance(head, HeadWithMoments)
    aleatoric = head.mean_variance(mean, variance)
    return scores, Offsets(cells, BoxMoments(mean[..., :4], variance[..., :4], aleatoric))


def score_moments(cells: Tensor, logit_mean: Tensor, logit_variance: Tensor, scale: float) -> Scores:
    at_nodes = sigmoid_at_nodes(logit_mean, scale * logit_variance.sqrt())
    mean = expectation(at_nodes).clamp_(max=1)
    variance = expectation((at_nodes - mean[..., None]).square_())
    return Scores(cells, ScoreMoments(mean, variance, expectation(binary_entropy(at_nodes))))


def propagate(image: EncodedPyramid, subnet: Subnet, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and variance of the subnet's outputs, each `(cells, anchors, values)`."""
    plan = Plan(subnet, image.shapes, cells)
    rate = image.model.spec.masks(cells[:0]).equivalent_rate
    mean = plan.first_features(image.levels).float()
    variance = torch.zeros_like(mean)
    with torch.autocast(mean.device.type, enabled=False):
        for conv, gather in zip(subnet.convs, plan.gathers, strict=False):
            variance = torch.addcmul(variance, mean, mean, value=rate).div_(1 - rate)
            mean, variance = map(with_zero_padding, relu_moments(*_convolve(mean, variance, gather, conv)))
        mean, variance = _convolve(mean, variance, plan.gathers[-1], subnet.output)
    shape = (len(cells), subnet.anchors, subnet.values)
    return mean.view(shape), variance.view(shape)


def relu_moments(mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and variance of max(x, 0) for a normal x."""
    std = variance.sqrt().clamp_(min=1e-12)
    # Past 6σ the ReLU is linear or off to within rounding, and the bound avoids cancellation and denormals.
    z = (mean / std).clamp_(-6, 6)
    cdf = torch.special.ndtr(z)
    pdf = z.square().mul_(-0.5).exp_().mul_(1 / math.sqrt(2 * math.pi))
    first = torch.addcmul(pdf, z, cdf)
    spread = torch.addcmul(cdf, first, z - first).clamp_(min=0)
    return torch.maximum(first * std, mean), spread.mul_(variance)


def _convolve(mean: Tensor, variance: Tensor, gather: Tensor, conv: nn.Conv2d) -> tuple[Tensor, Tensor]:
    matrix = as_matrix(conv)
    return convolve(mean, gather, matrix, conv.bias), convolve(variance, gather, matrix.square(), None)
