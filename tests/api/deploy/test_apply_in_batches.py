"""`apply` reads, calibrates and writes a batch at a time. Small batches give what one large batch gives."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

import uqdet
from tests.api.deploy.scenes import scenes
from uqdet.calibration import fitted
from uqdet.io import jsonfile
from uqdet.io.images.source import SingleFile
from uqdet.io.results import annotate

TRICKY = [{}, {"note": '}, {"a": "\\'}, {"mask": {"parts": [{"a": 1}, {"b": [2]}]}}, {"note": "ä}]\n"}]


@pytest.fixture
def small_batches(monkeypatch):
    def shrink():
        monkeypatch.setattr(jsonfile, "STREAM_ABOVE_BYTES", 0)
        monkeypatch.setattr(jsonfile, "BATCH_BYTES", 701)
        monkeypatch.setattr(annotate, "_ROWS_AT_ONCE", 17)
        monkeypatch.setattr(fitted, "_ROWS_AT_ONCE", 23)

    return shrink


@pytest.fixture(scope="module")
def results():
    """Shuffled, so that no frame's detections lie together."""
    found = scenes(12, seed=5)[1]
    return [found[row] | TRICKY[row % 4] for row in np.random.default_rng(0).permutation(len(found))]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("size", [1, 50, 333])
def test_the_batches_of_a_list_hold_its_items(tmp_path, monkeypatch, small_batches, results, indent, size):
    small_batches()
    monkeypatch.setattr(jsonfile, "BATCH_BYTES", size)
    (tmp_path / "a.json").write_text(json.dumps(results, indent=indent))
    batches = list(jsonfile.JsonFile(SingleFile(tmp_path / "a.json"), "a.json").batches())
    assert len(batches) > 20
    assert [item for batch in batches for item in json.loads(batch)] == results


@pytest.mark.parametrize("name", ["a.json", "a.json.gz", "odd.json"])
def test_each_detection_gets_its_own_values_and_keeps_its_fields(calibration, tmp_path, small_batches, results, name):
    if name == "odd.json":
        odd = [results[0] | {"bbox": None}, {"image_id": 1, "category_id": 3}, results[0] | {"bbox": [1, 1, 5, -5]}]
        results = [*results[:40], *odd, *results[40:]]
    expected = uqdet.apply(calibration, results).rows["calibrated_score"]
    assert expected.isna().sum() == (3 if name == "odd.json" else 0)
    content = json.dumps(results, indent=1).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    small_batches()
    uqdet.apply(calibration, tmp_path / name, out=tmp_path / "out.json")
    applied = json.loads((tmp_path / "out.json").read_text())
    assert [{key: new[key] for key in old} for old, new in zip(results, applied, strict=True)] == results
    np.testing.assert_allclose(np.array([each["calibrated_score"] for each in applied], float), expected)


@pytest.mark.parametrize("name", ["out.csv", "out.json"])
def test_a_csv_is_written_in_batches(calibration, tmp_path, small_batches, results, name):
    table = uqdet.read_predictions(results).rows
    table.to_csv(tmp_path / "a.csv", index=False)
    expected = uqdet.apply(calibration, results).rows
    small_batches()
    uqdet.apply(calibration, tmp_path / "a.csv", out=tmp_path / name)
    applied = (pd.read_csv if name == "out.csv" else pd.read_json)(tmp_path / name)
    columns = ["score", "calibrated_score", "accepted"]
    np.testing.assert_allclose(applied[columns].astype(float), expected[columns].astype(float), rtol=1e-9)


def test_a_field_that_a_late_batch_has_already_is_refused(calibration, tmp_path, small_batches, results):
    (tmp_path / "a.json").write_text(json.dumps([*results, results[0] | {"accepted": None}]))
    small_batches()
    with pytest.raises(uqdet.UqdetError, match="already has the field accepted"):
        uqdet.apply(calibration, tmp_path / "a.json", out=tmp_path / "out.json")
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]
