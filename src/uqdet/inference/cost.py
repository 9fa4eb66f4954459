"""What a predictor costs, in multiply-adds. Unlike a time, that is the same in every run and on every machine."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from uqdet.inference.frames import Frame
from uqdet.inference.predictor import Predictor
from uqdet.models.cache import bypassing_caches

# For each value of the result, from the function's first two arguments.
_PER_VALUE: dict[Any, Callable[[Tensor, Tensor], int]] = {
    F.conv2d: lambda _, weight: weight[0].numel(),
    F.scaled_dot_product_attention: lambda _, key: 2 * key.shape[-2],
    **dict.fromkeys((F.linear, torch.matmul, torch.bmm, Tensor.matmul), lambda first, _: first.shape[-1]),
}


class MultiplyAdds(TorchFunctionMode):
    """Counts this thread's multiply-adds. torch's own counter imports its compiler, which takes seconds."""

    count = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if function in _PER_VALUE and len(args) > 1:
            self.count += result.numel() * _PER_VALUE[function](*args[:2])
        return result


def multiply_adds_per_frame(predictor: Predictor, frames: Sequence[Frame]) -> float:
    with bypassing_caches(), MultiplyAdds() as counter:
        for frame in frames:
            predictor.run(frame)
    return counter.count / len(frames)
