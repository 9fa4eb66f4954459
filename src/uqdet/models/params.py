"""What a model reads of the sections `model`, `base`, `train` and `runtime`.

No stage tracks `runtime`, so moving to another machine reruns nothing.
"""

import sys
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from uqdet.core.params import OpenShare, Section

# With fewer than 8, oneDNN corrupts memory in the backward pass of a strided 1x1 convolution.
Channels = Annotated[int, Field(ge=8, multiple_of=8)]
Precision = Literal["float32", "mixed", "bfloat16"]


class RetinaNetParams(Section):
    depth: Literal[10, 18, 34, 50] = 50
    width: Channels = 64
    pyramid_channels: Channels = 256
    subnet_layers: PositiveInt = 4
    smallest_anchor: PositiveFloat = 32
    anchor_scales: PositiveInt = 3
    anchor_ratios: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.5, 1.0, 2.0)
    shorter_side: Annotated[int, Field(ge=32)] = 800
    longer_side: Annotated[int, Field(ge=32)] = 1333


class Model(RetinaNetParams):
    """`model`. A pretrained detector brings its own network, and reads only the two sides."""

    architecture: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")] = "retinanet"


class InitialWeights(Section):
    """What `base.weights` stood for when the pipeline last looked."""

    source: str
    """As `base.weights`, with the revision of a pretrained detector on the hub."""
    own_outputs: dict[str, tuple[int, ...]] = {}
    """For each of the study's classes that a pretrained detector knows, its class outputs that stand for it."""


class Learning(Section):
    """Which weights learn, and from which loss."""

    tune: Literal["heads", "decoder"] = "heads"
    frozen_stages: int = Field(default=0, ge=0, le=5)
    batch_norm: Literal["frozen", "trained"] = "frozen"
    positive_iou: OpenShare = 0.5
    negative_iou: OpenShare = 0.4
    best_anchor: bool = False
    focal_alpha: OpenShare = 0.25
    focal_gamma: NonNegativeFloat = 2.0
    smooth_l1_beta: NonNegativeFloat = 1 / 9
    logit_samples: int = Field(default=10, ge=2, multiple_of=2)
    precision: Precision = "mixed"

    @model_validator(mode="after")
    def _negatives_lie_below_positives(self) -> Self:
        if self.negative_iou > self.positive_iou:
            raise ValueError(f"negative_iou ({self.negative_iou}) is above positive_iou ({self.positive_iou}).")
        return self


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
