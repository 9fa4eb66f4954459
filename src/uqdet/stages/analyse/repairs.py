"""Stage `repairs`: fit each variant's repairs, save them, and score them."""

from uqdet.analysis.params import Calibration, Regression, Repairs, Shift, Statistics
from uqdet.analysis.repairs import repairs
from uqdet.analysis.shared.fit_calibration import CalibrationSettings
from uqdet.calibration.file import save_calibration
from uqdet.core.params import Params
from uqdet.stages.analyse.runs import variant_runs
from uqdet.stages.analyse.tables import write_tables
from uqdet.stages.shared.paths import CALIBRATION


def run(params: Params) -> None:
    settings = CalibrationSettings(
        params.get("repairs", Repairs),
        params.get("calibration", Calibration),
        params.get("regression", Regression),
        params.get("shift", Shift),
    )
    tables, fitted = repairs(variant_runs(params), settings, params.get("statistics", Statistics))
    write_tables("repairs", tables, params)
    for variant, each in fitted.items():
        save_calibration(each, CALIBRATION / f"{variant}.json")
