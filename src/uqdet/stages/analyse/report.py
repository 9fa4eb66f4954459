"""Stage `report`: one page with every result. It reads each CSV that dvc.yaml lists among its deps."""

from functools import partial

import pandas as pd

from uqdet.analysis.params import Names, Repairs, Statistics
from uqdet.core.csv import unescape_formulas
from uqdet.core.params import Params
from uqdet.novelty.params import Autoencoder
from uqdet.report.params import Report
from uqdet.report.results import Results
from uqdet.report.survey import survey
from uqdet.report.write import write_report
from uqdet.stages.analyse.runs import variant_runs
from uqdet.stages.analyse.tables import read_metrics
from uqdet.stages.shared.frames import frame_reader
from uqdet.stages.shared.paths import METRICS, PLOTS, REPORT

_TEXT_COLUMNS = ["variant", "title", "colour", "data", "split", "split_name", "group", "label"]


def run(params: Params) -> None:
    settings = params.get("report", Report)
    files = [*sorted(METRICS.glob("*.csv")), *sorted(PLOTS.glob("*.csv"))]
    metrics = {path.stem: read_metrics(path.stem) for path in files if path.parent == METRICS}
    curves = {
        path.stem: unescape_formulas(
            pd.read_csv(path, converters=dict.fromkeys(_TEXT_COLUMNS, str), keep_default_na=False, na_values=[""])
        )
        for path in files
        if path.parent == PLOTS
    }
    results = Results(
        # `map` lets go of one variant before it loads the next.
        models=list(map(partial(survey, folder=REPORT, settings=settings), variant_runs(params))),
        claims=metrics.pop("claims", None),
        metrics=metrics,
        curves=curves,
        names=params.get("names", Names),
        statistics=params.get("statistics", Statistics),
        repairs=params.get("repairs", Repairs),
        settings=settings,
        autoencoder=params.get("autoencoder", Autoencoder),
        method=params.get("inference.method", str),
        read_frame=frame_reader(params).read,
    )
    write_report(results, REPORT)
