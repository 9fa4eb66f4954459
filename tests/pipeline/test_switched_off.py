"""With nothing shifted and the studies off, the rest still runs."""

import json
import shutil

import pandas as pd

from uqdet.core.params import read_yaml
from uqdet.study.stages.declared import declared_params
from uqdet.study.stages.entry import run_stage


def test_the_report_says_what_was_left_out(study, monkeypatch):
    """The stages from `split` on run in this process, which spares DVC's and torch's start-up."""
    study.set({"data.shifted.attribute": None, "novelty.enabled": False, "epistemic.fractions": False})
    study.set({"variants.bb10": ..., "variants.nodrop": ...})
    monkeypatch.chdir(study.folder)
    for folder in ("data/studies", "data/novelty", "data/predictions", "report"):
        shutil.rmtree(folder)
    values = read_yaml(study.folder / "params.yaml")
    for stage, entry in read_yaml(study.folder / "dvc.yaml")["stages"].items():
        keys = [[key] for key in values[entry["foreach"].strip("${}")]] if "foreach" in entry else [[]]
        if stage not in ("synthetic", "download", "prepare", "base", "train"):
            for key in keys:
                run_stage(stage, declared_params(stage, *key), *key)
    summary = json.loads((study.folder / "metrics/summary/sn.json").read_text())
    assert summary["map50_shifted"] is None
    assert summary["map50_test"] is not None
    assert pd.read_csv("metrics/novelty.csv").empty
    assert "shifted" in (study.folder / "report/index.html").read_text().rpartition("Skipped figures")[2]
