"""What the novelty scores read: both subnets' last hidden features at a detection and its outputs, dropout off."""

import numpy as np
import torch

from uqdet.fusion.nms import Selected
from uqdet.inference.retinanet.encoded import Encoded
from uqdet.models.retinanet.pyramid import flatten_levels


def feature_columns(image: Encoded, found: Selected) -> dict[str, np.ndarray]:
    """Columns `feature_0`, ...: class features, box features, the anchor's scores and its box outputs."""
    cell, anchor, _ = found.origins.to(image.device).unbind(dim=1)
    model = image.model
    class_hidden, box_hidden = (subnet.last_hidden(image.levels) for subnet in (model.class_subnet, model.box_subnet))
    parts = [
        flatten_levels(class_hidden)[0, cell],
        flatten_levels(box_hidden)[0, cell],
        image.plain_scores.mean[cell, anchor],
        model.box_subnet.from_hidden(box_hidden)[0, cell, anchor],
    ]
    features = torch.cat([part.float() for part in parts], dim=1).cpu().numpy()
    return {f"feature_{index}": values for index, values in enumerate(features.T)}
