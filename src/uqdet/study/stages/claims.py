"""Stage `claims`: the verdict on each of the sources' claims."""

from uqdet.analysis.claims.verdicts import SOURCES, StandIn, claims
from uqdet.analysis.params import Statistics
from uqdet.core.params import Params
from uqdet.core.variants import Ablations
from uqdet.study.stages.inputs import load_named
from uqdet.study.stages.models import compared_variants
from uqdet.study.stages.paths import METRICS
from uqdet.study.stages.shift_files import stand_in
from uqdet.study.stages.tables import read_metrics
from uqdet.tables.csv import write_csv


def run(params: Params) -> None:
    models = [load_named(model.name, model.predictions_file("test")).provenance for model in compared_variants(params)]
    tables = {name: read_metrics(name) for name in (*SOURCES, "training")}
    ablations = {name: ablation.group or name for name, ablation in params.get("studies", Ablations).items()}
    statistics = params.get("statistics", Statistics)
    named = stand_in(tables["accuracy"])
    shift = StandIn(named.name, named.title, named.is_known) if named else None
    write_csv(METRICS / "claims.csv", claims(tables, models, statistics.level, statistics.baseline, ablations, shift))
