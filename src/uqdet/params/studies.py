"""`studies`: models that are trained on less than all the data."""

from typing import Annotated, Literal

from pydantic import Field

from uqdet.params.variants import Name, Variant


class Study(Variant):
    switch: Literal["novelty.enabled", "epistemic.fractions"]
    """The key that turns this study on. It also says which analysis reads it."""
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0


Studies = dict[Name, Study]
