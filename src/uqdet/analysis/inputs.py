"""What an analysis is, what it may read, and what it returns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from uqdet.analysis.matching.run import Run
from uqdet.analysis.named import Named
from uqdet.core.methods import Kind
from uqdet.core.params import Params
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.tables import Tables


@dataclass(frozen=True)
class NoveltyRun:
    """One model that was trained without the withheld classes."""

    known_val: MatchedDetections
    known_test: MatchedDetections
    novel: MatchedDetections


class Inputs:
    """What an analysis reads: here, detectors in memory. A study's subclass reads its cache, and has ablations too."""

    def __init__(self, runs: Sequence[Run] = ()) -> None:
        self._runs = runs

    def runs(self) -> Iterable[Run]:
        return self._runs

    def corrupted(self) -> Iterable[tuple[Run, Iterable[tuple[int, MatchedDetections]]]]:
        """Each variant that was run on corruptions, with each corruption's frames by rising severity from 0."""
        return ()

    def after_passes(self, variant: str) -> Iterable[tuple[int, MatchedDetections]]:
        """The variant's test split after each number of passes. 0 is one pass with dropout off."""
        return ()

    def fractions(self, variant: str) -> Iterable[tuple[float, Run]]:
        """The same model trained on each share of the data, in rising order."""
        return ()

    def lone_studies(self) -> Iterable[Run]:
        """The ablations on less data that are no variant's fraction, and so are reported by themselves."""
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


class Analysis(Named):
    """An analysis of uqdet's or of a study's. uqdet's are named as their stage, module and file in metrics/ are."""

    curves: Collection[str] = ()
    """The names of its curve tables."""
    needs_study = False
    """It reads only models that the pipeline trains, so `evaluate` leaves it out."""
    fits = True
    """It fits something, and so reads the frames of `val`."""

    def run(self, inputs: Inputs, params: Params) -> Result:
        raise NotImplementedError


analysis: Kind[Analysis] = Kind("analysis", Analysis)
