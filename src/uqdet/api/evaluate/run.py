"""`evaluate`: the pipeline's analyses and report, on predictions from anywhere."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Unpack

import pandas as pd
from threadpoolctl import threadpool_limits

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.breakdown import ClassVerdicts, breakdown_table, breakdowns
from uqdet.analysis.inputs import Inputs, Result
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Statistics
from uqdet.analysis.summary import Summary, evaluation_summary
from uqdet.api.evaluate.inputs import load_runs
from uqdet.api.evaluate.settings import Settings, changed_settings, chosen_analyses, resolve_settings
from uqdet.core.params import Params, flattened
from uqdet.core.progress import counted
from uqdet.io.memory import per_detector
from uqdet.io.read import GivenLabels, GivenPredictions
from uqdet.io.results.options import ReadOptions
from uqdet.stats.estimate import Measured

_MOST_THREADS = 4
"""Each thread holds an analysis's arrays, and more threads would mostly wait for the interpreter."""
_SLOW = ("repairs", "accuracy", "calibration", "literature")
"""These analyses start first, so that none of them is left running alone at the end."""


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` returns."""

    summary: Summary
    """What summary.json holds."""
    tables: dict[str, pd.DataFrame]
    """One tidy table per analysis: `variant, split, metric, group, value, low, high, data, note`.

    Several detectors also have `breakdown`.
    """
    settings: Settings
    """What settings.json holds: every key, by section."""
    sequences: str
    """Which sequences the test frames have, and what the intervals therefore describe."""
    numbers: dict[str, dict[tuple[str, str, str, str], Measured]] = field(repr=False)
    """Internal: each table's rows, by variant, split, metric and group."""
    classes: dict[tuple[str, str], ClassVerdicts] = field(repr=False, default_factory=dict)
    """Internal: which classes are worse than in the first detector, by later detector and split."""
    on_a_part: str = field(repr=False, default="")
    """Internal: a line on the figures of the summary that are on a part of the frames, if any are."""


def evaluate(
    labels: GivenLabels,
    predictions: GivenPredictions | Sequence[GivenPredictions],
    *,
    shifted: GivenPredictions | Sequence[GivenPredictions] | None = None,
    fit: GivenPredictions | Sequence[GivenPredictions] | None = None,
    out: str | Path | None = None,
    force: bool = False,
    images: str | Path | None = None,
    iou: float | None = None,
    sequences: str = "auto",
    settings: Mapping[str, Any] | None = None,
    analyses: Iterable[str] | None = None,
    intervals: bool = True,
    **options: Unpack[ReadOptions],
) -> Evaluation:
    """Run every analysis that the predictions allow.

    Warnings about the input go to the `uqdet` logger and into the report.

    Args:
        labels: A path, `Labels`, a COCO dict, a DataFrame, or a list with one dict or array per image.
        predictions: A path, `Detections`, COCO results, a DataFrame, an array, or a list with one dict or array per
            image. Give a list of these to compare several detectors with the first, paired by frame.
        shifted: Each detector's predictions on shifted frames, which need no labels.
        fit: Each detector's predictions on labelled frames to fit the calibrations on. Without them, the calibrations
            are fitted on a seeded half of the frames, or of the sequences, and scored on the rest.
        out: A folder for the summary, the tables, the fitted calibrations and the report.
        force: Let `out` replace files that are not earlier outputs of `evaluate`.
        images: A folder or zip of the images, which fills the report's gallery.
        iou: The overlap at which a detection matches an object. The default is 0.5.
        sequences: Which frames are of one video: "auto", "none", "folder", an attribute, or a regular expression.
        settings: Any other key of the analyses, as in `{"calibration.bins": 15}`.
        analyses: The names of the analyses to run. The default is all of them.
        intervals: False leaves out the intervals, which saves time in a validation loop.
        **options: How to read the predictions, such as `box_format`. See `read_predictions`.

    Returns:
        An object with the `summary` as a dict, the `tables` as a DataFrame for each analysis, and the `settings`.
        Its `sequences` says in one line which sequences were found.

    Example:
        >>> result = uqdet.evaluate("labels.json", "results.json", analyses=["accuracy"], intervals=False)
        >>> map50 = result.summary["map50"]
    """
    sources = {"test": per_detector(predictions), "shifted": per_detector(shifted), "fit": per_detector(fit)}
    output = None
    if out is not None:
        from uqdet.api.evaluate.output import Output  # a caller who wants only numbers need not wait for its imports

        output = Output(Path(out).expanduser(), force, labels, sources, images, options)
    values, chosen = resolve_settings(settings, iou, intervals, sequences), chosen_analyses(analyses)
    if output:
        chosen = chosen_analyses([*chosen, "accuracy"])  # the report says what was scored
    changed = {key: json.dumps(value, ensure_ascii=False) for key, value in changed_settings(values).items()}
    fits = any(ANALYSES[name].fits for name in chosen)
    statistics = Statistics(**values["statistics"])
    # Sequences matter only to intervals and fits, and looking for them takes time.
    is_moot = not (fits or statistics.resamples or output) and statistics.sequences == "auto"
    statistics = statistics.model_copy(update={"sequences": "none"}) if is_moot else statistics
    runs, remarks = load_runs(labels, sources, statistics, fits, options, images)
    if output:
        output.find_pictures(runs)
    names = [run.provenance.name for run in runs]
    values["statistics"]["baseline"] = names[0]
    if "regression.reference" not in flattened(settings or {}):
        values["regression"]["reference"] = names[0]
    params = Params(values)
    results = _side_by_side(chosen, Inputs(runs), params, has_report=output is not None)
    tables = {name: each.tables.metrics for name, each in results.items()}
    summary = evaluation_summary(tables, names, runs[0].provenance.data_kind, values["statistics"]["iou"])
    pairs = breakdowns(runs) if len(runs) > 1 and "accuracy" in chosen else {}
    if pairs:
        tables["breakdown"] = breakdown_table(pairs)
    if changed:
        summary["settings"] = ", ".join(f"{key}={value}" for key, value in changed.items())
    if output:
        output.write(runs, results, params, summary, tables, pairs, remarks, is_partial=analyses is not None)
    test = runs[0].splits["test"]
    found = test.sequences.describe(test.images) or f"Each of the {len(test.images):,} frames counts as independent."
    found = "No figure depends on sequences, so none were looked for." if is_moot else found
    numbers = {name: each.tables.numbers for name, each in results.items()}
    classes = {key: pair.classes for key, pair in pairs.items()}
    return Evaluation(summary, tables, values, found, numbers, classes, _on_a_part(runs[0], summary, values))


def _on_a_part(run: Run, summary: Summary, settings: Settings) -> str:
    """A line that names the summary's figures which are scored on only a part of the frames, if any are."""
    kept, total = len(run.held_out["test"].images), len(run.splits["test"].images)
    fitted = (
        ["laece0", "laace0"] if settings["regression"]["pdq_min_score"] is not None else ["pdq", "laece0", "laace0"]
    )
    if kept == total or not (shown := [name for name in fitted if summary.get(name) is not None]):
        return ""
    return f"Scored on {kept:,} of the {total:,} frames, as the others set their thresholds: {', '.join(shown)}."


def _side_by_side(names: list[str], inputs: Inputs, params: Params, has_report: bool) -> dict[str, Result]:
    """Run the analyses in threads, as NumPy releases the interpreter. BLAS gets one thread, or it would compete."""
    if has_report or len(names) > 1:
        # SciPy loads its parts on first use, which two threads must not do at once.
        for part in ("special", "sparse"):
            import_module(f"scipy.{part}")
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        first = sorted(names, key=lambda name: (name != "repairs", name not in _SLOW))
        started = {name: pool.submit(ANALYSES[name].run, inputs, params) for name in first}
        if has_report:
            import_module("uqdet.report.contents")  # matplotlib takes long, and this thread would only wait
        return {name: started[name].result() for name in counted(names, "analysing", "part")}
