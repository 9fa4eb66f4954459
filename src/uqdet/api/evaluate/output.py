"""The folder that `evaluate` writes: the report, the tables, the fitted calibrations and the summary."""

import re
from pathlib import Path

import pandas as pd

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.summary import Summary
from uqdet.api.folder import OutputFolder
from uqdet.calibration.file import FittedCalibration, save_calibration
from uqdet.core.csv import write_csv
from uqdet.core.files import write_json

_FIRST_ANALYSES = ("accuracy", "calibration", "referral", "shift", "regression", "repairs", "epistemic")


def open_output(path: Path) -> OutputFolder:
    """Before the work, so that a folder that cannot take the results costs no time."""
    folder = OutputFolder(path, "summary.json", _unrecorded_files)
    folder.require_free(["index.html", "summary.json", "settings.json", *_metrics_files()])
    return folder


def _metrics_files() -> list[str]:
    return [f"metrics/{name}.csv" for name, each in ANALYSES.items() if not each.needs_study]


def _unrecorded_files(folder: Path) -> list[str]:
    """The first release kept no record of its files, but its page links to most of them."""
    page = (folder / "index.html").read_bytes() if (folder / "index.html").is_file() else b""
    if b"<title>uqdet report: " not in page:
        return []
    linked = re.findall(rb'href="(figures/\w+\.pdf|tables/\w+\.tex)"', page)
    files = ["index.html", "summary.json", *(f"metrics/{name}.csv" for name in _FIRST_ANALYSES)]
    files += [name.decode() for name in linked]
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
