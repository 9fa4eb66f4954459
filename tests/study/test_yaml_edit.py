import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.pipeline.study import REPOSITORY
from uqdet.core.params import read_yaml
from uqdet.study.yaml_edit import dump, layout_of, load, write_params


def rewritten(text, values):
    return dump(values, layout_of(text), "params.yaml")


@pytest.mark.parametrize("name", ["params.yaml", "dvc.yaml", "plots/dvc.yaml"])
def test_the_same_values_give_the_same_text(name):
    text = (REPOSITORY / name).read_text()
    assert rewritten(text, load(text)) == text


def test_only_the_changed_values_are_written_anew(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text(
        "# top\ntrain: # mine\n  rate: 3e-5 # small\n  # steps: 7\n  steps: 1 # few\n  tag: 'a # b' # né\n"
        "  classes:\n  - car # most\n  - bus\n# end\n"
    )
    write_params(path, {"train": {"classes": ["van"], "tag": "a # b", "steps": 2, "new": None, "rate": 3e-5}})
    assert path.read_text() == (
        "# top\ntrain: # mine\n  rate: 3e-5 # small\n  # steps: 7\n  steps: 2 # few\n  new: null\n"
        "  tag: 'a # b' # né\n  # most\n  classes: [van]\n# end\n"
    )


def test_a_comment_above_a_removed_entry_stays():
    text = "variants:\n  a: {seed: 1}\n  # b: {seed: 2}\n  c: {seed: 3}\n\n# data\ndata: 1\n"
    expected = "variants:\n  a: {seed: 1}\n  # b: {seed: 2}\n\n# data\ndata: 1\n"
    assert rewritten(text, {"variants": {"a": {"seed": 1}}, "data": 1}) == expected


@pytest.mark.parametrize("alias", ["train: *shared\n", "train:\n  <<: *shared\n"])
def test_a_value_does_not_change_with_the_anchor_of_its_alias(alias):
    text = f"base: &shared\n  steps: 1 # few\n{alias}"
    assert rewritten(text, load(text)) == text
    values = {"base": {"steps": 2}, "train": {"steps": 1}}
    assert rewritten(text, values) == "base:\n  steps: 2 # few\ntrain:\n  steps: 1\n"


TEXTS = st.text("ab1.e:#,?[]{}'\"&*- \né") | st.sampled_from(
    ["null", "true", "no", "1e3", "http://a/b?c", "2020-01-01"]
)
SCALARS = TEXTS | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@given(SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(TEXTS, SCALARS, max_size=3))
def test_any_value_is_read_back_as_given(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "any_value.yaml"
    path.write_text("data:\n  key: 0 # kept\n")
    write_params(path, {"data": {"key": value}})
    assert read_yaml(path) == {"data": {"key": value}}
    assert path.read_text().count(" # kept\n") == 1
