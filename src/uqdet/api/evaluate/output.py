"""The folder that `evaluate` writes: the report, the tables, the fitted calibrations and the summary."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.claims.verdicts import claims
from uqdet.analysis.inputs import Result, Savable
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Calibration, Names, Repairs, Report, Statistics
from uqdet.analysis.summary import Summary
from uqdet.api.outputs import OutputFolder
from uqdet.api.pictures import FramePictures
from uqdet.core.collector import collector_paused
from uqdet.core.files import write_json
from uqdet.core.params import Params
from uqdet.report.survey import survey, write_matches
from uqdet.tables.csv import write_csv
from uqdet.tables.detections import Provenance


def open_output(path: Path) -> OutputFolder:
    """Before the work, so that a folder that cannot take the results costs no time."""
    folder = OutputFolder(path, "summary.json")
    folder.require_free(["index.html", "summary.json", "settings.json", *_metrics_files()])
    return folder


def _metrics_files() -> list[str]:
    return [f"metrics/{name}.csv" for name, each in ANALYSES.items() if not each.needs_study]


def write_results(folder: Path, tables: dict[str, pd.DataFrame], fitted: dict[str, Savable], summary: Summary) -> None:
    for name, table in tables.items():
        write_csv(folder / "metrics" / f"{name}.csv", table, float_format="%.9g")
    for name, each in fitted.items():
        each.save(folder / "calibration" / f"{name}.json")
    write_json(folder / "summary.json", summary)


@collector_paused()
def write_page(
    folder: Path,
    runs: list[Run],
    analyses: dict[str, Result],
    params: Params,
    remarks: list[str],
    grounds: list[str],
    pictures: FramePictures | None,
) -> None:
    with ThreadPoolExecutor(1) as pool:
        matches = [pool.submit(write_matches, run, folder) for run in runs]
        # matplotlib is slow to import, which a caller who wants only numbers need not wait for.
        from uqdet.report.results import Results
        from uqdet.report.write import write_report

        statistics, settings = params.get("statistics", Statistics), params.get("report", Report)
        metrics, models = (
            {name: each.tables.metrics for name, each in analyses.items()},
            [run.provenance for run in runs],
        )
        results = Results(
            models=[survey(run, settings, pictures.files if pictures else ()) for run in runs],
            metrics=metrics,
            curves={name: curve for each in analyses.values() for name, curve in each.tables.curves.items()},
            claims=claims(metrics, models, statistics.level, statistics.baseline) if _suits_claims(models) else None,
            names=params.get("names", Names),
            statistics=statistics,
            calibration=params.get("calibration", Calibration),
            repairs=params.get("repairs", Repairs),
            settings=settings,
            read_frame=(lambda _, name: pictures.read(name)) if pictures else None,
            remarks=remarks,
            grounds=grounds,
            left_out=[name for name, each in ANALYSES.items() if name not in analyses and not each.needs_study],
            is_study=False,
        )
        write_report(results, folder)
        for written in matches:
            written.result()


def _suits_claims(models: list[Provenance]) -> bool:
    """The claims are about dropout and box distributions, and a difference from the baseline says something about
    dropout only if that is the same detector without it."""
    if not any(model.has_dropout or model.box_family for model in models):
        return False
    baseline, sampled = models[0], [model for model in models if model.has_dropout]
    if len(models) == 1 or not sampled:
        return True
    # Of another tool's results nothing is known, but whoever merges passes is told to give the plain detector first.
    is_known = baseline.head is not None or all(model.merge for model in sampled)
    return is_known and not (baseline.has_dropout or baseline.learns_box_std or baseline.goes_past_the_thesis)
