"""Stage `regression`: box deviations against box errors."""

from uqdet.analysis.params import Regression, Statistics
from uqdet.analysis.regression import regression
from uqdet.core.params import Params
from uqdet.stages.analyse.runs import variant_runs
from uqdet.stages.analyse.tables import write_tables


def run(params: Params) -> None:
    tables = regression(
        variant_runs(params), params.get("regression", Regression), params.get("statistics", Statistics)
    )
    write_tables("regression", tables, params)
