"""`runtime`: where the work runs. No stage tracks it, so moving to another machine reruns nothing."""

import sys
from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from uqdet.core.params import Section


class Runtime(Section):
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    workers: NonNegativeInt = 2
    memory_gb: PositiveFloat = 4.0
    cache_gb: NonNegativeFloat = 20.0
    checkpoint_seconds: NonNegativeFloat = 60.0
    processes: PositiveInt = 1
    machines: PositiveInt = 1
    machine_rank: NonNegativeInt = 0
    address: Annotated[str, Field(pattern=r"^.+:\d+$")] | None = None

    @model_validator(mode="after")
    def _machines_can_meet(self) -> Self:
        if self.machine_rank >= self.machines:
            raise ValueError(f"machine_rank ({self.machine_rank}) must be below machines ({self.machines}).")
        if self.machines > 1 and self.address is None:
            raise ValueError("with several machines, set address to the first one's HOST:PORT.")
        if self.processes * self.machines > 1 and sys.platform == "win32":
            raise ValueError("several processes do not work on Windows. Set processes and machines to 1, or use WSL.")
        return self
