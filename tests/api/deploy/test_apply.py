import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqdet
from tests.analysis.simulate import simulate
from tests.api.deploy.scenes import scenes, written
from uqdet.calibration.applying import with_columns

ADDED = ["calibrated_score", "calibrated_bbox_std", "inner_bbox", "outer_bbox", "accepted"]
VERSION_1 = Path(__file__).parents[2] / "calibration/calibration_v1.json"


def applied(calibration, results, tmp_path):
    uqdet.apply(calibration, written(tmp_path / "in.json", results), out=tmp_path / "out.json")
    return json.loads((tmp_path / "out.json").read_text())


def test_every_detection_keeps_its_place_and_its_fields(calibration, tmp_path):
    results = [each | {"track": "007", "mask": {"counts": "NA"}} for each in scenes(12, seed=1)[1]]
    plain = applied(calibration, results, tmp_path)
    order = [*np.random.default_rng(0).permutation(len(results)), 0]  # shuffled, and one twice
    mixed = applied(calibration, [results[row] for row in order], tmp_path)
    for row, after in zip(order, mixed, strict=True):
        assert list(after) == [*results[row], *ADDED] and {key: after[key] for key in results[row]} == results[row]
        for name in ADDED:
            assert after[name] == pytest.approx(plain[row][name])
    car = calibration.fitted.thresholds.groups[0].score
    assert all(each["accepted"] is (each["score"] >= car) for each in plain if each["category_id"] == 3)
    outer, box, inner = (np.array([each[name] for each in plain]) for name in ("outer_bbox", "bbox", "inner_bbox"))
    assert (outer[:, :2] < box[:, :2]).all() and (outer[:, 2:] > box[:, 2:]).all() and (inner[:, 2:] < box[:, 2:]).all()


def test_a_frame_gets_the_same_alone_and_from_the_saved_file(calibration, tmp_path):
    results = scenes(12, seed=1)[1]
    calibration.save(tmp_path / "c.json")
    assert calibration.fitted.models and uqdet.Calibrator.load(tmp_path / "c.json").fitted == calibration.fitted
    alone = uqdet.apply(tmp_path / "c.json", [each for each in results if each["image_id"] == 1]).rows
    pd.testing.assert_frame_equal(alone, uqdet.apply(calibration, results).rows.head(len(alone)))


def test_a_csv_keeps_its_text_its_separator_and_its_decimal_mark(calibration, tmp_path):
    lines = ["My run", "image;label;x1;y1;x2;y2;score;note", '007;Car;10,5;10;90;90;0,99;"NA; really"', "008;;;;;;;"]
    (tmp_path / "in.csv").write_text("\r\n".join(lines))
    rows = uqdet.apply(calibration, tmp_path / "in.csv", out=tmp_path / "out.csv").rows
    after = (tmp_path / "out.csv").read_text().splitlines()
    assert all(new.startswith(old) for old, new in zip(lines, after, strict=True))
    first, empty = csv.DictReader(after[1:], delimiter=";")
    assert float(first["calibrated_score"].replace(",", ".")) == rows["calibrated_score"][0] > 0.5
    assert (first["accepted"], empty["accepted"]) == ("1", "")
    assert uqdet.read_predictions(tmp_path / "out.csv").rows["outer_x1"][0] == rows["outer_x1"][0]


def test_scalabel_frames_stay_frames(calibration, tmp_path):
    car = {"category": "car", "score": 0.99, "box2d": {"x1": 10, "y1": 10, "x2": 89, "y2": 89}}
    frames = [{"name": "a.jpg", "labels": [{"category": "lane", "score": 0.5}, car]}, {"name": "b.jpg", "labels": []}]
    after = applied(calibration, frames, tmp_path)
    assert after[1] == frames[1] and after[0]["labels"][0] == frames[0]["labels"][0]
    assert list(after[0]["labels"][1]) == [*car, *ADDED]
    with pytest.raises(uqdet.UqdetError, match="listed twice"):
        applied(calibration, frames * 2, tmp_path)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "json"])
def test_uqdets_own_file_gets_what_predict_would_add(tmp_path, suffix):
    fitted, (_, found) = uqdet.calibrate(*simulate(30, 10, head="laplace"), miss_rate=0.4), simulate(3, head="laplace")
    uqdet.write_predictions(found, tmp_path / "in.parquet")
    uqdet.apply(fitted, tmp_path / "in.parquet", out=(out := tmp_path / f"out.{suffix}"))
    rows = pd.read_json(out, precise_float=True) if suffix == "json" else uqdet.read_predictions(out).rows
    for name in ("calibrated_score", "accepted"):
        np.testing.assert_allclose(
            rows[name].astype(float), with_columns(fitted.fitted, found).rows[name].astype(float)
        )


def test_a_version_1_file_is_applied(tmp_path):
    bus = {"image_id": 1, "category_name": "bus", "bbox": [10, 10, 40, 20], "score": 0.75, "bbox_std": [1, 2, 3, 4]}
    added = {"calibrated_bbox_std": [1.5, 3, 4.5, 6], "inner_bbox": [12, 14, 32, 8], "outer_bbox": [8, 6, 48, 32]}
    assert applied(VERSION_1, [bus], tmp_path) == [bus | added | {"calibrated_score": pytest.approx(0.9)}]


