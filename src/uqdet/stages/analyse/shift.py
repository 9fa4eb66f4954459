"""Stage `shift`: the distance between test and shifted detections."""

from uqdet.analysis.params import Shift, Statistics
from uqdet.analysis.shift import shift
from uqdet.core.params import Params
from uqdet.stages.analyse.runs import variant_runs
from uqdet.stages.analyse.tables import write_tables


def run(params: Params) -> None:
    tables = shift(variant_runs(params), params.get("shift", Shift), params.get("statistics", Statistics))
    write_tables("shift", tables, params)
