"""Stage `report`: one page with every result."""

import json
from functools import partial

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.matching.run import Run
from uqdet.analysis.own_analysis import named_analyses
from uqdet.analysis.params import Calibration, Names, Repairs, Report, Statistics
from uqdet.analysis.repairs import calibrator_settings
from uqdet.analysis.scores import named_scores
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params
from uqdet.datasets.params import Splits
from uqdet.datasets.shifts import named_shifts
from uqdet.novelty.params import Autoencoder
from uqdet.report.contents import write_report
from uqdet.report.results import Results, ShownShift
from uqdet.report.survey import Survey, survey, write_matches
from uqdet.study.stages.frames import frame_reader
from uqdet.study.stages.inputs import CachedInputs
from uqdet.study.stages.models import compared_variants
from uqdet.study.stages.paths import REPORT, split_file
from uqdet.study.stages.shift_files import load_shifts, stand_in
from uqdet.study.stages.shift_frames import shift_reader
from uqdet.study.stages.tables import read_curve, read_metrics


def run(params: Params) -> None:
    settings, rule = params.get("report", Report), params.get("splits", Splits).sequences
    analyses = named_analyses(params.values)
    shifts, entries = load_shifts(), named_shifts(params.values)
    if gone := [shift.name for shift in shifts if shift.name not in entries]:
        raise UqdetError(f"shifts.{gone[0]} is gone from params.yaml, but not from data/shifts. Run `dvc repro`.")
    main_shift = stand_in(read_metrics("accuracy"))
    results = Results(
        # `map` lets go of one variant before it loads the next.
        models=list(map(partial(_visit, settings=settings), CachedInputs(params).runs())),
        claims=read_metrics("claims"),
        metrics={
            name: read_metrics(name) for name in ("data", "training", *ANALYSES, *(own.table for own in analyses))
        },
        curves={name: read_curve(name) for analysis in ANALYSES.values() for name in analysis.curves},
        names=params.get("names", Names),
        statistics=params.get("statistics", Statistics),
        calibration=params.get("calibration", Calibration),
        repairs=params.get("repairs", Repairs),
        settings=settings,
        scores=named_scores(params.values),
        analyses=analyses,
        autoencoder=params.get("autoencoder", Autoencoder),
        method=params.get("inference.method", str),
        costs=_costs(params),
        fit_options={
            model.name: {"labels": split_file("val"), "predictions": model.predictions_file("val")}
            | calibrator_settings(params)
            | ({} if rule == "auto" else {"sequences": rule})
            for model in compared_variants(params)
        },
        read_frame=frame_reader(params).read,
        remarks=[remark for shift in shifts for remark in shift.remarks],
        named_shifts={
            shift.name: ShownShift(shift.title, shift_reader(params, entries[shift.name], shift, shift.severity))
            for shift in shifts
        },
        main_shift=main_shift.name if main_shift else "shifted",
    )
    write_report(results, REPORT)


def _visit(run: Run, settings: Report) -> Survey:
    write_matches(run, REPORT)
    return survey(run, settings)


def _costs(params: Params) -> dict[str, float]:
    files = {model.name: model.cost_file for model in compared_variants(params) if model.cost_file.exists()}
    return {name: json.loads(path.read_text())["multiply_adds_per_frame"] for name, path in files.items()}
