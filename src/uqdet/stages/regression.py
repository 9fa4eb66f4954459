"""Stage `regression`: box deviations against box errors."""

from uqdet.analysis.regression import regression
from uqdet.params.regression import Regression
from uqdet.params.section import Params
from uqdet.params.statistics import Statistics
from uqdet.stages.runs import variant_runs
from uqdet.stages.tables import write_tables


def run(params: Params) -> None:
    tables = regression(
        variant_runs(params), params.get("regression", Regression), params.get("statistics", Statistics)
    )
    write_tables("regression", tables, params)
