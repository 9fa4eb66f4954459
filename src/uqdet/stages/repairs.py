"""Stage `repairs`: fit each variant's repairs, save them, and score them."""

from uqdet.analysis.fit_repairs import RepairSettings
from uqdet.analysis.repairs import repairs
from uqdet.params.calibration import Calibration
from uqdet.params.regression import Regression
from uqdet.params.repairs import Repairs
from uqdet.params.section import Params
from uqdet.params.shift import Shift
from uqdet.params.statistics import Statistics
from uqdet.repairs.calibration_file import save_calibration
from uqdet.stages.runs import variant_runs
from uqdet.stages.shared.paths import CALIBRATION
from uqdet.stages.tables import write_tables


def run(params: Params) -> None:
    settings = RepairSettings(
        params.get("repairs", Repairs),
        params.get("calibration", Calibration),
        params.get("regression", Regression),
        params.get("shift", Shift),
    )
    tables, fitted = repairs(variant_runs(params), settings, params.get("statistics", Statistics))
    write_tables("repairs", tables, params)
    for variant, each in fitted.items():
        save_calibration(each, CALIBRATION / f"{variant}.json")