def test_the_file_of_evaluate_knows_the_ids_of_the_classes(tmp_path):
    labels, results = scenes(60)
    uqdet.evaluate(labels, results, out=tmp_path, analyses=["repairs"], intervals=False)
    rows = uqdet.apply(tmp_path / "calibration/predictions.json", results).rows
    assert set(rows["label"]) == {"car", "bus"} and rows.notna().all(axis=None)


def test_unknown_and_unseen_classes_are_named(calibration, tmp_path, caplog):
    box = {"image_id": 1, "bbox": [10, 10, 40, 20], "score": 0.9}
    _, tram, unknown = applied(calibration, [box | {"category_id": each} for each in (3, 9, 55)], tmp_path)
    assert [unknown[name] for name in ADDED] == [None] * 5 and tram["calibrated_score"] is not None
    assert "of 55 get null" in caplog.text and "of tram get what was fitted on other classes" in caplog.text
    with pytest.raises(uqdet.UqdetError, match="knows only car, bus, tram"):
        uqdet.apply(calibration, [box | {"category_id": 55}])


def test_predict_may_name_a_class_as_the_results_did_and_not_as_the_labels():
    labels, found = simulate(30, 10)
    found = replace(found, rows=found.rows.replace({"label": {"person": "pedestrian"}}))
    assert with_columns(uqdet.calibrate(labels, found).fitted, found).rows["calibrated_score"].notna().all()


def test_no_detections_give_no_detections(calibration, tmp_path):
    assert applied(calibration, [], tmp_path) == applied(VERSION_1, [], tmp_path) == []


def test_results_that_it_was_not_fitted_for_are_refused():
    labels, found = simulate(30, 10, dropout="subnets")
    fitted = uqdet.calibrate(labels, found)
    for change, message in (({"model_hash": "other"}, "another model"), ({"passes": 5}, "30 passes")):
        with pytest.raises(uqdet.UqdetError, match=message):
            uqdet.apply(fitted, replace(found, provenance=found.provenance.model_copy(update=change)))


@pytest.mark.parametrize("frames", [1, 30])
@pytest.mark.parametrize("cut", [0.25, 0.8])
def test_a_cut_changes_no_value_of_the_detections_that_it_keeps(calibration, frames, cut):
    assert calibration.fitted.match_model and calibration.fitted.box_model
    results = [each | {"score": round(each["score"], 1)} for each in scenes(frames, seed=1)[1]]  # with ties
    whole = uqdet.apply(calibration, results).rows
    kept = uqdet.apply(calibration, [each for each in results if each["score"] >= cut]).rows
    assert 0 < len(kept) < len(whole)
    pd.testing.assert_frame_equal(kept, whole[whole["score"] >= cut].reset_index(drop=True), rtol=1e-12)


def test_a_stored_calibration_that_reads_weaker_neighbours_refuses_a_cut(calibration, tmp_path):
    calibration.save(tmp_path / "new.json")
    stored = json.loads((tmp_path / "new.json").read_text()) | {"format_version": 2}
    del stored["score_map"], stored["neighbours"]
    with pytest.raises(uqdet.UqdetError, match="filter afterwards"):
        uqdet.apply(written(tmp_path / "old.json", stored), [each for each in scenes(30)[1] if each["score"] > 0.5])


def test_nothing_of_the_users_is_overwritten(calibration, tmp_path):
    results = scenes(2)[1]
    with pytest.raises(uqdet.UqdetError, match="already has the field accepted"):
        applied(calibration, [results[0] | {"accepted": "by Ann"}], tmp_path)
    with pytest.raises(uqdet.UqdetError, match="one of the inputs"):
        uqdet.apply(calibration, tmp_path / "in.json", out=tmp_path / "in.json")
    with pytest.raises(uqdet.UqdetError, match="already has the column calibrated_score"):
        uqdet.apply(calibration, uqdet.apply(calibration, results))
    assert not (tmp_path / "out.json").exists()


@pytest.mark.parametrize("suffix", ["parquet", "csv", "json", None])
def test_the_output_is_scored_as_the_results_are(calibration, tmp_path, suffix):
    labels, results = scenes(20)
    for image in labels["images"]:  # as in CVAT, where the image with id 1 is frame 0
        image["file_name"] = f"{image['id'] - 1:06d}.jpg"
    source = written(tmp_path / "in.json", [each for each in results if each["image_id"] <= 15])
    found = uqdet.apply(calibration, source, out=(out := suffix and tmp_path / f"out.{suffix}"))
    before, after = (
        uqdet.evaluate(labels, each, analyses="accuracy", intervals=False) for each in (source, out or found)
    )
    assert after.summary["map50"] == before.summary["map50"]
    assert set(uqdet.review(labels, found.select(["1"]))["image"]) <= {"000000"}


def test_a_csv_from_excel_keeps_its_byte_order_mark(calibration, tmp_path, caplog):
    (tmp_path / "in.csv").write_text("image,label,x1,y1,x2,y2,score,note\na,car,9,9,90,90,0.9,é", "utf-8-sig")
    uqdet.apply(calibration, tmp_path / "in.csv", out=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8").startswith("\ufeffimage,") and "left out" not in caplog.text
