"""The folder that `evaluate` writes: the report, the tables, the fitted calibrations and the summary."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.breakdown import Breakdown
from uqdet.analysis.claims.verdicts import claims
from uqdet.analysis.inputs import Result
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Calibration, Names, Repairs, Report, Statistics
from uqdet.analysis.repairs import calibrator_settings
from uqdet.analysis.summary import Summary
from uqdet.api.evaluate.scored import write_scored
from uqdet.api.outputs import OutputFolder
from uqdet.api.pictures import FramePictures
from uqdet.core.collector import collector_paused
from uqdet.core.errors import log_remarks
from uqdet.core.files import write_json, write_text
from uqdet.core.params import Params
from uqdet.core.progress import step
from uqdet.report.survey import survey, write_matches
from uqdet.tables.csv import write_csv
from uqdet.tables.provenance import Provenance


def open_output(path: Path, force: bool = False, inputs: Sequence[object] = ()) -> OutputFolder:
    """Check that the folder can take the results. Call it before the work, so that a refusal costs no time."""
    folder = OutputFolder(path, "summary.json", force, inputs)
    tables = [f"metrics/{name}.csv" for name, each in ANALYSES.items() if not each.needs_study]
    folder.require_free(["index.html", "summary.json", "settings.json", *tables])
    return folder


def pictures_of(images: str | Path, runs: list[Run]) -> FramePictures:
    names = dict.fromkeys(name for run in runs for split in run.labelled for name in split.images)
    pictures = FramePictures(images, names, runs[0].splits["test"].labels)
    log_remarks(pictures.remarks)
    return pictures


def write_results(folder: Path, runs: list[Run], analyses: dict[str, Result], summary: Summary) -> None:
    for name, result in analyses.items():
        write_csv(folder / "metrics" / f"{name}.csv", result.tables.metrics, float_format="%.9g")
        for run in runs:
            if calibrator := result.calibrations.get(run.provenance.name):
                calibrator.save(folder / "calibration" / f"{run.provenance.name}.json")
                write_text(folder / _frames_file(run), "".join(f"{image}\n" for image in run.val.images))
    write_json(folder / "summary.json", summary)


def write_breakdowns(folder: Path, table: pd.DataFrame, pairs: Mapping[tuple[str, str], Breakdown]) -> None:
    write_csv(folder / "metrics" / "breakdown.csv", table, float_format="%.9g")
    for (name, split), pair in pairs.items():
        write_csv(folder / "matches" / name / f"{split}_changed.csv", pair.objects, float_format="%.9g")


def fit_options(
    out: Path, run: Run, labels: str | Path, predictions: str | Path, images: str | Path | None, params: Params
) -> dict[str, Any]:
    """The options with which `uqdet calibrate`, run in the folder `out`, fits the calibration that was scored."""
    given = {"labels": labels, "predictions": predictions, "images": images}
    files = {key: _seen_from(out.resolve(), Path(path).expanduser().absolute()) for key, path in given.items() if path}
    rule = run.val.statistics.sequences
    stated = {} if rule == "auto" else {"sequences": rule}
    return files | {"frames": _frames_file(run)} | stated | calibrator_settings(params)


def _seen_from(folder: Path, path: Path) -> str:
    """On Windows, no relative path leads to another drive."""
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def _frames_file(run: Run) -> str:
    return f"calibration/{run.provenance.name}.frames.txt"


@step("writing the report")
@collector_paused()
def write_page(
    folder: Path,
    runs: list[Run],
    analyses: dict[str, Result],
    params: Params,
    pictures: FramePictures | None,
    **about: Any,
) -> None:
    """`about` holds the fields of `Results` that tell how `evaluate` was run."""
    with ThreadPoolExecutor(1) as pool:
        matches = [pool.submit(write, run, folder) for run in runs for write in (write_matches, write_scored)]
        # matplotlib is slow to import, which a caller who wants only numbers need not wait for.
        from uqdet.report.contents import write_report
        from uqdet.report.results import Results

        statistics, settings = params.get("statistics", Statistics), params.get("report", Report)
        metrics = {name: each.tables.metrics for name, each in analyses.items()}
        models = [run.provenance for run in runs]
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
            left_out=[name for name, each in ANALYSES.items() if name not in analyses and not each.needs_study],
            is_study=False,
            **about,
        )
        write_report(results, folder)
        for written in matches:
            written.result()


def _suits_claims(models: list[Provenance]) -> bool:
    """Whether the published claims, which are about dropout and box distributions, can be tested on these detectors.

    A difference from the first says something about dropout only if the first is the same detector without it.
    """
    if not any(model.has_dropout or model.box_family for model in models):
        return False
    baseline, sampled = models[0], [model for model in models if model.has_dropout]
    if len(models) == 1 or not sampled:
        return True
    # Of another tool's results nothing is known, but whoever merges passes is told to give the plain detector first.
    is_known = baseline.head is not None or all(model.merge for model in sampled)
    return is_known and not (baseline.has_dropout or baseline.learns_box_std or baseline.goes_past_the_thesis)
