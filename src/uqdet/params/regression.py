"""`regression`: whether the predicted deviations fit the box errors."""

from pydantic import Field, PositiveFloat

from uqdet.params.section import OpenShare, Section, Share


class Regression(Section):
    min_score: Share = 0.05
    loose_iou: OpenShare = 0.1
    levels: list[OpenShare] = Field(default=[0.5, 0.9])
    min_std: PositiveFloat = 0.01
    reference: str = "laplace"
