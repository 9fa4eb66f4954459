"""What differs among the detectors: how classes are scored, and how the decoder's output becomes logits and boxes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

_EPSILON = 1e-5

Readout = Callable[[Any, Any, Mapping[str, Any]], tuple[Tensor, Tensor]]
"""From the network, its decoder's output and its decoder's inputs to logits and boxes, as `forward` gives them."""


@dataclass(frozen=True)
class Family:
    readout: Readout
    softmax: bool = False
    """The classes exclude each other, and the last logit stands for no object. Otherwise each has a sigmoid."""
    most_detections: int | None = None
    """What its own post-processing keeps of an image. None: as many as it has queries."""


def _detr(network: Any, output: Any, _: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    hidden = output.last_hidden_state
    return network.class_labels_classifier(hidden), network.bbox_predictor(hidden).sigmoid()


def _conditional(network: Any, output: Any, _: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    hidden, reference = output.last_hidden_state, output.reference_points.transpose(0, 1)
    return network.class_labels_classifier(hidden), _moved(reference, network.bbox_predictor(hidden))


def _deformable(network: Any, output: Any, inputs: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    hidden, last = output.last_hidden_state, output.intermediate_hidden_states.shape[1] - 1
    reference = output.intermediate_reference_points[:, last - 1] if last else inputs["reference_points"]
    return network.class_embed[last](hidden), _moved(reference, network.bbox_embed[last](hidden))


def _within_decoder(_: Any, output: Any, __: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    return output.intermediate_logits[:, -1], output.intermediate_reference_points[:, -1]


def _moved(reference: Tensor, offsets: Tensor) -> Tensor:
    """A reference is a centre or a whole box, and the offsets apply to its logit."""
    logits = torch.log(reference.clamp(_EPSILON, 1) / (1 - reference).clamp(_EPSILON, 1))
    return (offsets + torch.nn.functional.pad(logits, (0, 4 - logits.shape[-1]))).sigmoid()


FAMILIES = {
    "conditional_detr": Family(_conditional, most_detections=100),
    "d_fine": Family(_within_decoder),
    "deformable_detr": Family(_deformable, most_detections=100),
    "detr": Family(_detr, softmax=True),
    "rt_detr": Family(_within_decoder),
    "rt_detr_v2": Family(_within_decoder),
}
"""By the `model_type` of config.json."""
