"""What a model reads of the sections `model`, `base` and `train`."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from uqdet.core.params import OpenShare, Section

# With fewer than 8, oneDNN corrupts memory in the backward pass of a strided 1x1 convolution.
Channels = Annotated[int, Field(ge=8, multiple_of=8)]
Precision = Literal["float32", "mixed", "bfloat16"]


class RetinaNetParams(Section):
    depth: Literal[10, 18, 34, 50] = 50
    width: Channels = 64
    pyramid_channels: Channels = 256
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
