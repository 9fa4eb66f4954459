"""`shift`: whether the detections show that the data changed."""

from typing import Annotated

from pydantic import Field, PositiveInt

from uqdet.params.section import Section, Share


class Shift(Section):
    min_score: Share = 0.05
    bins: PositiveInt = 60
    min_bin_count: Annotated[int, Field(ge=2)] = 30
    permutations: PositiveInt = 999
