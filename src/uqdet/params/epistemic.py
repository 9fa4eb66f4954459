"""`epistemic`: aleatoric against epistemic uncertainty."""

from pydantic import Field, PositiveInt

from uqdet.params.section import Section


class Epistemic(Section):
    fractions: bool = True
    passes: list[PositiveInt] = Field(default=[1, 2, 5, 10, 20, 30])
    sparsification: bool = True
