"""Stage `shift`: the distance between test and shifted detections."""

from uqdet.analysis.shift import shift
from uqdet.params.section import Params
from uqdet.params.shift import Shift
from uqdet.params.statistics import Statistics
from uqdet.stages.runs import variant_runs
from uqdet.stages.tables import write_tables


def run(params: Params) -> None:
    tables = shift(variant_runs(params), params.get("shift", Shift), params.get("statistics", Statistics))
    write_tables("shift", tables, params)
