"""`dropout` and `variants`: the models that are compared."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from uqdet.params.section import Section

Rate = Annotated[float, Field(ge=0, lt=1)]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
"""Of a variant or a study. It becomes part of a stage name and of file names."""

DEFAULT_RATES = {"none": 0.0, "p_low": 0.1, "p": 0.2}


class Variant(Section):
    dropout: Literal["none", "backbone", "subnets"] = "none"
    whole_channels: bool = False
    rate: Annotated[str, StringConstraints(pattern=r"^dropout\.\w+$")]
    head: Literal["smooth_l1", "laplace", "gaussian"] = "smooth_l1"
    logit_noise: bool = False
    seed: int = 0
    group: str | None = None

    @model_validator(mode="after")
    def _rate_needs_a_place(self) -> Self:
        if self.dropout == "none" and (self.rate != "dropout.none" or self.whole_channels):
            raise ValueError("with `dropout: none`, the rate must be dropout.none and whole_channels false.")
        return self


Variants = dict[Name, Variant]
