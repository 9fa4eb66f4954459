"""Stage `report`: one page with every result."""

from functools import partial

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.params import Names, Repairs, Statistics
from uqdet.core.params import Params
from uqdet.novelty.params import Autoencoder
from uqdet.report.params import Report
from uqdet.report.results import Results
from uqdet.report.survey import survey
from uqdet.report.write import write_report
from uqdet.stages.analyse.inputs import CachedInputs
from uqdet.stages.analyse.tables import read_curve, read_metrics
from uqdet.stages.shared.frames import frame_reader
from uqdet.stages.shared.paths import REPORT


def run(params: Params) -> None:
    settings = params.get("report", Report)
    results = Results(
        # `map` lets go of one variant before it loads the next.
        models=list(map(partial(survey, folder=REPORT, settings=settings), CachedInputs(params).runs())),
        claims=read_metrics("claims"),
        metrics={name: read_metrics(name) for name in ("data", "training", *ANALYSES)},
        curves={name: read_curve(name) for analysis in ANALYSES.values() for name in analysis.curves},
        names=params.get("names", Names),
        statistics=params.get("statistics", Statistics),
        repairs=params.get("repairs", Repairs),
        settings=settings,
        autoencoder=params.get("autoencoder", Autoencoder),
        method=params.get("inference.method", str),
        read_frame=frame_reader(params).read,
    )
    write_report(results, REPORT)
