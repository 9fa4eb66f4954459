"""Metrics with intervals, curves, each variant's summary, and the verdicts."""

import json

import pandas as pd

from uqdet.analysis.params import Statistics
from uqdet.core.files import write_json
from uqdet.core.params import Params
from uqdet.pixels.analysis.claims import claims_of, verdicts
from uqdet.pixels.analysis.measures import add_learned_variance
from uqdet.pixels.analysis.roles import Roles
from uqdet.pixels.analysis.run import CURVES, analyse, summary
from uqdet.pixels.split import Split
from uqdet.pixels.studies import study_of, task_of
from uqdet.stats.tables import legend, tabulate
from uqdet.study.stages.paths import HISTORIES, METRICS, PREDICTIONS, PREPARED
from uqdet.study.stages.tables import write_losses, write_tables
from uqdet.tables.csv import write_csv

_SPLITS = ("test", "val", "other")


def run(params: Params) -> None:
    task, roles, statistics = task_of(params), Roles.of(params), params.get("statistics", Statistics)
    test, findings, histories = Split.open(PREPARED / "test"), {}, {}
    for name in roles.variants:
        files = {split: PREDICTIONS / name / f"{split}.parquet" for split in _SPLITS}
        sums = {split: pd.read_parquet(path) for split, path in files.items() if path.exists()}
        found = findings[name] = analyse(name, sums, task, test.classes, test.data_kind, statistics)
        history = histories[name] = json.loads((HISTORIES / f"{name}.json").read_bytes())
        for fact in ("images", "steps"):
            found.add("train", fact, history[fact])
        if factor := history.get("scale_factor"):
            add_learned_variance(found, factor)
        write_json(METRICS / "summary" / f"{name}.json", summary(found, task))
    write_tables("results", tabulate(findings.values(), statistics, CURVES), {split: split for split in _SPLITS})
    write_losses(histories, legend({name: name for name in histories}), test.data_kind)
    claims = claims_of(study_of(params), findings, roles)
    write_csv(METRICS / "claims.csv", verdicts(claims, statistics.level, len(test), test.data_kind))
