"""What the analyses may read."""

from collections.abc import Iterable, Sequence

from uqdet.analysis.novelty import NoveltyRun
from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.analysis.shared.run import Run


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
