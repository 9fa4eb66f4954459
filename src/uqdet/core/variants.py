"""`dropout`, `variants` and `studies`: the models that are compared."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from uqdet.core.params import Section

Rate = Annotated[float, Field(ge=0, lt=1)]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
"""Of a variant or a study. It becomes part of a stage name and of file names."""

DropoutPlace = Literal["none", "backbone", "subnets"]
BoxFamily = Literal["laplace", "gaussian"]
HeadName = Literal["smooth_l1", BoxFamily]
"""A box head gives a point estimate, or learns a distribution of each side."""

NOVELTY_SWITCH = "novelty.enabled"
DEFAULT_RATES = {"none": 0.0, "p_low": 0.1, "p": 0.2}


class Variant(Section):
    dropout: DropoutPlace = "none"
    whole_channels: bool = False
    rate: Annotated[str, StringConstraints(pattern=r"^dropout\.\w+$")]
    head: HeadName = "smooth_l1"
    logit_noise: bool = False
    seed: int = 0
    group: str | None = None

    @model_validator(mode="after")
    def _rate_needs_a_place(self) -> Self:
        if self.dropout == "none" and (self.rate != "dropout.none" or self.whole_channels):
            raise ValueError("with `dropout: none`, the rate must be dropout.none and whole_channels false.")
        return self


Variants = dict[Name, Variant]


class Study(Variant):
    """A model that is trained on less than all the data."""

    switch: Literal["novelty.enabled", "epistemic.fractions"]
    """The key that turns this study on. It also says which analysis reads it."""
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0

    @property
    def is_novelty(self) -> bool:
        return self.switch == NOVELTY_SWITCH


Studies = dict[Name, Study]

_COMBINED = {"dropout": "subnets", "rate": "dropout.p", "head": "laplace"}
DEFAULT_STUDIES: dict[str, dict[str, object]] = {
    "novelty": {
        "switch": "novelty.enabled",
        "fraction": 1.0,
        "dropout": "none",
        "rate": "dropout.none",
        "head": "laplace",
    },
    "quarter": {"switch": "epistemic.fractions", "fraction": 0.25, **_COMBINED},
    "half": {"switch": "epistemic.fractions", "fraction": 0.5, **_COMBINED},
}
