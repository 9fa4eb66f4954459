"""Stage `referral`: decision referral."""

from uqdet.analysis.referral import referral
from uqdet.params.referral import Referral
from uqdet.params.section import Params
from uqdet.params.statistics import Statistics
from uqdet.stages.runs import variant_runs
from uqdet.stages.tables import write_tables


def run(params: Params) -> None:
    tables = referral(variant_runs(params), params.get("referral", Referral), params.get("statistics", Statistics))
    write_tables("referral", tables, params)
