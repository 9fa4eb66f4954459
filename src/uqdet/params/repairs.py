"""`repairs`: calibrators, conformal boxes and the shift alarm."""

from pydantic import Field, PositiveInt

from uqdet.params.section import OpenShare, Section


class Repairs(Section):
    min_per_class: PositiveInt = 50
    conformal_level: OpenShare = 0.9
    false_alarms: OpenShare = 0.05
    windows: list[PositiveInt] = Field(default=[1, 5, 10, 30])
