"""The frozen part: from pixels to the decoder's inputs. Queries that are chosen from the image are among those."""

from types import MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor

DecoderInputs = dict[str, Any]
"""The keyword arguments of the network's decoder, for one image."""

_STRIDE = 32
_BATCH_NORM_EPSILON = 1e-5


class _ReachedDecoder(Exception):
    """Ends the network's `forward` early. Its argument is the decoder's inputs."""


def stop_at_decoder(network: Any) -> None:
    """From here on only `decoder.forward` runs the decoder."""

    def stop(_: Any, __: Any, inputs: DecoderInputs) -> None:
        raise _ReachedDecoder(inputs)

    network.model.decoder.register_forward_pre_hook(stop, with_kwargs=True)


def speed_up_batch_norm(network: Any) -> None:
    """The library's frozen batch norm makes two new feature maps. Nothing else reads its input, so that is reused."""
    for module in network.modules():
        if type(module).__name__.endswith("FrozenBatchNorm2d"):
            module.forward = MethodType(_frozen_batch_norm, module)


def _frozen_batch_norm(layer: Any, features: Tensor) -> Tensor:
    scale = layer.weight * (layer.running_var + _BATCH_NORM_EPSILON).rsqrt()
    shift = layer.bias - layer.running_mean * scale
    return torch.addcmul(shift[:, None, None], features, scale[:, None, None], out=features)


def resize(processor: Any, pixels: np.ndarray, scale: float) -> Tensor:
    """`(height, width, 3)` uint8, at `scale` times the size that the image processor gives."""
    size = {key: round(scale * value) for key, value in dict(processor.size).items() if value}
    if scale != 1 and "height" in size:
        # A pyramid that adds its levels to each other needs sides that halve evenly.
        size = {key: _STRIDE * max(1, round(value / _STRIDE)) for key, value in size.items()}
    image = torch.from_numpy(np.array(pixels)).permute(2, 0, 1)
    resized = _process(processor, image, size=size, do_rescale=False, do_normalize=False)
    return resized[0].permute(1, 2, 0).to(torch.uint8).contiguous()


@torch.no_grad()
def encode(network: Any, processor: Any, resized: Tensor) -> DecoderInputs:
    pixels = _process(processor, resized.permute(2, 0, 1), do_resize=False)
    try:
        network(pixel_values=pixels.to(network.device, memory_format=torch.channels_last))
    except _ReachedDecoder as reached:
        # The image is not padded, so the mask hides nothing, and attention is faster without one.
        return reached.args[0] | {"encoder_attention_mask": None}
    raise AssertionError("the network did not call its decoder")


def _process(processor: Any, image: Tensor, **options: object) -> Tensor:
    processed = processor(
        images=image, input_data_format="channels_first", do_pad=False, return_tensors="pt", **options
    )
    return processed["pixel_values"]
