"""The variants that docs/pipeline.md lists beyond the demo's, from their entries to the report."""

import json
import re

import pandas as pd
import pytest
from ruamel.yaml import YAML

import uqdet
from tests.pipeline.study import REPOSITORY, declared_params
from tests.pretrained.published import photo
from uqdet.core.params import Params, read_yaml
from uqdet.study.profiles.detection import shipped
from uqdet.study.stages.entry import run_stage
from uqdet.study.stages.validation import validate_params

LATER_STAGES = ("derive", "accuracy", "calibration", "regression", "literature", "losses", "claims", "report")


def documented():
    section = (REPOSITORY / "docs/pipeline.md").read_text().partition("## More methods")[2]
    return YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", section, re.DOTALL)[1])["variants"]


def test_every_documented_entry_runs_and_is_compared(study, monkeypatch, drawn_once):
    """The stages run in this process, which spares DVC's and torch's start-up."""
    monkeypatch.chdir(study.folder)
    entries, demo = documented(), shipped("retinanet", "variants")
    entries |= {name: entry for name, entry in demo.items() if "of" in entry}
    members = {name: demo[name] for entry in entries.values() for name in entry.get("of", ()) if name in demo}
    study.set({f"variants.{name}": entry for name, entry in (members | entries).items()})
    validate_params(Params(read_yaml(study.folder / "params.yaml")))
    for name in members | entries:
        for stage in ("train", "infer"):
            run_stage(stage, declared_params(stage, name), name)
    for stage in LATER_STAGES:
        run_stage(stage, declared_params(stage))

    folders = {name: "derived" if "of" in entry else "predictions" for name, entry in entries.items()}
    made = {name: uqdet.read_predictions(f"data/{folder}/{name}/test.parquet") for name, folder in folders.items()}
    facts = {
        name: (each.provenance.networks, each.provenance.passes, each.provenance.fusion, each.has_full_covariance)
        for name, each in made.items()
    }
    assert facts == {
        "full": (1, 1, "nms", True),
        "energy": (1, 1, "nms", False),
        "late": (3, 3, "nms", False),
        "clustered": (1, 1, "cluster", False),
        "ensemble": (3, 3, "nms", False),
        "bayesod": (1, 3, "bayesod", False),
    }
    comparison = (study.folder / "report/tables/comparison.tex").read_text()
    assert all(f"\n{each.provenance.title} &" in comparison for each in made.values())
    assert set(made) <= set(
        pd.read_csv("metrics/literature.csv").query("metric == 'olrp'").dropna(subset="value").variant
    )
    for name, each in made.items():
        found = uqdet.load_model(f"data/models/{name}.safetensors", device="cpu").predict(photo())
        assert (found.provenance.title, found.provenance.model_hash) == (
            each.provenance.title,
            each.provenance.model_hash,
        )


def test_another_fusion_trains_nothing_and_leaves_other_derived_variants_alone(study):
    pair = {"of": ["nodrop", "sn"], "rate": "dropout.none"}
    study.set({"variants.pair": pair, "variants.fused": {"of": ["sn"], "fusion": "bayesod", "rate": "dropout.none"}})
    assert study.stages_run("repro", "derive") == {"train@pair", "train@fused", "derive"}
    kept, before = study.folder / "data/derived/pair/test.parquet", study.bytes_of("data/derived/fused/test.parquet")
    written = kept.stat().st_mtime_ns
    study.set({"variants.fused.fusion": "cluster"})
    assert study.stages_run("repro", "derive") == {"train@fused", "derive"}
    assert json.loads((study.folder / "data/models/fused.history.json").read_text()) == {"of": ["sn"]}
    assert kept.stat().st_mtime_ns == written and study.bytes_of("data/derived/fused/test.parquet") != before
    whole = kept.read_bytes()
    kept.unlink()
    study.stages_run("repro", "--force", "--single-item", "derive")
    assert kept.read_bytes() == whole


def test_a_study_with_another_fusion_is_deployed_with_its_calibration(study):
    study.set({"inference.fusion": "bayesod"})
    assert not [stage for stage in study.stages_run("repro", "repairs") if stage.startswith("train")]
    made = uqdet.read_predictions(study.folder / "data/predictions/sn/test.parquet").provenance
    detector = uqdet.load_model(study.folder / "data/models/sn.safetensors", device="cpu")
    found = detector.predict(photo(), calibration=study.folder / "data/calibration/sn.json").provenance
    assert (found.fusion, found.title, found.selection) == ("bayesod", made.title, made.selection)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"of": ["laplace", "laplac"]}, "there is no variant laplac"),
        ({"of": ["laplace", "gauss"]}, "need the same head"),
        ({"of": ["laplace", "laplace"]}, "names a variant twice"),
        ({"of": ["laplace", "ensemble"]}, "itself made of others"),
        ({"of": ["nodrop"], "fusion": "bayesod"}, "nodrop has none"),
        ({"of": ["sn", "bb"], "head": "laplace"}, "head has no effect"),
        ({"fusion": "cluster"}, "fusion needs `of`"),
        ({"loss": "energy"}, "trains a distribution"),
    ],
)
def test_a_mistaken_entry_is_named(entry, message):
    values = read_yaml(REPOSITORY / "params.yaml")
    values["variants"]["own"] = entry | {"rate": "dropout.none"}
    with pytest.raises(uqdet.UqdetError, match=message):
        validate_params(Params(values))
