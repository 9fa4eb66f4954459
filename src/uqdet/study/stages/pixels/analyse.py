"""Stage `analyse`: write the metrics with their intervals, the curves, each variant's summary and the verdicts."""

import json

import numpy as np
import pandas as pd

from uqdet.analysis.params import Statistics
from uqdet.core.files import write_json
from uqdet.core.params import Params
from uqdet.pixels.analysis.claims import claims_of, verdicts
from uqdet.pixels.analysis.measures import add_learned_variance
from uqdet.pixels.analysis.roles import Roles
from uqdet.pixels.analysis.run import CURVES, analyse, sequences_of, summary
from uqdet.pixels.data.params import Splits
from uqdet.pixels.split import Split
from uqdet.pixels.studies import study_of, task_of
from uqdet.stats.sequences import rule_for_other_data
from uqdet.stats.tables import legend, tabulate
from uqdet.study.stages.paths import HISTORIES, METRICS, PREDICTIONS, PREPARED
from uqdet.study.stages.tables import write_losses, write_tables
from uqdet.tables.csv import write_csv

_SPLITS = ("test", "val", "other")


def run(params: Params) -> None:
    task, roles, statistics = task_of(params), Roles.of(params), params.get("statistics", Statistics)
    test, findings, histories = Split.open(PREPARED / "test"), {}, {}
    units, counts = _units(_sums(roles.richest), params.get("splits", Splits).sequences)
    for name, group in roles.groups.items():
        found = analyse(name, _sums(name), task, test.classes, test.data_kind, statistics, units, group)
        findings[name] = found
        for split, count in counts.items():
            found.add(split, "sequences", count)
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


def _sums(variant: str) -> dict[str, pd.DataFrame]:
    files = {split: PREDICTIONS / variant / f"{split}.parquet" for split in _SPLITS}
    return {split: pd.read_parquet(path) for split, path in files.items() if path.exists()}


def _units(sums: dict[str, pd.DataFrame], rule: str) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """Find each split's units of resampling, once for all variants, and count the sequences of those that have any."""
    units, counts = {}, {}
    for name, own in sums.items():
        split = Split.open(PREPARED / name)
        if len(set(split.names)) < len(split):  # another data set's images go by their file's name alone
            units[name] = np.arange(len(split))
            continue
        frames = pd.DataFrame({"image": split.names})
        found = sequences_of(split, own, rule if name == "test" else rule_for_other_data(frames, rule))
        units[name] = found.units(split.names)
        if not found.independent:
            counts[name] = found.count(split.names)
            print(f"{name}: {found.describe(split.names)}")
    return units, counts
