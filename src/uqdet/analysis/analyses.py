"""The one list of analyses, and what they may read. The stages, `evaluate` and the report all use it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

from uqdet.analysis import accuracy, calibration, epistemic, literature, novelty, referral, regression, repairs, shift
from uqdet.analysis.matching.fit_calibration import CalibrationSettings
from uqdet.analysis.matching.matched import MatchedDetections
from uqdet.analysis.matching.run import Run
from uqdet.analysis.novelty import NoveltyRun
from uqdet.analysis.params import (
    Accuracy,
    Calibration,
    Epistemic,
    Novelty,
    Referral,
    Regression,
    Repairs,
    Shift,
    Statistics,
)
from uqdet.calibration.file import FittedCalibration
from uqdet.core.params import Params, Section
from uqdet.stats.tables import Tables

Settings = TypeVar("Settings", bound=Section)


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


@dataclass(frozen=True)
class Result:
    tables: Tables
    calibrations: Mapping[str, FittedCalibration] = field(default_factory=dict)
    """By variant, from an analysis that fits them."""


@dataclass(frozen=True)
class Analysis:
    run: Callable[[Inputs, Params], Result]
    curves: Collection[str]
    """The names of its curve tables."""
    needs_study: bool = False
    """It reads only models that the pipeline trains, so `evaluate` leaves it out."""
    fits: bool = True
    """It reads the `fit` or the `cal` frames."""


def _on_variants(
    analyse: Callable[[Iterable[Run], Settings, Statistics], Tables], section: str, schema: type[Settings]
) -> Callable[[Inputs, Params], Result]:
    """For an analysis that takes the variants and its own section of params.yaml."""
    return lambda inputs, params: Result(analyse(inputs.runs(), params.get(section, schema), _statistics(params)))


def _repairs(inputs: Inputs, params: Params) -> Result:
    settings = CalibrationSettings(
        params.get("repairs", Repairs),
        params.get("calibration", Calibration),
        params.get("regression", Regression),
        params.get("shift", Shift),
    )
    return Result(*repairs.repairs(inputs.runs(), settings, _statistics(params)))


def _novelty(inputs: Inputs, params: Params) -> Result:
    return Result(novelty.novelty(inputs.novelty_runs(), params.get("novelty", Novelty), _statistics(params)))


def _epistemic(inputs: Inputs, params: Params) -> Result:
    runs = chain(inputs.runs(), inputs.lone_studies())
    settings = params.get("epistemic", Epistemic), params.get("calibration", Calibration), _statistics(params)
    return Result(epistemic.epistemic(runs, *settings, inputs.after_passes, inputs.fractions))


def _statistics(params: Params) -> Statistics:
    return params.get("statistics", Statistics)


ANALYSES = {
    "accuracy": Analysis(_on_variants(accuracy.accuracy, "accuracy", Accuracy), accuracy.CURVES, fits=False),
    "calibration": Analysis(_on_variants(calibration.calibration, "calibration", Calibration), calibration.CURVES),
    "referral": Analysis(_on_variants(referral.referral, "referral", Referral), referral.CURVES),
    "shift": Analysis(_on_variants(shift.shift, "shift", Shift), shift.CURVES),
    "regression": Analysis(_on_variants(regression.regression, "regression", Regression), regression.CURVES),
    "literature": Analysis(_on_variants(literature.literature, "regression", Regression), literature.CURVES),
    "repairs": Analysis(_repairs, repairs.CURVES),
    "novelty": Analysis(_novelty, novelty.CURVES, needs_study=True),
    "epistemic": Analysis(_epistemic, epistemic.CURVES),
}
"""By the name of the stage, which is also that of its file in metrics/."""
