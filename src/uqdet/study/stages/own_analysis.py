"""Stage `own_analysis`: the table of one of the study's own analyses, and its figure for `dvc metrics`."""

from uqdet.analysis.own_analysis import named_analysis
from uqdet.analysis.summary import analysis_summary
from uqdet.core.files import write_json
from uqdet.core.params import Params, entries
from uqdet.study.stages.inputs import CachedInputs
from uqdet.study.stages.models import compared_variants
from uqdet.study.stages.paths import METRICS
from uqdet.study.stages.tables import write_tables


def run(params: Params, name: str) -> None:
    analysis = named_analysis(name, entries(params.values, "analyses")[name])
    tables = analysis.run(CachedInputs(params, with_val=analysis.fits), params).tables
    write_tables(analysis.table, tables, {})
    for model in compared_variants(params):
        write_json(METRICS / analysis.table / f"{model.name}.json", analysis_summary(tables.metrics, model.name, name))
