"""Stage `summary`: one flat file of metrics per variant."""

from uqdet.analysis.params import Statistics
from uqdet.analysis.summary import SOURCES, variant_summary
from uqdet.core.files import write_json
from uqdet.core.params import Params
from uqdet.core.variants import Variants
from uqdet.stages.analyse.tables import read_metrics
from uqdet.stages.shared.paths import METRICS


def run(params: Params) -> None:
    tables = {name: read_metrics(name) for name in SOURCES}
    iou = params.get("statistics", Statistics).iou
    folder = METRICS / "summary"
    for stale in folder.glob("*.json"):
        stale.unlink()
    for variant in params.get("variants", Variants):
        write_json(folder / f"{variant}.json", variant_summary(tables, variant, iou))
