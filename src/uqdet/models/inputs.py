"""From decoded pixels to the network's input."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from uqdet.models.devices import memory_format, sent
from uqdet.models.spec import ModelSpec


def resize(pixels: np.ndarray, shorter_side: int, longer_side: int) -> Tensor:
    """`(height, width, 3)` uint8, scaled to `shorter_side` unless the longer one would pass its limit."""
    height, width = pixels.shape[:2]
    scale = min(shorter_side / min(height, width), longer_side / max(height, width))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return torch.from_numpy(np.array(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)))


def pinned(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.pin_memory() if device.type == "cuda" else tensor


def padded_size(images: Sequence[Tensor]) -> tuple[int, int]:
    """The height and width of a batch of `(height, width, channels)` tensors."""
    return max(image.shape[0] for image in images), max(image.shape[1] for image in images)


def network_input(images: Sequence[Tensor], spec: ModelSpec, device: torch.device) -> Tensor:
    """Resized images to one normalised `(n, 3, height, width)` batch, channels last, padded at the right and bottom."""
    height, width = padded_size(images)
    # A whole row of pixels at a time: broadcasting over just three channels is several times slower.
    mean, std = (255 * sent(torch.tensor([spec.pixel_mean, spec.pixel_std]), device)).tile(width)
    batch = torch.zeros(len(images), height, 3 * width, device=device)
    for slot, image in zip(batch, images, strict=True):
        rows = sent(image, device).flatten(1)
        used = rows.shape[1]
        slot[: len(rows), :used].copy_(rows).sub_(mean[:used]).div_(std[:used])
    return batch.unflatten(2, (width, 3)).permute(0, 3, 1, 2).contiguous(memory_format=memory_format(device))
