"""Small untrained networks whose outputs vary enough to test with."""

import numpy as np
import torch

from uqdet.models.params import RetinaNetParams
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.models.retinanet.network import RetinaNetSpec

CPU = torch.device("cpu")
SMALL = RetinaNetParams(
    depth=10, width=8, pyramid_channels=8, smallest_anchor=12, anchor_scales=1, shorter_side=75, longer_side=205
)


def small_spec(**changes):
    return RetinaNetSpec(**{"name": "small", "model": SMALL, "classes": ("car", "person")} | changes)


def lively_model(**changes):
    """About one anchor in a hundred reaches a score of 0.05."""
    model = RetinaNet(small_spec(**changes)).place_on(CPU)
    images = torch.randn(1, 3, 75, 205, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        for subnet, outputs, spread in zip(
            (model.class_subnet, model.box_subnet), model(images), (0.6, 0.3), strict=True
        ):
            subnet.output.weight *= (
                spread / (outputs - subnet.output.bias.view(subnet.anchors, -1)).square().mean().sqrt()
            )
    return model


def noise_image(seed=0, height=75, width=205):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)
