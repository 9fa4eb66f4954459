"""`evaluate`: the pipeline's analyses and report, on predictions from anywhere."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.claims import claims
from uqdet.analysis.inputs import Inputs
from uqdet.analysis.params import ANALYSIS_SECTIONS, Names, Statistics
from uqdet.analysis.shared.run import Run
from uqdet.analysis.summary import Summary, evaluation_summary
from uqdet.api.evaluate.inputs import BORROWED, Predictions, load_runs
from uqdet.calibration.file import FittedCalibration, save_calibration
from uqdet.core.csv import write_csv
from uqdet.core.errors import UqdetError
from uqdet.core.files import write_json
from uqdet.core.labels import Labels
from uqdet.core.params import Params
from uqdet.data.detections.table import Detections, Provenance
from uqdet.data.labels.read import read_labels
from uqdet.report.params import Report
from uqdet.stats.tables import Tables


@dataclass(frozen=True)
class Evaluation:
    summary: Summary
    """What summary.json holds."""
    tables: dict[str, pd.DataFrame]
    """One tidy table per analysis: `variant, split, metric, group, value, low, high, data, note`."""


def evaluate(
    labels: str | Path | Labels,
    predictions: Predictions | Sequence[Predictions],
    *,
    shifted: Predictions | Sequence[Predictions] | None = None,
    fit: Predictions | Sequence[Predictions] | None = None,
    out: str | Path | None = None,
) -> Evaluation:
    """Run every analysis that the predictions allow. Several are compared with the first, paired by frame.

    `shifted` holds each detector's predictions on shifted frames, which need no labels. `fit` holds those on labelled
    frames to fit the repairs on; without it, a seeded half of the frames is used and repairs are scored on the rest.
    With `out`, the summary, the tables, the fitted repairs and the report are written to that folder.
    """
    folder = None if out is None else Path(out).expanduser()
    if folder is not None and folder.exists() and not folder.is_dir():
        raise UqdetError(f"{folder} is a file. Give a folder for the results.")
    sources = {"test": _listed(predictions), "shifted": _listed(shifted), "fit": _listed(fit)}
    with _remarks() as remarks:
        runs = load_runs(labels if isinstance(labels, Labels) else read_labels(labels), sources, Statistics())
    names = [run.provenance.name for run in runs]
    statistics = Statistics(baseline=names[0])
    analyses, fitted = _analyse(runs, statistics)
    tables = {name: each.metrics for name, each in analyses.items()}
    result = Evaluation(evaluation_summary(tables, names), tables)
    if folder is not None:
        if not sources["fit"]:
            remarks.append(f"Repairs are fitted on a seeded {BORROWED:.0%} of the frames, and scored on the rest.")
        _write_report(runs, analyses, statistics, remarks, folder)
        for name, table in tables.items():
            write_csv(folder / "metrics" / f"{name}.csv", table, float_format="%.9g")
        for name, each in fitted.items():
            save_calibration(each, folder / "calibration" / f"{name}.json")
        write_json(folder / "summary.json", result.summary)
    return result


def _listed(given: Predictions | Sequence[Predictions] | None) -> list[Predictions]:
    if given is None:
        return []
    return [given] if isinstance(given, str | os.PathLike | Detections) else list(given)


@contextmanager
def _remarks() -> Iterator[list[str]]:
    """Keep the readers' warnings for the report. Each is logged once, though a file may be read twice."""
    remarks: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        remark = record.getMessage().replace("warning: ", "Warning: ", 1)
        is_new = remark not in remarks
        remarks.extend([remark] * is_new)
        return is_new

    logging.getLogger("uqdet").addFilter(keep)
    try:
        yield remarks
    finally:
        logging.getLogger("uqdet").removeFilter(keep)


def _analyse(runs: list[Run], statistics: Statistics) -> tuple[dict[str, Tables], dict[str, FittedCalibration]]:
    defaults = Params({section: {} for section in ANALYSIS_SECTIONS} | {"statistics": statistics.model_dump()})
    results = {name: each.run(Inputs(runs), defaults) for name, each in ANALYSES.items() if not each.needs_study}
    fitted = {name: each for result in results.values() for name, each in result.calibrations.items()}
    return {name: result.tables for name, result in results.items()}, fitted


def _write_report(
    runs: list[Run], analyses: dict[str, Tables], statistics: Statistics, remarks: list[str], folder: Path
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
