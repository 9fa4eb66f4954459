"""Stage `referral`: decision referral."""

from uqdet.analysis.params import Referral, Statistics
from uqdet.analysis.referral import referral
from uqdet.core.params import Params
from uqdet.stages.analyse.runs import variant_runs
from uqdet.stages.analyse.tables import write_tables


def run(params: Params) -> None:
    tables = referral(variant_runs(params), params.get("referral", Referral), params.get("statistics", Statistics))
    write_tables("referral", tables, params)
