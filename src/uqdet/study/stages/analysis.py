"""The stage of each analysis. It imports only its own, so that an edit to another does not rerun it."""

import importlib

from uqdet.analysis.inputs import analysis
from uqdet.analysis.params import Names
from uqdet.core.params import Params
from uqdet.study.stages.inputs import CachedInputs
from uqdet.study.stages.paths import CALIBRATION
from uqdet.study.stages.shift_files import load_shifts
from uqdet.study.stages.tables import write_tables


def run(params: Params, name: str) -> None:
    importlib.import_module(f"uqdet.analysis.{name}")
    own = analysis.own[name].value
    result = own.run(CachedInputs(params, with_val=own.fits), params)
    titles = {shift.name: shift.title for shift in load_shifts()}
    write_tables(name, result.tables, params.get("names", Names).model_dump() | titles)
    for variant, calibration in result.calibrations.items():
        calibration.save(CALIBRATION / f"{variant}.json")
