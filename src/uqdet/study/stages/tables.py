"""The files of the analyses: metrics/<analysis>.csv and plots/<curve>.csv."""

from collections.abc import Mapping

import pandas as pd

from uqdet.stats.tables import Tables
from uqdet.study.stages.paths import METRICS, PLOTS
from uqdet.tables.csv import unescape_formulas, write_csv

Losses = Mapping[str, Mapping[str, float]]
"""By split, and then by step."""
_TEXT_COLUMNS = ["variant", "title", "colour", "data", "split", "split_name", "group", "label"]


def write_tables(analysis: str, tables: Tables, split_names: Mapping[str, str]) -> None:
    # Seven digits keep the counts of a full-size study exact.
    write_csv(METRICS / f"{analysis}.csv", tables.metrics, float_format="%.7g")
    for name, curve in tables.curves.items():
        shown = curve.copy()
        shown.insert(shown.columns.get_loc("split") + 1, "split_name", shown["split"].map(split_names))
        write_csv(PLOTS / f"{name}.csv", shown, float_format="%.4g")


def write_losses(curves: Mapping[str, Losses], looks: pd.DataFrame, data_kind: str) -> None:
    """Write plots/loss.csv. `curves` are by variant, and `looks` is a `legend` that holds each of them."""
    points = [
        (name, split, int(step), loss)
        for name, losses in curves.items()
        for split in ("train", "val")
        for step, loss in losses.get(split, {}).items()
    ]
    table = pd.DataFrame(points, columns=["variant", "split", "step", "loss"]).merge(looks, how="left")
    write_csv(PLOTS / "loss.csv", table[[*looks, "split", "step", "loss"]].assign(data=data_kind))


def read_metrics(analysis: str) -> pd.DataFrame:
    """A tidy table as the analysis returned it: empty text is "", and an empty number is NaN."""
    table = unescape_formulas(pd.read_csv(METRICS / f"{analysis}.csv", dtype="str", keep_default_na=False))
    return table.assign(**{name: pd.to_numeric(table[name]).astype(float) for name in ("value", "low", "high")})


def read_curve(name: str) -> pd.DataFrame:
    as_text = dict.fromkeys(_TEXT_COLUMNS, str)
    return unescape_formulas(
        pd.read_csv(PLOTS / f"{name}.csv", converters=as_text, keep_default_na=False, na_values=[""])
    )
