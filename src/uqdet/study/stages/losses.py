"""Stage `losses`: gather the loss curves, whether each still fell, and the share of objects that no anchor covers."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from uqdet.analysis.flags import final_fall
from uqdet.core.params import Params
from uqdet.core.variants import Ablations, Variants
from uqdet.stats.tables import legend
from uqdet.study.stages.fractions import full_model
from uqdet.study.stages.models import PipelineModel, compared_variants
from uqdet.study.stages.paths import BASE, METRICS, MODELS
from uqdet.study.stages.tables import write_losses
from uqdet.tables.csv import write_csv

_BASE_COLOUR = "#555555"


def run(params: Params) -> None:
    models = compared_variants(params)
    files = {model.name: MODELS / f"{model.name}.history.json" for model in models if model.variant(params).is_trained}
    if files:
        files = {"base": BASE / "model.history.json"} | files
    histories = {name: json.loads(path.read_bytes()) for name, path in files.items()}
    # An untrained variant has no curve, but it takes its colour, so that the others keep theirs from the other plots.
    looks = legend({model.name: histories.get(model.name, {}).get("title", model.name) for model in models})
    base = histories.get("base", {"title": "base", "data": ""})
    looks.loc[len(looks)] = "base", base["title"], _BASE_COLOUR
    write_losses({name: history["losses"] for name, history in histories.items()}, looks, base["data"])
    facts = [
        (name, "train", metric, group, value, None, None, history["data"])
        for name, group, history in [*((name, "", each) for name, each in histories.items()), *_ablations(params)]
        for metric, value in _facts(history).items()
    ]
    facts += [
        (model.name, "train", metric, "", value, None, None, base["data"])
        for model in models
        if (members := [histories[name] for name in model.variant(params).of if name in histories])
        for metric, value in _inherited(members).items()
    ]
    columns = ["variant", "split", "metric", "group", "value", "low", "high", "data"]
    write_csv(METRICS / "training.csv", pd.DataFrame(facts, columns=columns))


def _ablations(params: Params) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The name, group and history of each ablation that is on.

    As in epistemic.csv, one on less data is filed under the model that learned from all the data.
    """
    ablations, variants = params.get("studies", Ablations), params.get("variants", Variants)
    for name, ablation in ablations.items():
        model = PipelineModel(name, is_ablation=True)
        if (path := model.model_file.with_suffix(".history.json")).exists():
            full, history = full_model(ablation, ablations, variants), json.loads(path.read_bytes())
            if full and model.base_file.read_bytes() != PipelineModel(full).base_file.read_bytes():
                history["other_base"] = 1
            yield full or name, f"fraction:{ablation.fraction:g}" if full else "", history


def _facts(history: dict[str, Any]) -> dict[str, float | None]:
    stated = ("steps", "best_step", "uncovered_share", "other_base")
    return {metric: history[metric] for metric in stated if metric in history} | {
        "final_fall": final_fall({int(step): loss for step, loss in history["losses"]["val"].items()}),
        "base_seed": history.get("base_seed", 0),
    }


def _inherited(histories: list[dict[str, Any]]) -> dict[str, float]:
    """The facts of a variant that is made of others. It is under-trained if any of them is."""
    return pd.DataFrame(map(_facts, histories), dtype=float)[["final_fall", "base_seed"]].max().to_dict()
