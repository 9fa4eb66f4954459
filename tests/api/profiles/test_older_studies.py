import re
import shutil

import pytest
from pydantic import create_model

from tests.test_released_surface import PARAMS as RELEASED
from tests.test_released_surface import keys_of
from uqdet.core.errors import UqdetError
from uqdet.core.params import read_yaml
from uqdet.study.profiles.detection import PROFILES, apply_profile
from uqdet.study.profiles.older_studies import without_unknown_keys
from uqdet.study.stages.data.validation import SCHEMAS


@pytest.fixture
def older(params, monkeypatch):
    """The params.yaml of a released study, under a schema that has since gained a key at two depths."""
    inference = SCHEMAS["inference"]
    frames = create_model("Frames", __base__=inference.model_fields["frames"].annotation, later=(int, 1))
    newer = create_model("Inference", __base__=inference, later=(str, "default"), frames=(frames, frames()))
    monkeypatch.setitem(SCHEMAS, "inference", newer)
    return shutil.copy(RELEASED, params)


def test_a_study_without_the_code_of_pretrained_detectors_is_told_so(older):
    (older.parent / "src/uqdet/models").mkdir(parents=True)
    with pytest.raises(UqdetError, match=r"too old.*uqdet init"):
        apply_profile(older, "pretrained")


@pytest.mark.parametrize("profile", sorted(set(PROFILES) - {"pretrained"}))
def test_a_released_study_gets_no_key_that_its_source_refuses(older, profile):
    apply_profile(older, profile)
    # An autoencoder's name is the user's choice, and no key of the schema.
    keys = {re.sub(r"(?<=^autoencoder\.models\.)\w+", "mse", key) for key in keys_of(read_yaml(older))}
    assert keys - keys_of(read_yaml(RELEASED)) == set()


def test_a_newer_key_is_written_when_given_and_is_then_reset_like_any_other(older):
    apply_profile(older, "demo", ["inference.later=mine"])
    assert read_yaml(older)["inference"]["later"] == "mine"
    apply_profile(older, "demo")
    assert read_yaml(older)["inference"]["later"] == "default"


def test_a_newer_key_that_the_profile_sets_is_written():
    assert without_unknown_keys({"set": 1, "unset": 2}, "inference", {}, {"set": 1}) == {"set": 1}


def test_every_released_key_that_went_missing_is_restored(older):
    released = read_yaml(older)
    kept = older.read_text().partition("\ndata:\n")[0]
    emptied = [section for section in released if section not in ("dropout", "variants", "studies", "runtime")]
    older.write_text(kept + "".join(f"\n{section}: {{}}" for section in emptied) + "\nruntime: {}\n")
    apply_profile(older, "demo")
    # The user's own settings are copied as they are, also when empty.
    own = ("runtime.", "data.checksums.")
    assert [key for key in keys_of(released) - keys_of(read_yaml(older)) if not key.startswith(own)] == []
