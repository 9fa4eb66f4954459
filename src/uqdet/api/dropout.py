"""Monte Carlo dropout for a torch model that uqdet did not build."""

from typing import TypeVar

from torch import nn

from uqdet.core.errors import UqdetError

Module = TypeVar("Module", bound=nn.Module)

_LAYERS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout, nn.FeatureAlphaDropout)


def enable_dropout(module: Module, rate: float | None = None) -> Module:
    """Put a torch model into evaluation mode, but leave its dropout on. Batch norm keeps its statistics.

    It finds torch's dropout layers, and modules that hold their rate as a number, as attention and the layers of
    `transformers` do. `module.eval()` turns dropout off again.

    Args:
        module: The model. It is changed in place.
        rate: Replaces every dropout rate, also a rate of 0. None keeps the model's own rates.

    Returns:
        The same module.

    Example:
        >>> from torch import nn
        >>> model = uqdet.enable_dropout(nn.Sequential(nn.Linear(8, 4), nn.Dropout(0.5)), rate=0.1)
    """
    if rate is not None and not 0 < rate < 1:
        raise UqdetError(f"rate is {rate}. Give a share between 0 and 1, such as 0.1.")
    places = [(part, name) for part in module.modules() for name in _rates(part) if rate or getattr(part, name) > 0]
    if not places:
        kind = type(module).__name__
        if any(map(_rates, module.modules())):
            raise UqdetError(f"this {kind} has no dropout above 0. Give `rate`.")
        raise UqdetError(f"this {kind} has no dropout. Use `sample_detections(..., augment=True)` or an ensemble.")
    module.eval()
    for part, name in places:
        part.training = True  # not `train()`, which would reach a batch norm inside it
        setattr(part, name, rate or getattr(part, name))
    for part in module.modules():
        # In evaluation mode it takes a fused path that skips its dropout layers.
        if isinstance(part, nn.TransformerEncoderLayer):
            part.training = True
    return module


def _rates(part: nn.Module) -> list[str]:
    """The names of its attributes that are a rate of dropout."""
    if isinstance(part, _LAYERS):
        return ["p"]
    return [name for name, value in vars(part).items() if "dropout" in name and isinstance(value, float)]
