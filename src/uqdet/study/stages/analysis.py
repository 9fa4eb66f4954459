"""The stage of each analysis in `ANALYSES`."""

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.params import Names
from uqdet.core.params import Params
from uqdet.study.stages.inputs import CachedInputs
from uqdet.study.stages.paths import CALIBRATION
from uqdet.study.stages.tables import write_tables


def run(params: Params, name: str) -> None:
    result = ANALYSES[name].run(CachedInputs(params), params)
    write_tables(name, result.tables, params.get("names", Names).model_dump())
    for variant, calibration in result.calibrations.items():
        calibration.save(CALIBRATION / f"{variant}.json")
