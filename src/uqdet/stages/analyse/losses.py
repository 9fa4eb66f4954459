"""Gather the loss curves, and the share of objects that no anchor covers."""

import json

import pandas as pd

from uqdet.core.csv import write_csv
from uqdet.core.params import Params
from uqdet.core.variants import Variants
from uqdet.stages.shared.paths import BASE, METRICS, MODELS, PLOTS
from uqdet.stats.legend import legend

_BASE_COLOUR = "#555555"


def run(params: Params) -> None:
    files = {"base": BASE / "model.history.json"}
    files |= {name: MODELS / f"{name}.history.json" for name in params.get("variants", Variants)}
    histories = {name: json.loads(path.read_bytes()) for name, path in files.items()}
    titles = {name: histories[name]["title"] for name in params.get("variants", Variants)}
    looks = {row.variant: (row.title, row.colour) for row in legend(titles).itertuples()}
    looks["base"] = histories["base"]["title"], _BASE_COLOUR
    curves = [
        (name, *looks[name], split, int(step), loss, history["data"])
        for name, history in histories.items()
        for split, losses in history["losses"].items()
        for step, loss in losses.items()
    ]
    columns = ["variant", "title", "colour", "split", "step", "loss", "data"]
    write_csv(PLOTS / "loss.csv", pd.DataFrame(curves, columns=columns))
    facts = [
        (name, "train", metric, "", history[metric], None, None, history["data"])
        for name, history in histories.items()
        for metric in ("steps", "best_step", "uncovered_share")
    ]
    columns = ["variant", "split", "metric", "group", "value", "low", "high", "data"]
    write_csv(METRICS / "training.csv", pd.DataFrame(facts, columns=columns))
