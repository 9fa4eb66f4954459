import re
from itertools import product

import pytest

from tests.pipeline.study import REPOSITORY
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params, read_yaml
from uqdet.study.profiles.detection import PROFILES, apply_profile
from uqdet.study.stages.validation import schema_of, validate_params


@pytest.mark.slow
@pytest.mark.parametrize("before", PROFILES)
def test_the_result_does_not_depend_on_the_profile_before(params, before):
    apply_profile(params, "demo")
    expected = read_yaml(params)
    comments = re.findall("# .*", params.read_text())
    apply_profile(
        params, before, ["dropout.p=0.4", "train.learning_rate=3e-05", "data.classes=[car]", "studies.half.seed=3"]
    )
    assert read_yaml(params)["train"]["learning_rate"] == 3e-5
    apply_profile(params, "demo")
    assert read_yaml(params) == expected
    assert re.findall("# .*", params.read_text()) == comments


def test_variants_runtime_and_data_paths_stay_and_paths_become_absolute(params, tmp_path):
    (tmp_path / "my frames").mkdir()
    variant = "variants.sn30={dropout: subnets, rate: dropout.high}"
    apply_profile(params, "laptop", ["data.images=my frames", "runtime.workers=7", "dropout.high=0.3", variant])
    apply_profile(params, "thesis")
    values = read_yaml(params)
    assert (values["data"]["images"], values["runtime"]["workers"]) == (str(tmp_path / "my frames"), 7)
    assert (values["variants"]["sn30"]["rate"], values["dropout"]["high"]) == ("dropout.high", 0.3)
    assert (values["model"]["depth"], values["train"]["steps"], values["inference"]["method"]) == (50, 80_000, "dense")


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("dropout.p=1.5", r"dropout\.p: .* less than 1, not 1\.5"),
        ("dropout.none=0.1", r"dropout\.none: must be 0"),
        ("dropout.pp=0.1", r"dropout\.pp: .*dropout\.p\b"),
        ("inference.pases=3", r"inference\.pases: no such key\. Did you mean passes\?"),
        ("inferense.passes=3", "inferense: no such section"),
        ("variants.sn.rate=dropout.q", r"variants\.sn\.rate: there is no dropout\.q"),
        ("variants.nodrop.rate=dropout.p", r"variants\.nodrop: with `dropout: none`"),
        ("data.labels=nowhere.zip", r"data\.labels: nowhere\.zip does not exist"),
        ("base.weights=nowhere.safetensors", r"base\.weights: .*nowhere"),
        ("runtime.processes=3", r"base\.batch: .* 3 processes"),
        ("variants.a b={rate: dropout.none}", r"variants\.a b.*only the letters A to Z, digits"),
        ("variants.nodrop.members=3", "members are learned heads"),
        ("variants.nodrop.augment={flip: false}", "one view has no spread"),
        ("model.architecture=yolo", "there is no yolo. Choose from pretrained, retinanet"),
        ("model.architecture=pretrained", r"base\.weights: scratch is no pretrained detector"),
        ("train.steps", "not KEY=VALUE"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(params, pair, message):
    before = params.read_bytes()
    with pytest.raises(UqdetError, match=message):
        apply_profile(params, "demo", [pair])
    assert params.read_bytes() == before


def test_every_key_is_in_params_yaml_with_a_comment():
    text = (REPOSITORY / "params.yaml").read_text()
    for section, values in read_yaml(REPOSITORY / "params.yaml").items():
        fields = getattr(schema_of(section), "model_fields", {})
        # An excluded field, such as statistics.sequences, is no key of a study, which refuses it.
        assert set(values) >= {name for name, field in fields.items() if not field.exclude}
    assert re.findall(r"(?m)^ +\w+: [^{#\n][^#\n]*$", text) == []


def test_pretrained_and_then_demo_gives_the_demo_back(params):
    demo = params.read_text()
    apply_profile(params, "pretrained")
    assert {entry["dropout"] for entry in read_yaml(params)["variants"].values()} == {"none", "decoder"}
    apply_profile(params, "demo")
    assert params.read_text() == demo


def test_a_change_of_architecture_keeps_the_users_variants_and_names_those_that_cannot_run(params):
    own = ["variants.mine={rate: dropout.none, head: laplace, seed: 1}", "variants.sn.seed=2"]
    apply_profile(params, "demo", own)
    notes = apply_profile(params, "pretrained")
    variants = read_yaml(params)["variants"]
    assert (variants["mine"]["seed"], variants["sn"]["seed"], "bb" in variants) == (1, 2, False)
    (warning,) = [note for note in notes if note.startswith("warning")]
    assert "variants.sn: the architecture pretrained cannot run `dropout: subnets`" in warning
    with pytest.raises(UqdetError, match=r"variants\.sn: the architecture"):
        validate_params(Params(read_yaml(params)))


def test_the_thesis_profile_repeats_the_autoencoders(params):
    demo = params.read_text()
    apply_profile(params, "thesis")
    models = [tuple(each.values()) for each in read_yaml(params)["autoencoder"]["models"].values()]
    assert models[0] == ("mse", "relu", 0.15)
    assert sorted(models) == sorted(product(["mse", "mae"], ["relu", "linear"], [0.15, 0.25, 0.75]))
    apply_profile(params, "demo")
    assert params.read_text() == demo
