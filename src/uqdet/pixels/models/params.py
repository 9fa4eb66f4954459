"""`model`, `train`, `inference` and `variants`, and what a model file says about its model. This needs no torch."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from uqdet.core.params import Section
from uqdet.models.params import Channels
from uqdet.pixels.studies import DataKind, Task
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
    """The share of the training images that it learns from."""
    length: PositiveFloat = 1.0
    """Its number of steps, as a multiple of `train.steps`."""
    augment: bool = True
    """False turns `train.flip` and `train.shift` off for it."""
    seed: int = 0
    group: str | None = Field(default=None, exclude=True)
    """The variant that it is a replicate of. Only the analysis reads it, so a model file leaves it out."""

    @property
    def is_full(self) -> bool:
        return self.fraction == 1 and self.length == 1


Variants = dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w-]*$")], Variant]


class Spec(Section):
    """What a model file says about its model: all that it takes to build it again."""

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
    """Each class's share of the training pixels. The untrained model predicts these."""
    typical_depth: float = 1.0
    """In metres, the geometric mean of the training pixels."""
    relative_scale: float = 0.15
    """The Laplace scale as a share of the depth, fitted on `val`. An aleatoric model predicts a factor on it."""

    @property
    def outputs(self) -> int:
        """For each pixel: logits or a log depth, and then as many log scales if it is aleatoric."""
        return max(len(self.classes), 1) * (1 + self.variant.aleatoric)
