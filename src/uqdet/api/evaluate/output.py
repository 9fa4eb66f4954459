"""The folder that `evaluate` writes: the report, the tables, the fitted calibrations and the summary."""

import re
from pathlib import Path

import pandas as pd

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.claims import claims
from uqdet.analysis.params import Names, Statistics
from uqdet.analysis.shared.run import Run
from uqdet.analysis.summary import Summary
from uqdet.api.folder import OutputFolder
from uqdet.calibration.file import FittedCalibration, save_calibration
from uqdet.core.csv import write_csv
from uqdet.core.files import write_json
from uqdet.data.detections.table import Provenance
from uqdet.report.params import Report
from uqdet.stats.tables import Tables


def open_output(path: Path) -> OutputFolder:
    """Before the work, so that a folder that cannot take the results costs no time."""
    folder = OutputFolder(path, _unrecorded_files)
    folder.require_free(["index.html", "summary.json", *_metrics_files()])
    return folder


def _metrics_files() -> list[str]:
    return [f"metrics/{name}.csv" for name, each in ANALYSES.items() if not each.needs_study]


def _unrecorded_files(folder: Path) -> list[str]:
    """The first release kept no record of its files, but its page links to most of them."""
    page = (folder / "index.html").read_bytes() if (folder / "index.html").is_file() else b""
    if b"<title>uqdet report: " not in page:
        return []
    linked = re.findall(rb'href="(figures/\w+\.pdf|tables/\w+\.tex)"', page)
    files = ["index.html", "summary.json", *_metrics_files(), *(name.decode() for name in linked)]
    for matches in folder.glob("matches/*/test.parquet"):
        name = matches.parent.name
        files += [
            f"calibration/{name}.json",
            *(f"matches/{name}/{split}.parquet" for split in ("test", "shifted", "fit")),
        ]
    return files


def write_results(
    folder: Path, tables: dict[str, pd.DataFrame], fitted: dict[str, FittedCalibration], summary: Summary
) -> None:
    for name, table in tables.items():
        write_csv(folder / "metrics" / f"{name}.csv", table, float_format="%.9g")
    for name, each in fitted.items():
        save_calibration(each, folder / "calibration" / f"{name}.json")
    write_json(folder / "summary.json", summary)


def write_page(
    folder: Path, runs: list[Run], analyses: dict[str, Tables], statistics: Statistics, remarks: list[str]
) -> None:
    # matplotlib takes a second to import, which a caller who wants only numbers need not wait for.
    from uqdet.report.results import Results
    from uqdet.report.survey import survey
    from uqdet.report.write import write_report

    metrics, models = {name: each.metrics for name, each in analyses.items()}, [run.provenance for run in runs]
    results = Results(
        models=[survey(run, folder, Report(pictures=0)) for run in runs],
        metrics=metrics,
        curves={name: curve for each in analyses.values() for name, curve in each.curves.items()},
        claims=claims(metrics, models, statistics.level, statistics.baseline) if _suits_claims(models) else None,
        names=Names(test="test", shifted="shifted"),
        statistics=statistics,
        remarks=remarks,
    )
    write_report(results, folder)


def _suits_claims(models: list[Provenance]) -> bool:
    """A difference from the baseline says something about dropout only if that is the same detector without it."""
    is_plain = not models[0].has_dropout and models[0].head is not None and not models[0].learns_box_std
    return is_plain or len(models) == 1 or all(not model.has_dropout for model in models)
