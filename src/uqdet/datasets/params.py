"""`data`, `splits` and `synthetic`: where the frames and labels are, which classes count, and how frames are split."""

from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    StringConstraints,
    field_validator,
    model_validator,
)

from uqdet.core.params import Section, Share
from uqdet.io.labels.classes import BDD_CLASSES

_MIRROR = "http://dl.yf.io/bdd100k"


def _as_text(value: object) -> object:
    """Turn a number or a boolean into text. YAML reads the class `7` and the attribute value `true` as those."""
    return str(value).lower() if isinstance(value, int | float) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


Text = Annotated[str, StringConstraints(min_length=1), BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]


class Checksums(Section):
    """The MD5 or SHA-256 of each archive, in hex."""

    images: str | None = None
    labels: str | None = None
    shifted_images: str | None = None
    shifted_labels: str | None = None

    @field_validator("*")
    @classmethod
    def _is_a_digest(cls, value: str | None) -> str | None:
        if value is None:
            return None
        digest = value.strip().lower().removeprefix("md5:").removeprefix("sha256:")
        if len(digest) not in (32, 64) or digest.strip("0123456789abcdef"):
            raise ValueError(f"{value!r} is not an MD5 or SHA-256 sum. Give 32 or 64 hex digits, or null.")
        return digest


class Shifted(Section):
    attribute: Text | None = "timeofday"
    values: Texts = ("night",)
    images: Text | None = None
    labels: Text | None = None

    @model_validator(mode="after")
    def _second_data_set_is_whole(self) -> Self:
        if (self.images is None) != (self.labels is None):
            raise ValueError("a second data set needs both `images` and `labels`. They may be the same folder.")
        return self


class Data(Section):
    source: Literal["synthetic", "files"] = "files"
    images: Text = f"{_MIRROR}/bdd100k_images_100k.zip"
    labels: Text = f"{_MIRROR}/bdd100k_labels.zip"
    checksums: Checksums = Checksums()
    classes: Annotated[tuple[Text, ...], Field(min_length=1)] = BDD_CLASSES
    class_map: dict[Text, Text | None] = Field(default_factory=dict)
    shifted: Shifted = Shifted()
    max_left_out: Share = 0.02

    @model_validator(mode="after")
    def _classes_agree(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("`classes` names a class twice.")
        for name, target in self.class_map.items():
            if target not in (*self.classes, "ignore", None):
                raise ValueError(f"`class_map` sends {name} to {target}. Use one of `classes`, `ignore` or null.")
        return self


class Splits(Section):
    """`splits`: how frames are split into train, val and test."""

    seed: int = 0
    max_train_frames: PositiveInt | None = None
    held_out: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The share of frames for val and test together, in a data set that has no part of its own for them."""
    sequences: Text = "auto"
    by_sequence: bool = True
    """False is for models that were trained before it existed, and must keep their splits."""


_Metres = Annotated[float, Field(ge=3, le=30)]
"""Nearer things leave the frame, and farther ones shrink to a pixel or two."""


class Synthetic(Section):
    seed: int = 0
    width: int = Field(default=192, ge=64)
    height: int = Field(default=80, ge=48)
    pretrain: NonNegativeInt = 1_200
    train: PositiveInt = 600
    val: PositiveInt = 160
    night: NonNegativeInt = 40
    objects: tuple[NonNegativeInt, PositiveInt] = (4, 9)
    distance: tuple[_Metres, _Metres] = (5.5, 15.0)
    max_overlap: float = Field(default=0.55, gt=0, le=1)
    label_noise: NonNegativeFloat = 0.015
    occlusion_noise: NonNegativeFloat = 0.1
    noise_correlation: float = Field(default=0.0, ge=-1, le=1)

    @field_validator("objects", "distance")
    @classmethod
    def _is_a_range(cls, value: tuple[float, float]) -> tuple[float, float]:
        if value[0] > value[1]:
            raise ValueError(f"{value[0]:g} is above {value[1]:g}. Give the lower limit first.")
        return value
