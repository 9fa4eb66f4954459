"""Stage `report`: one page with every result. It reads each CSV that dvc.yaml lists among its deps."""

from functools import partial

import pandas as pd

from uqdet.core.csv import unescape_formulas
from uqdet.params.autoencoder import Autoencoder
from uqdet.params.names import Names
from uqdet.params.repairs import Repairs
from uqdet.params.report import Report
from uqdet.params.section import Params
from uqdet.params.statistics import Statistics
from uqdet.report.results import Results
from uqdet.report.survey import survey
from uqdet.report.write import write_report
from uqdet.stages.frames import frame_reader
from uqdet.stages.runs import variant_runs
from uqdet.stages.shared.declared import declared_inputs
from uqdet.stages.shared.paths import METRICS, PLOTS, REPORT
from uqdet.stages.tables import read_metrics

_TEXT_COLUMNS = ["variant", "title", "colour", "data", "split", "split_name", "group", "label"]


def run(params: Params) -> None:
    settings = params.get("report", Report)
    files = [path for path in declared_inputs("report")[1] if path.suffix == ".csv"]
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
