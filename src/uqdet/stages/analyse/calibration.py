"""Stage `calibration`: calibration of the scores."""

from uqdet.analysis.calibration import calibration
from uqdet.analysis.params import Calibration, Statistics
from uqdet.core.params import Params
from uqdet.stages.analyse.runs import variant_runs
from uqdet.stages.analyse.tables import write_tables


def run(params: Params) -> None:
    tables = calibration(
        variant_runs(params), params.get("calibration", Calibration), params.get("statistics", Statistics)
    )
    write_tables("calibration", tables, params)
