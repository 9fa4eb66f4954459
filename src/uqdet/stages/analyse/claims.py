"""Stage `claims`: the verdict on each of the sources' claims."""

from uqdet.analysis.claims import SOURCES, claims
from uqdet.analysis.params import Statistics
from uqdet.core.csv import write_csv
from uqdet.core.params import Params
from uqdet.core.variants import Studies, Variants
from uqdet.stages.analyse.inputs import load_named
from uqdet.stages.analyse.tables import read_metrics
from uqdet.stages.shared.models import PipelineModel
from uqdet.stages.shared.paths import METRICS


def run(params: Params) -> None:
    files = {name: PipelineModel(name).predictions_file("test") for name in params.get("variants", Variants)}
    models = [load_named(name, path).provenance for name, path in files.items()]
    tables = {name: read_metrics(name) for name in (*SOURCES, "training")}
    studies = {name: study.group or name for name, study in params.get("studies", Studies).items()}
    statistics = params.get("statistics", Statistics)
    write_csv(METRICS / "claims.csv", claims(tables, models, statistics.level, statistics.baseline, studies))
