"""The folder that `evaluate` writes: the report, the tables, the fitted calibrations and the summary."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product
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
from uqdet.io.memory import is_path
from uqdet.io.read import GivenLabels, GivenPredictions
from uqdet.io.results.options import ReadOptions
from uqdet.report.survey import survey, write_matches
from uqdet.tables.csv import write_csv
from uqdet.tables.provenance import Provenance

_DIGITS = "%.9g"


class Output:
    """The folder, and the arguments of `evaluate` that its report mentions. Making one checks the folder."""

    def __init__(
        self,
        path: Path,
        force: bool,
        labels: GivenLabels,
        sources: Mapping[str, Sequence[GivenPredictions]],
        images: str | Path | None,
        options: ReadOptions,
    ) -> None:
        self._folder = open_output(path, force, [labels, images, *chain.from_iterable(sources.values())])
        self._labels, self._sources, self._images, self._options = labels, sources, images, options
        self._pictures: FramePictures | None = None

    def find_pictures(self, runs: list[Run]) -> None:
        """Look for the frames' images. Call it before the analyses, so that a wrong folder costs no time."""
        if self._images is not None:
            names = dict.fromkeys(name for run in runs for split in run.labelled for name in split.images)
            self._pictures = FramePictures(self._images, names, runs[0].splits["test"].labels)
            log_remarks(self._pictures.remarks)

    def write(
        self,
        runs: list[Run],
        analyses: dict[str, Result],
        params: Params,
        summary: Summary,
        tables: Mapping[str, pd.DataFrame],
        pairs: Mapping[tuple[str, str], Breakdown],
        warnings: Sequence[str],
        is_partial: bool,
    ) -> None:
        """Replace the last run's files. `is_partial` says that the user chose the analyses."""
        remarks = [f"Warning: {each}" for each in (*warnings, *(self._pictures.remarks if self._pictures else ()))]
        if "settings" in summary:
            remarks.append(f"Settings that are not the defaults: {summary['settings']}.")
        if is_partial:
            remarks.append(f"Only these analyses were run: {', '.join(analyses)}.")
        borrows = any(ANALYSES[name].fits for name in analyses) and not self._sources["fit"]
        about = {
            "remarks": remarks,
            "grounds": [_on_borrowed_frames(runs[0])] if borrows else [],
            "fit_options": self._fit_options(runs, params),
            "read_options": self._options,
            "breakdowns": pairs,
        }
        with self._folder.replacing() as new:
            write_page(new, runs, analyses, params, self._pictures, **about)
            for name, table in tables.items():
                write_csv(new / "metrics" / f"{name}.csv", table, float_format=_DIGITS)
            for (name, split), pair in pairs.items():
                write_csv(new / "matches" / name / f"{split}_changed.csv", pair.objects, float_format=_DIGITS)
            _write_calibrations(new, runs, analyses)
            write_json(new / "summary.json", summary)
            write_json(new / "settings.json", params.values)

    def _fit_options(self, runs: list[Run], params: Params) -> dict[str, dict[str, Any]]:
        """By detector, the options with which `uqdet calibrate`, run in the folder, fits what was scored."""
        folder, options = self._folder.path.resolve(), {}
        for run, results in zip(runs, self._sources["fit"] or self._sources["test"], strict=True):
            if is_path(self._labels) and is_path(results):  # a command cannot name what is in memory
                given: dict[str, Any] = {"labels": self._labels, "predictions": results, "images": self._images}
                own: dict[str, Any] = {key: _seen_from(folder, path) for key, path in given.items() if path}
                own["frames"] = _frames_file(run)
                if (rule := run.val.statistics.sequences) != "auto":
                    own["sequences"] = rule
                options[run.provenance.name] = own | calibrator_settings(params)
        return options


def open_output(path: Path, force: bool = False, inputs: Sequence[object] = ()) -> OutputFolder:
    """Check that the folder can take the results. Call it before the work, so that a refusal costs no time."""
    folder = OutputFolder(path, "summary.json", force, inputs)
    tables = [f"metrics/{name}.csv" for name, each in ANALYSES.items() if not each.needs_study]
    folder.require_free(["index.html", "summary.json", "settings.json", *tables])
    return folder


def _on_borrowed_frames(run: Run) -> str:
    test = run.splits["test"]
    whole = "" if test.sequences.independent else ", in whole sequences or blocks"
    return (
        f"Calibrations are fitted on a seeded {len(run.val.images) / len(test.images):.0%} of the frames{whole}, and "
        "scored on the rest. Without --frames, uqdet calibrate fits on all."
    )


def _write_calibrations(folder: Path, runs: list[Run], analyses: dict[str, Result]) -> None:
    """Write each detector's calibration, and the list of the frames that it was fitted on."""
    for result, run in product(analyses.values(), runs):
        if calibrator := result.calibrations.get(run.provenance.name):
            calibrator.save(folder / "calibration" / f"{run.provenance.name}.json")
            write_text(folder / _frames_file(run), "".join(f"{image}\n" for image in run.val.images))


def _seen_from(folder: Path, given: str | os.PathLike[str]) -> str:
    """The path relative to `folder`. On Windows, one on another drive stays absolute."""
    path = Path(given).expanduser().absolute()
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
    """Write the report and the match tables. `about` holds the fields of `Results` on how `evaluate` was run."""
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
