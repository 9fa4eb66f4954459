"""`model`, `train`, `inference` and `variants`. This needs no torch."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from uqdet.core.params import Section
from uqdet.models.shared.params import Channels
from uqdet.training.params import Optimisation

Passes = Annotated[int, Field(ge=2)]
LogitSamples = Annotated[int, Field(ge=2, multiple_of=2)]


class Dense(Section):
    """`model`, for segmentation and depth: an encoder, and a decoder that holds all the dropout."""

    encoder: str
    layers: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    input_size: tuple[PositiveInt, PositiveInt]
    width: Channels
    blocks: PositiveInt
    upsample: PositiveInt
    detail: Channels


class LeNet(Section):
    """`model`, for classification."""

    channels: tuple[PositiveInt, PositiveInt]
    units: PositiveInt


class Train(Optimisation):
    """`train`. Each task has only its own keys in params.yaml."""

    encoder: Literal["frozen", "trained"] = "frozen"
    crop: PositiveInt | None = None
    logit_samples: LogitSamples = 10
    shift: NonNegativeInt = 0


class Inference(Section):
    passes: Passes
    seed: int
    pictures: NonNegativeInt


class Variant(Section):
    rate: Annotated[str, Field(pattern=r"^dropout\.\w+$")]
    """The key of its dropout rate."""
    aleatoric: bool = False
    sites: Literal["all", "ip"] = "all"
    """Where LeNet has dropout: after every layer, or only after the inner-product layer."""
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Of the training images."""
    length: PositiveFloat = 1.0
    """Times `train.steps`."""
    augment: bool = True
    """False turns `train.flip` and `train.shift` off for it."""
    seed: int = 0

    @property
    def is_full(self) -> bool:
        return self.fraction == 1 and self.length == 1


Variants = dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w-]*$")], Variant]
