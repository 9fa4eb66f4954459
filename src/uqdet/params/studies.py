"""`studies`: models that are trained on less than all the data."""

from typing import Annotated, Literal

from pydantic import Field

from uqdet.params.variants import Name, Variant


class Study(Variant):
    switch: Literal["novelty.enabled", "epistemic.fractions"]
    """The key that turns this study on. It also says which analysis reads it."""
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0

    @property
    def is_novelty(self) -> bool:
        return self.switch == "novelty.enabled"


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
