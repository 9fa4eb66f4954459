"""Finding a number, a curve, or a variant's title and colour in a study's tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from uqdet.report.blocks import NothingToShow
from uqdet.stats.estimate import Measured
from uqdet.stats.tables import legend

Columns = Mapping[str, str | tuple[str, str]]
"""A heading, and the metric under it: of the row's group, or with a group of its own."""
_NO_VARIANT = "#555555"


@dataclass(frozen=True)
class Lookup(ABC):
    metrics: Mapping[str, pd.DataFrame]
    """The tidy tables, by analysis."""
    curves: Mapping[str, pd.DataFrame]
    claims: pd.DataFrame | None

    @property
    @abstractmethod
    def titles(self) -> Mapping[str, str]:
        """Every variant's title, by name."""

    def title(self, variant: str) -> str:
        return str(self._legend["title"].get(variant, variant))

    def colour(self, variant: str) -> str:
        return str(self._legend["colour"].get(variant, _NO_VARIANT))

    def cell(self, analysis: str, variant: str, split: str, metric: str, group: str = "") -> Measured:
        return self._cells.get((analysis, variant, split, metric, group), Measured())

    def cells(self, analysis: str, variant: str, split: str, columns: Columns, group: str = "") -> list[Measured]:
        keys = ((key, group) if isinstance(key, str) else key for key in columns.values())
        return [self.cell(analysis, variant, split, *key) for key in keys]

    def across(self, analysis: str, split: str, metric: str, group: str = "") -> dict[str, Measured]:
        """Every variant's cell, by title."""
        return {self.title(name): self.cell(analysis, name, split, metric, group) for name in self.titles}

    def distinct(self, analysis: str, column: str, metric: str = ".*", group: str = ".*") -> list[str]:
        """The values of a column, in order, among the rows whose metric and group fit these patterns."""
        table = self.metrics.get(analysis)
        if table is None or table.empty:
            return []
        return list(
            table.loc[table["metric"].str.fullmatch(metric) & table["group"].str.fullmatch(group), column].unique()
        )

    def curve(self, name: str, reason: str, **wanted: str | Iterable[str]) -> pd.DataFrame:
        """The points that have these values in these columns. Without any, there is nothing to show, for `reason`."""
        points = self.curves.get(name, pd.DataFrame())
        if len(points):
            for column, values in wanted.items():
                points = points[points[column].isin([values] if isinstance(values, str) else list(values))]
        if points.empty:
            raise NothingToShow(reason)
        return points

    @cached_property
    def _legend(self) -> pd.DataFrame:
        return legend(self.titles).set_index("variant")

    @cached_property
    def _cells(self) -> dict[tuple[str, ...], Measured]:
        return {
            (analysis, row.variant, row.split, row.metric, row.group): Measured(
                row.value, row.low, row.high, getattr(row, "note", "")
            )
            for analysis, table in self.metrics.items()
            for row in table.itertuples()
        }
