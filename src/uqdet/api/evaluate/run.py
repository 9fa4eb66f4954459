"""`evaluate`: the pipeline's analyses and report, on predictions from anywhere."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.inputs import Inputs
from uqdet.analysis.params import ANALYSIS_SECTIONS, Statistics
from uqdet.analysis.shared.run import Run
from uqdet.analysis.summary import Summary, evaluation_summary
from uqdet.api.evaluate.inputs import BORROWED, Predictions, load_runs
from uqdet.api.evaluate.output import write_page, write_results
from uqdet.calibration.file import FittedCalibration
from uqdet.core.errors import UqdetError
from uqdet.core.labels import Labels
from uqdet.core.params import Params
from uqdet.data.detections.table import Detections
from uqdet.data.labels.read import read_labels_with_remarks
from uqdet.data.remarks import log_remarks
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
    frames to fit the calibrations on; without it, they are fitted on a seeded half of the frames and scored on the
    rest. With `out`, the summary, the tables, the fitted calibrations and the report are written to that folder.
    Warnings about the input go to the `uqdet` logger and into the report.
    """
    folder = None if out is None else Path(out).expanduser()
    if folder is not None and folder.exists() and not folder.is_dir():
        raise UqdetError(f"{folder} is a file. Give a folder for the results.")
    sources = {"test": _listed(predictions), "shifted": _listed(shifted), "fit": _listed(fit)}
    labels, on_labels = (labels, []) if isinstance(labels, Labels) else read_labels_with_remarks(labels)
    log_remarks(on_labels)  # at once, as they may explain why the predictions are refused
    runs, on_predictions = load_runs(labels, sources, Statistics())
    log_remarks(on_predictions)
    names = [run.provenance.name for run in runs]
    statistics = Statistics(baseline=names[0])
    analyses, fitted = _analyse(runs, statistics)
    tables = {name: each.metrics for name, each in analyses.items()}
    result = Evaluation(evaluation_summary(tables, names), tables)
    if folder is not None:
        remarks = [f"Warning: {remark}" for remark in (*on_labels, *on_predictions)]
        if not sources["fit"]:
            remarks.append(f"Calibrations are fitted on a seeded {BORROWED:.0%} of the frames, and scored on the rest.")
        write_page(folder, runs, analyses, statistics, remarks)
        write_results(folder, tables, fitted, result.summary)
    return result


def _listed(given: Predictions | Sequence[Predictions] | None) -> list[Predictions]:
    if given is None:
        return []
    return [given] if isinstance(given, str | os.PathLike | Detections) else list(given)


def _analyse(runs: list[Run], statistics: Statistics) -> tuple[dict[str, Tables], dict[str, FittedCalibration]]:
    defaults = Params({section: {} for section in ANALYSIS_SECTIONS} | {"statistics": statistics.model_dump()})
    results = {name: each.run(Inputs(runs), defaults) for name, each in ANALYSES.items() if not each.needs_study}
    fitted = {name: each for result in results.values() for name, each in result.calibrations.items()}
    return {name: result.tables for name, result in results.items()}, fitted
