"""`model`: the network and its input, shared by all variants."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from uqdet.core.params import Section

# With fewer than 8, oneDNN corrupts memory in the backward pass of a strided 1x1 convolution.
Channels = Annotated[int, Field(ge=8, multiple_of=8)]


class RetinaNetParams(Section):
    depth: Literal[10, 18, 34, 50] = 50
    width: Channels = 64
    pyramid_channels: Channels = 256
    smallest_anchor: PositiveFloat = 32
    anchor_scales: PositiveInt = 3
    anchor_ratios: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.5, 1.0, 2.0)
    shorter_side: Annotated[int, Field(ge=32)] = 800
    longer_side: Annotated[int, Field(ge=32)] = 1333
