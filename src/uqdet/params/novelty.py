"""`novelty`: objects of classes that the detector never saw."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, model_validator

from uqdet.params.section import OpenShare, Section, Share


class Novelty(Section):
    enabled: bool = True
    withheld: list[str] = Field(default=["bus", "truck"])
    known: str = "car"
    min_score: Share = 0.25
    min_side: NonNegativeFloat = 100
    folds: Annotated[int, Field(ge=2)] = 5
    false_alarms: OpenShare = 0.05

    @model_validator(mode="after")
    def _known_is_not_withheld(self) -> Self:
        if self.known in self.withheld:
            raise ValueError(f"{self.known} is both `known` and `withheld`. Set `known` to a class that is trained on.")
        return self
