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
from uqdet.io.results import annotate, csv

TRICKY = [{}, {"note": '}, {"a": "\\'}, {"mask": {"parts": [{"a": 1}, {"b": [2]}]}}, {"note": "ä}]\n"}]


@pytest.fixture
def small_batches(monkeypatch):
    def shrink():
        monkeypatch.setattr(jsonfile, "STREAM_ABOVE_BYTES", 0)
        monkeypatch.setattr(jsonfile, "BATCH_BYTES", 701)
        monkeypatch.setattr(annotate, "_ROWS_AT_ONCE", 17)
        monkeypatch.setattr(fitted, "_ROWS_AT_ONCE", 23)
        monkeypatch.setattr(csv, "_CELLS_AT_ONCE", 200)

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


def test_a_csv_keeps_each_line_and_quotes_a_decimal_comma(calibration, tmp_path, small_batches, results):
    table = uqdet.read_predictions(results).rows.head(40).assign(note='two\r\nlines, "quoted"')
    table.to_csv(tmp_path / "a.csv", index=False, decimal=",", lineterminator="\r\n")
    small_batches()
    expected = uqdet.apply(calibration, tmp_path / "a.csv", out=tmp_path / "out.csv").rows
    applied = pd.read_csv(tmp_path / "out.csv", decimal=",")
    assert applied["note"].tolist() == table["note"].tolist()
    columns = ["score", "calibrated_score", "inner_x1", "accepted"]
    np.testing.assert_allclose(applied[columns].astype(float), expected[columns].astype(float), rtol=1e-9)


@pytest.mark.parametrize("place", range(4))
def test_a_csv_reads_alike_wherever_its_parts_end(tmp_path, monkeypatch, place):
    monkeypatch.setattr(csv, "_CELLS_AT_ONCE", 24)  # three lines

    def read(*unusual):
        lines = [f"a,car,{x},2,30,40,0.5,7" for x in range(5)]
        lines[place:place] = unusual
        (tmp_path / "a.csv").write_text("\n".join(["image,label,x1,y1,x2,y2,score,camera", *lines]))
        return uqdet.read_predictions(tmp_path / "a.csv")

    found = read("", "", "", "b", "")
    assert (found.rows["x1"].tolist(), found.frames["image"].nunique()) == ([0, 1, 2, 3, 4], 2)
    assert found.rows["camera"].tolist() == [7] * 5
    assert "camera" not in read("a,car,9,2,30,40,0.5,left").rows
    for surplus in ("0,5,7", "0,5,7,1,1"):
        with pytest.raises(uqdet.UqdetError, match=f"Expected 8 fields in line {place + 2}"):
            read(f"a,car,9,2,30,40,{surplus}")
    with pytest.raises(uqdet.UqdetError, match=f"line {place + 2} has 0,5, so a mark"):
        read('a,car,9,2,30,40,"0,5",7')
