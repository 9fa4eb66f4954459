"""Every shipped variant and study of a pretrained detector, from its folder to the report."""

import json
import shutil
from contextlib import nullcontext

import pandas as pd
import pytest

import uqdet
from tests.pipeline.conftest import SCORE_FLOORS
from tests.pipeline.study import declared_params
from tests.pretrained.published import photo, save_detector
from uqdet.inference import cost
from uqdet.models.pretrained import frozen
from uqdet.study.profiles.detection import apply_profile
from uqdet.study.stages.entry import run_stage


def use_pretrained(study, monkeypatch, *pairs):
    save_detector(study.folder / "own detector", "detr", dropout=0.1)
    monkeypatch.chdir(study.folder)
    floors = [f"{key}=0.001" for key in SCORE_FLOORS]
    own = ["model.architecture=pretrained", "base.weights=own detector", "base.tune=decoder", "base.steps=4"]
    apply_profile(study.folder / "params.yaml", "tiny", [*own, *floors, *pairs])


def test_the_stages_run_and_encode_each_frame_once(study, monkeypatch, drawn_once):
    """The stages run in this process, which spares DVC's and torch's start-up."""
    derived = "variants.fused={rate: dropout.none, of: [laplace], fusion: cluster}"
    use_pretrained(study, monkeypatch, "data.class_map={kite: motor}", derived)
    monkeypatch.setattr(cost, "bypassing_caches", nullcontext)  # counting the cost encodes a few frames again
    encoded, encode = [], frozen.encode
    monkeypatch.setattr(frozen, "encode", lambda *all: encoded.append(all[2].numpy().tobytes()) or encode(*all))
    for folder in ("data/studies", "data/novelty", "data/predictions", "report"):
        shutil.rmtree(folder)
    study.all_stages(but=("synthetic", "prepare", "split"))
    assert len(encoded) == len(set(encoded)) > 0
    outputs = json.loads((study.folder / "data/raw/weights.json").read_text())["own_outputs"]
    assert outputs == {"person": [0], "bike": [1], "car": [2], "truck": [3], "motor": [4]}

    made = {file.parent.name: uqdet.read_predictions(file) for file in study.folder.glob("data/*/*/test.parquet")}
    facts = {
        name: (each.provenance.passes, *(each.has(f"{part}_var_left") for part in ("aleatoric", "epistemic")))
        for name, each in made.items()
    }
    assert facts == {
        "nodrop": (1, False, False),
        "dec10": (3, False, True),
        "tta": (2, False, True),
        "laplace": (1, True, False),
        "gauss": (1, True, False),
        "chance": (1, True, False),
        "ensemble": (5, True, True),
        "combined": (3, True, True),
        "fused": (1, True, True),
    }
    assert set(pd.read_csv("metrics/accuracy.csv")["variant"]) == set(made)
    page = (study.folder / "report/index.html").read_text()
    assert all(each.provenance.title in page for each in made.values())

    shutil.rmtree("own detector")
    for name in ("tta", "ensemble", "combined"):
        detector = uqdet.load_model(f"data/models/{name}.safetensors", device="cpu")
        found = detector.predict(photo(), calibration=f"data/calibration/{name}.json")
        assert found.provenance == made[name].provenance and "calibrated_score" in found.rows


def test_a_frozen_detector_that_knows_none_of_the_classes_is_refused(study, monkeypatch):
    use_pretrained(study, monkeypatch, "data.classes=[rider]", "base.steps=0")
    with pytest.raises(uqdet.UqdetError, match=r"knows none of them\. Its classes are person, bicycle.*class_map"):
        run_stage("download", declared_params("download"))
