"""All that the training loop knows of a network and of its data."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import torch
from torch import Tensor, nn

from uqdet.models.devices import memory_format


class Named(Protocol):
    @property
    def name(self) -> str: ...


class Samples(Protocol):
    """What a network learns from. A sample is whatever its `loss` takes."""

    def __len__(self) -> int: ...
    def load(self, index: int, seed: int = 0, flip: bool = False) -> Named: ...


class BatchLoss(NamedTuple):
    summed: Tensor
    """A scalar, summed over the batch."""
    divisor: int
    """What the sum is divided by, once all processes have added theirs: positive anchors, frames or pixels."""
    objects: int = 0
    uncovered: int = 0
    """Objects that no anchor or query fits well enough."""


class TrainableModel(nn.Module, ABC):
    pretrained_prefix: ClassVar[str] = "backbone."
    """Parameters whose names start so learn at `backbone_factor` times the rate."""
    spec: Named

    @abstractmethod
    def set_trainable(self, settings: Any) -> None:
        """Enter training mode, with the frozen parts frozen."""

    @abstractmethod
    def loss(self, samples: Sequence[Any], settings: Any, dropout: bool) -> BatchLoss: ...

    def validation_batches(self, samples: Iterable[Any]) -> Iterator[Sequence[Any]]:
        """The samples in batches whose loss is the sum of their samples' own. One at a time always is."""
        return ([sample] for sample in samples)

    @property
    def method_files(self) -> list[str]:
        """The user's own files that take part in its loss."""
        return []

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def place_on(self, device: torch.device) -> Self:
        return self.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
