"""Stage `summary`: one flat file of metrics per variant."""

from uqdet.analysis.summary import SOURCES, variant_summary
from uqdet.core.files import write_json
from uqdet.params.section import Params
from uqdet.params.statistics import Statistics
from uqdet.params.variants import Variants
from uqdet.stages.shared.paths import METRICS
from uqdet.stages.tables import read_metrics


def run(params: Params) -> None:
    tables = {name: read_metrics(name) for name in SOURCES}
    iou = params.get("statistics", Statistics).iou
    folder = METRICS / "summary"
    for stale in folder.glob("*.json"):
        stale.unlink()
    for variant in params.get("variants", Variants):
        write_json(folder / f"{variant}.json", variant_summary(tables, variant, iou))
