"""Stage `accuracy`: average precision."""

from uqdet.analysis.accuracy import accuracy
from uqdet.params.accuracy import Accuracy
from uqdet.params.section import Params
from uqdet.params.statistics import Statistics
from uqdet.stages.runs import variant_runs
from uqdet.stages.tables import write_tables


def run(params: Params) -> None:
    tables = accuracy(variant_runs(params), params.get("accuracy", Accuracy), params.get("statistics", Statistics))
    write_tables("accuracy", tables, params)
