"""Stage `epistemic`: the two kinds of uncertainty, against passes and against training data."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from uqdet.analysis.epistemic import epistemic
from uqdet.analysis.params import Calibration, Epistemic, Statistics
from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.analysis.shared.run import Run
from uqdet.core.params import Params
from uqdet.core.variants import Studies, Study, Variant, Variants
from uqdet.stages.analyse.runs import load_run, load_split
from uqdet.stages.analyse.tables import write_tables
from uqdet.stages.shared.paths import PREDICTIONS, STUDIES

_SAME_MODEL = {"dropout", "whole_channels", "rate", "head", "logit_noise"}


def run(params: Params) -> None:
    settings, statistics = params.get("epistemic", Epistemic), params.get("statistics", Statistics)
    variants = params.get("variants", Variants)
    studies = {
        name: study
        for name, study in sorted(params.get("studies", Studies).items(), key=lambda item: item[1].fraction)
        if study.switch == "epistemic.fractions" and settings.fractions
    }
    full_of = {name: _full_model(study, studies, variants) for name, study in studies.items() if study.fraction < 1}

    def pass_counts(name: str) -> Iterator[tuple[int, MatchedDetections]]:
        # Counts above T have no file, and neither has a variant without dropout.
        for passes in sorted({0, *settings.passes}) if settings.passes else ():
            if (path := PREDICTIONS / name / "passes" / f"{passes}.parquet").exists() and name in variants:
                yield passes, load_split(name, path, "test", statistics)

    def fractions(name: str) -> Iterator[tuple[float, Run]]:
        for part in (part for part, full in full_of.items() if full == name):
            yield studies[part].fraction, load_run(part, _predictions(part), statistics, with_val=False)

    # A study that is no variant's fraction is reported by itself.
    folders = chain(
        ((name, PREDICTIONS / name) for name in variants),
        ((name, _predictions(name)) for name in studies if full_of.get(name) is None),
    )
    runs = (load_run(name, folder, statistics, with_val=False) for name, folder in folders)
    tables = epistemic(runs, settings, params.get("calibration", Calibration), statistics, pass_counts, fractions)
    write_tables("epistemic", tables, params)


def _predictions(study: str) -> Path:
    return STUDIES / study / "predictions"


def _full_model(study: Study, studies: dict[str, Study], variants: dict[str, Variant]) -> str | None:
    """The same model trained on all the data: a study if there is one, else a variant."""
    whole = [(name, other) for name, other in studies.items() if other.fraction == 1]
    wanted = study.model_dump(include=_SAME_MODEL)
    models = chain(whole, variants.items())
    return next((name for name, other in models if other.model_dump(include=_SAME_MODEL) == wanted), None)
