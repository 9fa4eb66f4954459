"""The frozen part: from pixels to the decoder's inputs. Queries that are chosen from the image are among those."""

import math
from types import MethodType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

DecoderInputs = dict[str, Any]
"""The keyword arguments of the network's decoder, for one image. A padded image also has BOX_SCALE."""
BOX_SCALE = "box_scale"
"""`(1, 1, 4)` the factor from shares of the padded image to shares of the image."""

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
    """The image is padded as in the model's training, where the processor gives it a fixed size."""
    pixels = _process(processor, resized.permute(2, 0, 1), do_resize=False).to(network.device)
    (height, width), (rows, columns) = resized.shape[:2], _padded_size(processor, resized)
    padding, mask = (0, columns - width, 0, rows - height), None
    # Without padding the mask hides nothing, and attention is faster without one.
    own: DecoderInputs = {"encoder_attention_mask": None}
    if pads(processor):
        pixels, mask = F.pad(pixels, padding), F.pad(torch.ones_like(pixels[:, 0], dtype=torch.long), padding)
        # A processor that converts the labels also makes them shares of the padded image, and the model learns those.
        scale = [columns / width, rows / height] * 2 if processor.do_convert_annotations else [1.0] * 4
        own = {BOX_SCALE: pixels.new_tensor([[scale]])}
    try:
        network(pixel_values=pixels.contiguous(memory_format=torch.channels_last), pixel_mask=mask)
    except _ReachedDecoder as reached:
        return reached.args[0] | own
    raise AssertionError("the network did not call its decoder")


def pads(processor: Any) -> bool:
    """Whether it pads every image to one size. Otherwise it pads only to the largest image of a batch."""
    return bool(processor.do_pad and processor.pad_size)


def _padded_size(processor: Any, resized: Tensor) -> list[int]:
    """An enlarged view gets the room that it needs."""
    if not pads(processor):
        return list(resized.shape[:2])
    sides = zip(resized.shape[:2], (processor.pad_size["height"], processor.pad_size["width"]), strict=True)
    return [fixed if own <= fixed else _STRIDE * math.ceil(own / _STRIDE) for own, fixed in sides]


def _process(processor: Any, image: Tensor, **options: object) -> Tensor:
    processed = processor(
        images=image, input_data_format="channels_first", do_pad=False, return_tensors="pt", **options
    )
    return processed["pixel_values"]
