"""All that a model file says about its model. This needs no torch."""

from typing import Any

from uqdet.core.params import Section
from uqdet.pixels.models.params import Dense, LeNet, Variant
from uqdet.pixels.studies import DataKind, Task


class Spec(Section):
    name: str
    task: Task
    classes: tuple[str, ...]
    data_kind: DataKind
    image_shape: tuple[int, int, int]
    """The height, width and channels of its training images."""
    variant: Variant
    rate: float
    network: Dense | LeNet
    encoder_config: dict[str, Any] | None = None
    """The config.json of a pretrained encoder."""
    encoder_is_trained: bool = False
    logit_samples: int = 10
    class_shares: tuple[float, ...] = ()
    """Of the training pixels. The untrained model predicts them."""
    typical_depth: float = 1.0
    """In metres, the geometric mean of the training pixels."""
    relative_scale: float = 0.15
    """The Laplace scale as a share of the depth, fitted on `val`. An aleatoric model predicts a factor on it."""

    @property
    def outputs(self) -> int:
        """For each pixel: logits or a log depth, and then as many log scales if it is aleatoric."""
        return max(len(self.classes), 1) * (1 + self.variant.aleatoric)
