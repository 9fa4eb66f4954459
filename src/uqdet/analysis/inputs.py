"""What an analysis is, what it may read, and what it returns."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from uqdet.analysis.matching.run import Run
from uqdet.core.params import Params, Section
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.params import Statistics
from uqdet.stats.tables import Tables

Settings = TypeVar("Settings", bound=Section)


@dataclass(frozen=True)
class NoveltyRun:
    """One model that was trained without the withheld classes."""

    known_val: MatchedDetections
    known_test: MatchedDetections
    novel: MatchedDetections


class Inputs:
    """Detectors that are in memory. The pipeline's subclass reads them from its cache, and has studies too."""

    def __init__(self, runs: Sequence[Run] = ()) -> None:
        self._runs = runs

    def runs(self) -> Iterable[Run]:
        return self._runs

    def after_passes(self, variant: str) -> Iterable[tuple[int, MatchedDetections]]:
        """The variant's test split after each number of passes. 0 is one pass with dropout off."""
        return ()

    def fractions(self, variant: str) -> Iterable[tuple[float, Run]]:
        """The same model trained on each share of the data, in rising order."""
        return ()

    def lone_studies(self) -> Iterable[Run]:
        """The studies of less data that are no variant's fraction, and so are reported by themselves."""
        return ()

    def novelty_runs(self) -> Iterable[NoveltyRun]:
        return ()


class Savable(Protocol):
    def save(self, path: Path) -> None: ...


@dataclass(frozen=True)
class Result:
    tables: Tables
    calibrations: Mapping[str, Savable] = field(default_factory=dict)
    """By variant, from an analysis that fits them."""


@dataclass(frozen=True)
class Analysis:
    run: Callable[[Inputs, Params], Result]
    curves: Collection[str]
    """The names of its curve tables."""
    needs_study: bool = False
    """It reads only models that the pipeline trains, so `evaluate` leaves it out."""
    fits: bool = True
    """It fits something, and so reads the frames of `val`."""


def on_variants(
    analyse: Callable[[Iterable[Run], Settings, Statistics], Tables], section: str, schema: type[Settings]
) -> Callable[[Inputs, Params], Result]:
    """For an analysis that takes the variants and its own section of params.yaml."""
    return lambda inputs, params: Result(
        analyse(inputs.runs(), params.get(section, schema), params.get("statistics", Statistics))
    )
