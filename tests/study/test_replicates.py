import pytest

from uqdet.core.errors import UqdetError
from uqdet.core.params import Params, read_yaml
from uqdet.study.profiles.detection import apply_profile
from uqdet.study.replicates import set_replicates
from uqdet.study.stages.validation import validate_params


def test_every_model_gets_its_seeds_and_one_seed_restores_the_file(params):
    text, before = params.read_text(), read_yaml(params)
    set_replicates(params, 5, own_base=True)
    set_replicates(params, 3)
    after = read_yaml(params)
    validate_params(Params(after))
    for section in ("variants", "studies"):
        assert before[section].items() <= after[section].items()
        for name, entry in before[section].items():
            if "of" not in entry and "seed" not in entry:
                assert after[section][f"{name}_seed2"] == entry | {"group": name, "seed": 2}
                assert f"{name}_seed3" not in after[section]
    assert after["variants"]["bayesod_seed2"] == before["variants"]["bayesod"] | {
        "of": ["combined_seed2"],
        "group": "bayesod",
    }
    assert "ensemble_seed1" not in after["variants"]
    set_replicates(params, 1)
    assert params.read_text() == text


def test_a_named_study_brings_the_models_that_it_is_compared_with(params):
    set_replicates(params, 2, ["quarter"], own_base=True)
    values = read_yaml(params)
    added = {name for name, entry in (values["variants"] | values["studies"]).items() if entry.get("own_base")}
    assert added == {"nodrop_seed1", "combined_seed1", "quarter_seed1"}


def test_an_ensembles_members_can_get_bases_of_their_own(params):
    set_replicates(params, 2, ["laplace"], own_base=True)
    variants = read_yaml(params)["variants"]
    assert [variants[name].get("own_base") for name in variants["ensemble"]["of"]] == [None, True, True]


def test_a_replicate_written_by_hand_counts_and_keeps_its_seed(params):
    apply_profile(params, "demo", ["variants.again={rate: dropout.none, group: nodrop, seed: 1}"])
    set_replicates(params, 3, ["nodrop"])
    variants = read_yaml(params)["variants"]
    assert {name: entry["seed"] for name, entry in variants.items() if "seed" in entry} == {
        "again": 1,
        "nodrop_seed2": 2,
        "laplace_seed1": 1,
        "laplace_seed2": 2,
    }


def test_replicates_leave_with_their_architecture_and_studies_that_are_off_get_none(params):
    set_replicates(params, 3)
    apply_profile(params, "pretrained")
    assert not [name for name in read_yaml(params)["variants"] if "_seed" in name]
    set_replicates(params, 3)
    assert list(read_yaml(params)["studies"]) == ["novelty", "quarter", "half"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0,), "too few"), ((3, ["snn"]), "no variant or study snn"), ((3, [], True), "base.steps is 0")],
)
def test_a_mistake_is_named_and_changes_nothing(params, arguments, message):
    apply_profile(params, "thesis")
    before = params.read_bytes()
    with pytest.raises(UqdetError, match=message):
        set_replicates(params, *arguments)
    assert params.read_bytes() == before


def test_subnet_dropout_brings_its_twin_in_the_backbone(params):
    set_replicates(params, 2, ["sn"])
    added = {name for name in read_yaml(params)["variants"] if name.endswith("_seed1")}
    assert added == {"sn_seed1", "bb_seed1", "nodrop_seed1", "laplace_seed1"}


def test_the_members_of_a_users_ensemble_stay_on_a_change_of_architecture(params):
    apply_profile(
        params, "demo", ["variants.late={rate: dropout.none, of: [laplace, laplace_seed1], merge: after_nms}"]
    )
    apply_profile(params, "pretrained")
    validate_params(Params(values := read_yaml(params)))
    assert {"late", "laplace_seed1"} <= set(values["variants"]) and "laplace_seed2" not in values["variants"]


def test_replicates_spell_out_what_they_share(params):
    apply_profile(params, "pretrained")
    set_replicates(params, 3, ["tta"])
    assert params.read_text().count("augment: {flip: true}") == 3
