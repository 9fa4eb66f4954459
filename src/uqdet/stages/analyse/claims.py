"""Stage `claims`: the verdict on each of the sources' claims."""

from uqdet.analysis.claims import SOURCES, claims
from uqdet.analysis.params import Statistics
from uqdet.core.csv import write_csv
from uqdet.core.params import Params
from uqdet.core.variants import Variants
from uqdet.stages.analyse.runs import load_named
from uqdet.stages.analyse.tables import read_metrics
from uqdet.stages.shared.paths import METRICS, predictions_file


def run(params: Params) -> None:
    models = [load_named(name, predictions_file(name, "test")).provenance for name in params.get("variants", Variants)]
    tables = {name: read_metrics(name) for name in SOURCES}
    statistics = params.get("statistics", Statistics)
    write_csv(METRICS / "claims.csv", claims(tables, models, statistics.level, statistics.baseline))
