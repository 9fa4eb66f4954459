"""`features`: on how many frames of each split the novelty model's features are cached."""

from pydantic import PositiveInt

from uqdet.params.section import Section


class Features(Section):
    known_train: PositiveInt | None = 4_000
    known_val: PositiveInt | None = 1_000
    known_test: PositiveInt | None = 1_000
    novel: PositiveInt | None = 1_000
