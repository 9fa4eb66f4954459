"""All that a section may read."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from uqdet.analysis.flags import Flags
from uqdet.analysis.params import Names, Repairs, Statistics
from uqdet.analysis.shared.methods import methods
from uqdet.data.detections.table import Provenance
from uqdet.novelty.params import Autoencoder
from uqdet.report.blocks import Cell, NothingToShow
from uqdet.report.params import Report
from uqdet.report.survey import Survey
from uqdet.stats.legend import legend

_NO_VARIANT = "#555555"


@dataclass(frozen=True)
class Results:
    models: Sequence[Survey]
    metrics: Mapping[str, pd.DataFrame]
    """The tidy tables, by analysis."""
    curves: Mapping[str, pd.DataFrame]
    claims: pd.DataFrame | None
    names: Names
    statistics: Statistics
    repairs: Repairs = field(default_factory=Repairs)
    settings: Report = field(default_factory=Report)
    autoencoder: Autoencoder | None = None
    method: str | None = None
    """The method of inference that was asked for."""
    read_frame: Callable[[str, str], np.ndarray] | None = None
    remarks: Sequence[str] = ()
    """On the input, for the top of the page."""
    left_out: Collection[str] = ()
    """Analyses that the user chose not to run."""

    @cached_property
    def variants(self) -> dict[str, Provenance]:
        return {model.provenance.name: model.provenance for model in self.models}

    @cached_property
    def methods(self) -> dict[str, list[str]]:
        """The members of each group of replicates, and each other variant by itself."""
        return methods(self.variants.values(), self.baseline)

    @cached_property
    def flags(self) -> Flags:
        return Flags(self.metrics)

    @property
    def baseline(self) -> str:
        """The variant that stands for all where one is enough."""
        return self.statistics.baseline if self.statistics.baseline in self.variants else next(iter(self.variants))

    @property
    def data_kind(self) -> str:
        return self.models[0].provenance.data_kind

    @property
    def splits(self) -> dict[str, str]:
        """The display names of `test`, and of `shifted` if it has frames."""
        shifted = any("shifted" in model.by_split for model in self.models)
        return {"test": self.names.test} | ({"shifted": self.names.shifted} if shifted else {})

    def title(self, variant: str) -> str:
        return str(self._legend["title"].get(variant, variant))

    def method_title(self, name: str) -> str:
        """A group goes by the title that its members share, unless another method has that too."""
        members = self.methods.get(name, [name])
        if len(members) == 1:
            return self.title(name)
        title = self.variants[members[0]].title
        others = (model.title for other, model in self.variants.items() if other not in members)
        return f"{title} ({name})" if title in others else title

    def colour(self, variant: str) -> str:
        return str(self._legend["colour"].get(variant, _NO_VARIANT))

    def cell(self, analysis: str, variant: str, split: str, metric: str, group: str = "") -> Cell:
        return self._cells.get((analysis, variant, split, metric, group), Cell())

    def across(self, analysis: str, split: str, metric: str, group: str = "") -> dict[str, Cell]:
        """Every variant's cell, by title."""
        return {self.title(name): self.cell(analysis, name, split, metric, group) for name in self.variants}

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
        return legend({name: model.title for name, model in self.variants.items()}).set_index("variant")

    @cached_property
    def _cells(self) -> dict[tuple[str, ...], Cell]:
        return {
            (analysis, row.variant, row.split, row.metric, row.group): Cell(
                row.value, row.low, row.high, getattr(row, "note", "")
            )
            for analysis, table in self.metrics.items()
            for row in table.itertuples()
        }
