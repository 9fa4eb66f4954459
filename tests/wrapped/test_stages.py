"""A torchvision detector through a study's stages."""

import json
from pathlib import Path

import pytest

import uqdet
from tests.stages.test_results import LABELS, params_with, prepare_data
from tests.wrapped.test_libraries import LOADS
from uqdet.core.params import Params
from uqdet.study.stages.entry import run_stage
from uqdet.study.stages.paths import split_file
from uqdet.tables.detections_file import load_detections
from uqdet.tables.labels import load_labels


@pytest.mark.slow
def test_it_skips_its_training_frames_has_a_cost_and_predicts_as_it_was_cached(study):
    prepare_data()
    seen, *unseen = load_labels(split_file("test")).frames["image"]
    Path("seen.txt").write_text(seen)
    keys = {"code": LOADS, "classes": list(LABELS.classes[:3]), "trained_on": "seen.txt"}
    study("plain", **keys)
    path = study("sampled", **keys, dropout="inserted", augment={"flip": True})
    values = params_with().values | {"variants": json.loads(Path("params.yaml").read_text())["variants"]}
    values["inference"] = values["inference"] | {"passes": 3, "frames": {"val": 2, "shifted": 2}}
    Path("params.yaml").write_text(json.dumps(values))
    for name in ("plain", "sampled"):
        run_stage("infer", Params(values), name)

    cached = load_detections(Path("data/predictions/sampled/test.parquet"))
    assert cached.frames["image"].tolist() == unseen and "left out" in cached.provenance.coverage.remarks[0]
    plain, sampled = (json.loads(Path(f"data/predictions/{name}/cost.json").read_text()) for name in values["variants"])
    assert sampled["multiply_adds_per_frame"] == pytest.approx(3 * 2 * plain["multiply_adds_per_frame"], rel=0.1)
    again = uqdet.load_model(path, device="cpu").predict(f"images/{unseen[0]}.jpg", passes=3)
    assert len(again) and again.rows.drop(columns="image").equals(cached.select(unseen[:1]).rows.drop(columns="image"))
