"""Whatever is wrong with a calibration file, it gives a UqdetError, which a command shows as one line."""

import json
from functools import reduce
from operator import getitem

import numpy as np
import pytest

import uqdet
from tests.api.deploy.scenes import scenes, written

REMOVED = object()
DAMAGE = [REMOVED, None, {}, [], "", "x", "\ud800", -1, 0, 1.5, 1e308, 10**400, [None], {"x": None}]


def places(value, path=()):
    """Every field, but of a list's items and of a model's terms only the first."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for key in keys[:1] if isinstance(value, list) or path[-1:] == ("terms",) else keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


def damaged(text, path, value):
    stored = json.loads(text)
    parent = reduce(getitem, path[:-1], stored)
    if value is REMOVED:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return stored


@pytest.mark.slow
def test_a_damaged_field_is_refused_or_gives_usable_values(calibration, tmp_path):
    calibration.save(file := tmp_path / "c.json")
    text, refused = file.read_text(), 0
    cases = [(path, value) for path in places(json.loads(text)) for value in DAMAGE]
    for path, value in cases:
        try:
            calibrator = uqdet.Calibrator.load(written(file, damaged(text, path, value)), min_score=0.001)
            out = calibrator([[10, 10, 50, 30], [12, 8, 48, 40]], [0.9, 0.5], [3, 7])
            "".join(calibrator.promises).encode()
        except uqdet.UqdetError:
            refused += 1
            continue
        except Exception as error:
            pytest.fail(f"{path} = {value!r:.20}: {error!r}")
        assert not np.isinf(list(out.columns().values())).any(), (path, value)
    assert len(cases) / 2 < refused < len(cases)


@pytest.mark.parametrize(
    ("path", "value"),
    [(("alarm", "reference"), {}), (("scores", "pooled", "scores", 0), 1.0), (("box_model", "intercept"), 1e308)],
)
def test_every_command_says_so_in_one_line(calibration, tmp_path, command, path, value):
    calibration.save(file := tmp_path / "c.json")
    written(file, damaged(file.read_text(), path, value))
    results = written(tmp_path / "results.json", scenes(12)[1])
    for words in (
        ("apply", file, results, "--out", tmp_path / "out.json"),
        ("export", file, "--out", tmp_path / "out.yaml"),
        ("monitor", "--reference", file, "--predictions", results),
    ):
        status, _, error = command(*words)
        assert (status, error.count("\n"), "c.json is damaged" in error) == (2, 1, True), error
