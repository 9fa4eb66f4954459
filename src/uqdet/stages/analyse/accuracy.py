"""Stage `accuracy`: average precision."""

from uqdet.analysis.accuracy import accuracy
from uqdet.analysis.params import Accuracy, Statistics
from uqdet.core.params import Params
from uqdet.stages.analyse.runs import variant_runs
from uqdet.stages.analyse.tables import write_tables


def run(params: Params) -> None:
    tables = accuracy(variant_runs(params), params.get("accuracy", Accuracy), params.get("statistics", Statistics))
    write_tables("accuracy", tables, params)
