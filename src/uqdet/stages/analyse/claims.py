"""Stage `claims`: the verdict on each of the sources' claims."""

from uqdet.analysis.claims import SOURCES, claims
from uqdet.analysis.params import Statistics
from uqdet.core.csv import write_csv
from uqdet.core.params import Params
from uqdet.core.variants import Studies
from uqdet.stages.analyse.inputs import load_named
from uqdet.stages.analyse.tables import read_metrics
from uqdet.stages.shared.models import compared_variants
from uqdet.stages.shared.paths import METRICS


def run(params: Params) -> None:
    models = [load_named(model.name, model.predictions_file("test")).provenance for model in compared_variants(params)]
    tables = {name: read_metrics(name) for name in (*SOURCES, "training")}
    studies = {name: study.group or name for name, study in params.get("studies", Studies).items()}
    statistics = params.get("statistics", Statistics)
    write_csv(METRICS / "claims.csv", claims(tables, models, statistics.level, statistics.baseline, studies))
