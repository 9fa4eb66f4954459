"""`statistics`: what all analyses share."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from uqdet.params.section import OpenShare, Section


class Statistics(Section):
    resamples: Annotated[int, Field(ge=20)] = 1000
    level: OpenShare = 0.95
    seed: int = 0
    baseline: str = "nodrop"
    iou: OpenShare = 0.5
    slice_by: list[str] = Field(default=["weather"])
    size_limits: tuple[PositiveFloat, PositiveFloat] = (32, 96)
