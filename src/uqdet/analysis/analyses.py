"""The one list of analyses. The stages, `evaluate`, the report and the tests all read it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

from uqdet.analysis import accuracy, calibration, epistemic, literature, novelty, referral, regression, repairs, shift
from uqdet.analysis.inputs import Inputs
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
from uqdet.analysis.shared.fit_calibration import CalibrationSettings
from uqdet.analysis.shared.run import Run
from uqdet.calibration.file import FittedCalibration
from uqdet.core.params import Params, Section
from uqdet.stats.tables import Tables

Settings = TypeVar("Settings", bound=Section)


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
