"""`synthetic`: the generated street scenes."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from uqdet.core.params import Section


class Synthetic(Section):
    seed: int = 0
    width: int = Field(default=192, ge=64)
    height: int = Field(default=80, ge=48)
    pretrain: NonNegativeInt = 1_200
    train: PositiveInt = 600
    val: PositiveInt = 160
    night: NonNegativeInt = 40
    label_noise: NonNegativeFloat = 0.015
    occlusion_noise: NonNegativeFloat = 0.1
    noise_correlation: float = Field(default=0.0, ge=-1, le=1)
