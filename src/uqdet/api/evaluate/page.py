"""The report of one evaluation."""

from pathlib import Path

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.claims import claims
from uqdet.analysis.params import Names, Repairs, Statistics
from uqdet.analysis.shared.run import Run
from uqdet.api.pictures import FramePictures
from uqdet.core.collector import collector_paused
from uqdet.core.params import Params
from uqdet.data.detections.table import Provenance
from uqdet.report.params import Report
from uqdet.stats.tables import Tables


@collector_paused()
def write_page(
    folder: Path,
    runs: list[Run],
    analyses: dict[str, Tables],
    params: Params,
    remarks: list[str],
    pictures: FramePictures | None,
) -> None:
    # matplotlib takes a second to import, which a caller who wants only numbers need not wait for.
    from uqdet.report.results import Results
    from uqdet.report.survey import survey
    from uqdet.report.write import write_report

    statistics, settings = params.get("statistics", Statistics), params.get("report", Report)
    metrics, models = {name: each.metrics for name, each in analyses.items()}, [run.provenance for run in runs]
    results = Results(
        models=[survey(run, folder, settings, pictures.files if pictures else ()) for run in runs],
        metrics=metrics,
        curves={name: curve for each in analyses.values() for name, curve in each.curves.items()},
        claims=claims(metrics, models, statistics.level, statistics.baseline) if _suits_claims(models) else None,
        names=params.get("names", Names),
        statistics=statistics,
        repairs=params.get("repairs", Repairs),
        settings=settings,
        read_frame=(lambda _, name: pictures.read(name)) if pictures else None,
        remarks=remarks,
        left_out=[name for name, each in ANALYSES.items() if name not in analyses and not each.needs_study],
    )
    write_report(results, folder)


def _suits_claims(models: list[Provenance]) -> bool:
    """A difference from the baseline says something about dropout only if that is the same detector without it."""
    baseline, sampled = models[0], [model for model in models if model.has_dropout]
    if len(models) == 1 or not sampled:
        return True
    # Of another tool's results nothing is known, but whoever merges passes is told to give the plain detector first.
    is_known = baseline.head is not None or all(model.merge for model in sampled)
    return is_known and not (baseline.has_dropout or baseline.learns_box_std or baseline.goes_past_the_thesis)
