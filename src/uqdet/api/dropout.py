"""Monte Carlo dropout for a torch model that uqdet did not build."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import torch
from torch import nn

from uqdet.core.errors import UqdetError
from uqdet.inference.wrapped.dropout import InsertedDropout
from uqdet.models.dropout import Masks, mask_keys

Module = TypeVar("Module", bound=nn.Module)

_LAYERS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout, nn.FeatureAlphaDropout)


def enable_dropout(module: Module, rate: float | None = None, *, after: str | Sequence[str] = ()) -> Module:
    """Put a torch model into evaluation mode, but leave its dropout on. Batch norm keeps its statistics.

    It finds torch's dropout layers, and modules that hold their rate as a number, as attention and the layers of
    `transformers` do. `module.eval()` turns dropout off again.

    Args:
        module: The model. It is changed in place.
        rate: Replaces every dropout rate, also a rate of 0. None keeps the model's own rates.
        after: For a model without dropout: insert it after these layers, as `module.named_modules()` names them. It
            needs `rate`, and stays on under `eval()` and in copies. The model was not trained for it, so check what
            it costs in accuracy. `torch.manual_seed` seeds it.

    Returns:
        The same module.

    Example:
        >>> from torch import nn
        >>> model = uqdet.enable_dropout(nn.Sequential(nn.Linear(8, 4), nn.Dropout(0.5)), rate=0.1)
    """
    if rate is not None and not 0 < rate < 1:
        raise UqdetError(f"rate is {rate}. Give a share between 0 and 1, such as 0.1.")
    if after:
        if rate is None:
            raise UqdetError("inserted dropout has no rate of its own. Give `rate`, such as 0.1.")
        InsertedDropout(module, [after] if isinstance(after, str) else after, partial(_random_masks, rate))
        return module.eval()
    places = [(part, name) for part in module.modules() for name in _rates(part) if rate or getattr(part, name) > 0]
    if not places:
        kind = type(module).__name__
        if any(map(_rates, module.modules())):
            raise UqdetError(f"this {kind} has no dropout above 0. Give `rate`.")
        raise UqdetError(f"this {kind} has no dropout. Give `after`, or use `sample_detections(..., augment=True)`.")
    module.eval()
    for part, name in places:
        part.training = True  # not `train()`, which would reach a batch norm inside it
        setattr(part, name, rate or getattr(part, name))
    for part in module.modules():
        # In evaluation mode it takes a fused path that skips its dropout layers.
        if isinstance(part, nn.TransformerEncoderLayer):
            part.training = True
    return module


def _random_masks(rate: float, device: torch.device) -> Masks:
    return Masks(mask_keys([int(torch.randint(2**62, ()))], device), rate)


def _rates(part: nn.Module) -> list[str]:
    """The names of its attributes that are a rate of dropout."""
    if isinstance(part, _LAYERS):
        return ["p"]
    return [name for name, value in vars(part).items() if "dropout" in name and isinstance(value, float)]
