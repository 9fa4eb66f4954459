"""Stage `calibration`: calibration of the scores."""

from uqdet.analysis.calibration import calibration
from uqdet.params.calibration import Calibration
from uqdet.params.section import Params
from uqdet.params.statistics import Statistics
from uqdet.stages.runs import variant_runs
from uqdet.stages.tables import write_tables


def run(params: Params) -> None:
    tables = calibration(
        variant_runs(params), params.get("calibration", Calibration), params.get("statistics", Statistics)
    )
    write_tables("calibration", tables, params)
