"""All that a section may read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from uqdet.analysis.params import Statistics
from uqdet.pixels.analysis.papers import PUBLISHED
from uqdet.pixels.analysis.roles import Roles
from uqdet.pixels.models.params import Dense
from uqdet.pixels.split import Split
from uqdet.pixels.studies import TASKS, Study, Task
from uqdet.report.blocks import Cell
from uqdet.report.lookup import Lookup

Maps = dict[str, np.ndarray]
"""One image's `PixelPrediction.maps`."""


@dataclass(frozen=True)
class PixelResults(Lookup):
    study: Study
    roles: Roles
    description: Mapping[str, Any]
    """Of the prepared data."""
    splits: Mapping[str, Split]
    statistics: Statistics
    network: Dense | None
    encoder_is_trained: bool
    passes: int
    maps: Mapping[tuple[str, int], Maps]
    """Of `roles.richest`, by split and row."""
    sums: pd.DataFrame
    """Of `roles.richest`, on the test split."""

    @property
    def titles(self) -> Mapping[str, str]:
        return {name: name for name in self.roles.variants}

    @property
    def task(self) -> Task:
        return TASKS[self.study]

    @property
    def full(self) -> list[str]:
        """The variants that were trained on all the data."""
        return [name for name, variant in self.roles.variants.items() if variant.is_full]

    @property
    def has_published_splits(self) -> bool:
        """Judged by their sizes."""
        published, counts = PUBLISHED[self.study], self.description["counts"]
        is_whole = published.train in (counts["train"], counts["train"] + counts["val"])
        return self.splits["test"].data_kind == "real" and is_whole and counts["test"] == published.test

    def figure(self, variant: str, metric: str, group: str = "", split: str = "test") -> Cell:
        return self.cell("results", variant, split, metric, group)
