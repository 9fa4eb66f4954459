"""The section `statistics` of params.yaml."""

from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator

from uqdet.core.params import OpenShare, Section


class Statistics(Section):
    """The settings that all analyses share: resampling, the baseline, matching and slices."""

    resamples: NonNegativeInt = 1000
    """0 leaves out the intervals."""
    level: OpenShare = 0.95
    seed: int = 0
    sequences: str = Field(default="auto", min_length=1, exclude=True)
    """The rule of `find_sequences`. A study has it under `splits`, which it changes, so it is not written here."""
    baseline: str = "nodrop"
    iou: OpenShare = 0.5
    slice_by: list[str] = Field(default=["weather"])
    size_limits: tuple[PositiveFloat, PositiveFloat] = (32, 96)

    @field_validator("resamples")
    @classmethod
    def _enough_or_none(cls, count: int) -> int:
        if 0 < count < 20:
            raise ValueError(f"{count} are too few for an interval. Give 20 or more, or 0 for no intervals.")
        return count
