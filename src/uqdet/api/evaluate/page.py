"""The report of one evaluation."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from uqdet.analysis.analyses import ANALYSES, Result
from uqdet.analysis.claims import claims
from uqdet.analysis.params import Calibration, Names, Repairs, Statistics
from uqdet.analysis.shared.run import Run
from uqdet.api.pictures import FramePictures
from uqdet.core.collector import collector_paused
from uqdet.core.params import Params
from uqdet.data.detections.table import Provenance
from uqdet.report.params import Report
from uqdet.report.survey import survey, write_matches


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
