"""The processes that share one job under torchrun. A process on its own has rank 0 and size 1."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from uqdet.models.devices import running_on

T = TypeVar("T")


@dataclass(frozen=True)
class Distributed:
    device: torch.device
    rank: int = 0
    size: int = 1
    writes: bool = True
    """One process on each machine writes its files."""

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's part of the items."""
        return items[self.rank :: self.size]

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            values = values.clone()
            dist.all_reduce(values)
        return values

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite every process's tensors with the first one's."""
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor, 0)

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value)
        return values

    def first(self, value: T) -> T:
        """The first process's value."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values)
        return values[0]


@contextmanager
def joined(device: torch.device) -> Iterator[Distributed]:
    """Join torchrun's other processes, if there are any, for the time of the block."""
    with running_on(device):
        if "LOCAL_RANK" not in os.environ:
            yield Distributed(device)
            return
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            yield Distributed(device, dist.get_rank(), dist.get_world_size(), writes=os.environ["LOCAL_RANK"] == "0")
        finally:
            dist.destroy_process_group()
