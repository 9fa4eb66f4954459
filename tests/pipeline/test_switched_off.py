"""With nothing shifted and the studies off, the rest still runs."""

import json
import shutil

import pandas as pd


def test_the_report_says_what_was_left_out(study, monkeypatch, drawn_once):
    """The stages from `split` on run in this process, which spares DVC's and torch's start-up."""
    study.set({"data.shifted.attribute": None, "novelty.enabled": False, "epistemic.fractions": False})
    study.set({"variants.bb10": ..., "variants.nodrop": ...})
    monkeypatch.chdir(study.folder)
    for folder in ("data/studies", "data/novelty", "data/predictions", "report"):
        shutil.rmtree(folder)
    study.all_stages(but=("synthetic", "download", "prepare", "base", "train"))
    summary = json.loads((study.folder / "metrics/summary/sn.json").read_text())
    assert summary["map50_shifted"] is None
    assert summary["map50_test"] is not None
    assert pd.read_csv("metrics/novelty.csv").empty
    assert "shifted" in (study.folder / "report/index.html").read_text().rpartition("Skipped figures")[2]


def test_a_study_without_ablations_runs_to_its_end(study, undrawn):
    study.set({"studies": {}})
    shutil.rmtree(study.folder / "data/studies")
    assert {"autoencoder", "losses", "report"} <= study.stages_run("repro")
    assert pd.read_csv(study.folder / "metrics/novelty.csv").empty
