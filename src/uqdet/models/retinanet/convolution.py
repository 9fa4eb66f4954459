"""A convolution that takes its weights' gradient by matrix products, where torch's own kernel is slow.

That is on large feature maps on a CPU whose best instructions are AVX2. There the kernel takes up to eight times as
long as the products.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LARGE_MAP_VALUES = 2**19
_FEWEST_CHANNELS = 64


class Convolution(nn.Conv2d):
    """Square, and padded so that a stride of 1 keeps the size."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = True) -> None:
        super().__init__(inputs, outputs, size, stride, size // 2, bias=bias)

    def forward(self, features: Tensor) -> Tensor:
        return self.with_weights(features, self.weight, self.bias)

    def with_weights(self, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if torch.is_grad_enabled() and weight.requires_grad and products_are_faster(features):
            return _ByProducts.apply(features, weight, bias, self.stride[0])
        return F.conv2d(features, weight, bias, self.stride, self.padding)


def products_are_faster(features: Tensor) -> bool:
    is_cpu_float32 = features.is_cpu and not torch.is_autocast_enabled("cpu")
    is_large = features.numel() >= _LARGE_MAP_VALUES and features.shape[1] >= _FEWEST_CHANNELS
    return is_cpu_float32 and is_large and torch.backends.cpu.get_cpu_capability() == "AVX2"


class _ByProducts(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        context.save_for_backward(features, weight)
        context.stride = stride
        return F.conv2d(features, weight, bias, stride, weight.shape[-1] // 2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None, None]:
        (features, weight), stride = context.saved_tensors, context.stride
        size, (height, width) = weight.shape[-1], gradient.shape[2:]
        of_features = None
        if context.needs_input_grad[0]:
            layout = [stride] * 2, [size // 2] * 2, [1, 1], False, [0, 0], 1
            wanted = [True, False, False]
            of_features = torch.ops.aten.convolution_backward(gradient, features, weight, None, *layout, wanted)[0]
        cells = features.permute(0, 2, 3, 1)
        cells = F.pad(cells, (0, 0, *[size // 2] * 4)) if size > 1 else cells
        rows = gradient.permute(0, 2, 3, 1).flatten(0, 2)
        taps = [
            rows.T @ cells[:, top::stride, left::stride][:, :height, :width].flatten(0, 2)
            for top in range(size)
            for left in range(size)
        ]
        of_weight = torch.stack(taps, dim=1).unflatten(1, (size, size)).permute(0, 3, 1, 2)
        return of_features, of_weight, rows.sum(dim=0) if context.needs_input_grad[2] else None, None
