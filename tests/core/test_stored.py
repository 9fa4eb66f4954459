import json

import pytest

from uqdet.core.errors import UqdetError
from uqdet.core.stored import Format, Stored

FORMAT = Format("a scale", 2, "Fit it again.")


class Scale(Stored):
    factor: float


def load(path, text=None):
    with FORMAT.opened(path, text) as content:
        return Scale.model_validate(content["scale"])


@pytest.mark.parametrize("content", [FORMAT.stamped({}), {"format_version": 1}])
def test_this_version_and_earlier_ones_open_from_a_file_or_from_its_metadata(tmp_path, content):
    text = json.dumps(content | {"scale": {"factor": 1.5}})
    (tmp_path / "scale.json").write_text(text)
    assert load(tmp_path / "scale.json") == load(tmp_path / "model.safetensors", text) == Scale(factor=1.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot be read: No such file"),
        ('{"format_version": 2, "sca', "is not JSON, or is cut short. Fit it again."),
        ("[" * 100_000, "is not JSON"),
        ("[]", "is not a scale."),
        ('{"format_version": "2"}', "must be an integer"),
        ('{"format_version": null}', "is damaged"),
        ('{"format_version": 3}', "reads up to version 2. Upgrade uqdet."),
        ('{"format_version": 2}', "is damaged"),
        ('{"format_version": 2, "scale": {"factor": NaN}}', "is damaged at factor"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_used_is_named_with_the_cause(tmp_path, text, cause):
    path = tmp_path / "scale.json"
    if text is not None:
        path.write_text(text)
    with pytest.raises(UqdetError, match=f"scale.json .*{cause}"):
        load(path)
