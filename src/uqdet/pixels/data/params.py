"""The sections `data`, `labels` and `splits` of a pixel study's params.yaml."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from uqdet.core.params import OpenShare, Section, Share

Locations = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else [] if value is None else value)
]
"""URLs, archives or folders. One may stand without a list."""


class Data(Section):
    source: Literal["files", "synthetic"]
    path: Locations
    other: Locations
    size: tuple[PositiveInt, PositiveInt] | None
    generated: Annotated[int, Field(ge=8)]


class LabelCoding(Section):
    """What the values in a mask or a depth map mean. Each task has only its own keys in params.yaml."""

    classes: list[Annotated[str, Field(coerce_numbers_to_str=True)]] = []
    first_id: int = 0
    void: list[int] = []
    per_metre: PositiveFloat = 1000.0
    max_depth: PositiveFloat = 10.0
    crop: tuple[Share, Share, Share, Share] | None = None

    @model_validator(mode="after")
    def _can_be_read_one_way(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("classes names a class twice.")
        for value in self.void:
            if 0 <= value - self.first_id < len(self.classes):
                raise ValueError(f"{value} is in void, and is also the id of {self.classes[value - self.first_id]}.")
        if self.crop and not (self.crop[0] < self.crop[1] and self.crop[2] < self.crop[3]):
            raise ValueError("crop is empty. Give top, bottom, left and right, as shares of the image.")
        return self


class Splits(Section):
    """The shares are cut from the training images only where the data has no such split."""

    val: OpenShare
    test: OpenShare
    other: PositiveInt
    seed: int
    sequences: Annotated[str, Field(min_length=1)] = "auto"
    by_sequence: bool = True
    """False is for models that were trained before it existed, and must keep their splits."""
