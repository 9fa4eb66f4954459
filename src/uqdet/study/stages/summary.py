"""Stage `summary`: one flat file of metrics per variant."""

from uqdet.analysis.params import Statistics
from uqdet.analysis.summary import SOURCES, variant_summary
from uqdet.core.files import write_json
from uqdet.core.params import Params, entries
from uqdet.study.stages.models import compared_variants
from uqdet.study.stages.paths import METRICS
from uqdet.study.stages.tables import read_metrics


def run(params: Params) -> None:
    tables = {name: read_metrics(name) for name in SOURCES}
    iou = params.get("statistics", Statistics).iou
    scores = entries(params.values, "scores")
    folder = METRICS / "summary"
    for stale in folder.glob("*.json"):
        stale.unlink()
    for model in compared_variants(params):
        write_json(folder / f"{model.name}.json", variant_summary(tables, model.name, iou, scores))
