"""The options that say how results are meant, and the output folder, through each command."""

import json

import pandas as pd
import pytest
from PIL import Image

import uqdet
from tests.api.deploy.scenes import scenes, written
from uqdet.core.errors import UqdetError

FLAGS = ["--box-format", "xyxy", "--box-scale", "0.5", "--class-ids", "from-0"]


@pytest.fixture
def files(tmp_path):
    """Labels, clean results, and the same as halved corners with classes counted from 0."""
    labels, results = scenes(40)
    other = [
        item | {"bbox": [x / 2, y / 2, (x + w) / 2, (y + h) / 2], "category_id": {3: 0, 7: 1}[item["category_id"]]}
        for item in results
        for x, y, w, h in [item["bbox"]]
    ]
    return [
        written(tmp_path / f"{name}.json", each) for name, each in zip("lco", (labels, results, other), strict=True)
    ]


@pytest.mark.slow
def test_evaluate_reads_as_told_and_keeps_the_users_files(tmp_path, files, command, undrawn):
    labels, clean, other = files
    (mine := tmp_path / "paper/figures/training.pdf").parent.mkdir(parents=True)
    mine.write_text("mine")
    words = ["evaluate", "--labels", labels, "--predictions", other, "--out", tmp_path / "paper"]
    status, _, error = command(*words)
    assert status == 2 and "--box-format xyxy --box-scale 0.5" in error
    assert command(*words, *FLAGS)[0] == 0
    expected = uqdet.evaluate(labels, clean, analyses=["accuracy"], intervals=False).summary["map50"]
    assert json.loads((tmp_path / "paper/summary.json").read_text())["map50"] == pytest.approx(expected)
    assert mine.read_text() == "mine"
    with pytest.raises(UqdetError, match="read with --box-format xyxy"):
        uqdet.apply(tmp_path / "paper/calibration/o.json", other)


def test_apply_reads_new_results_as_the_calibrations_were_read(tmp_path, files, command):
    labels, clean, other = files
    fitted, out = tmp_path / "calibration.json", tmp_path / "out.parquet"
    assert command("calibrate", "--labels", labels, "--predictions", other, "--out", fitted, *FLAGS)[0] == 0
    status, _, error = command("apply", fitted, other, "--out", out)
    assert status == 2 and "read with --box-format xyxy" in error
    assert command("apply", fitted, other, "--out", out, *FLAGS[:4])[0] == 0
    expected = uqdet.apply(uqdet.calibrate(labels, clean), clean).rows
    pd.testing.assert_frame_equal(pd.read_parquet(out), expected, rtol=1e-4)
    rows = uqdet.apply(fitted, other, box_format="xyxy", box_scale="0.5", class_map={1: None}).rows
    assert rows["calibrated_score"].isna().equals(expected["label"] == "bus")


def test_yolo_text_may_number_classes_otherwise_than_json(tmp_path, calibration):
    (tmp_path / "a.txt").write_text("1 0.5 0.5 0.2 0.2 0.9")
    with pytest.raises(UqdetError, match="Give --class-ids"):
        uqdet.apply(calibration, tmp_path, image_size=(200, 100))
    out = tmp_path / "out.json"
    uqdet.apply(calibration, tmp_path, image_size=(200, 100), class_ids="from-0", out=out)
    (item,) = json.loads(out.read_text())
    assert (item["category_name"], item["bbox"]) == ("bus", pytest.approx([80, 40, 40, 20]))


def test_review_reads_as_told(tmp_path, files, command):
    labels, clean, other = files
    assert command("review", "--labels", labels, "--predictions", other, "--out", tmp_path / "out", *FLAGS)[0] == 0
    assert list(pd.read_csv(tmp_path / "out/queue.csv")["kind"]) == list(uqdet.review(labels, clean)["kind"])


def test_monitor_leaves_out_what_the_class_map_does(tmp_path, files, command):
    results = json.loads(files[1].read_text())
    noise = [item | {"category_id": 5, "score": 1.0, "bbox": [n, 1, 9, 9]} for n, item in enumerate(results)]
    words = ["monitor", "--reference", files[1], "--predictions", written(tmp_path / "new.json", results + noise)]
    assert command(*words, "--window", 5)[0] == 1
    assert command(*words, "--window", 5, "--class-map", "5=")[0] == 0


@pytest.mark.parametrize("words", [("--class-map", "car"), ("--class-map", "a=b,c=d"), ("--image-size", "640")])
def test_a_malformed_option(files, command, words):
    status, _, error = command("monitor", "--reference", files[1], "--predictions", files[1], *words)
    assert status == 2 and error.startswith(f"error: {words[0]} is")


def with_another_class(results, first_id=0):
    """Classes counted from 0, and as many sure detections of one that the labels lack."""
    own = [
        item | {"image_id": item["image_id"] + first_id, "category_id": {3: 0, 7: 1}[item["category_id"]]}
        for item in results
    ]
    return own + [item | {"category_id": 50, "score": 1.0, "bbox": [n, 500, 9, 9]} for n, item in enumerate(own)]


@pytest.mark.parametrize("class_ids", [None, "from-0"])
def test_a_class_that_the_labels_lack_is_no_shift(class_ids):
    labels, results = scenes(40)
    found, unlabelled = with_another_class(results), with_another_class(results, first_id=1000)
    result = uqdet.evaluate(labels, found, shifted=unlabelled, analyses=["shift"], intervals=False, class_ids=class_ids)
    assert result.summary["ks_score"] == 0


def test_a_class_that_the_calibration_lacks_raises_no_alarm(tmp_path, command, caplog):
    labels, results = scenes(60)
    found = written(tmp_path / "found.json", with_another_class(results))
    uqdet.calibrate(labels, found, class_ids="from-0", out=tmp_path / "c.json")
    assert command("monitor", "--reference", tmp_path / "c.json", "--predictions", found, "--window", 5)[0] == 0
    assert f"{len(results)} detections of 50 are left out" in caplog.text


def test_one_command_does_not_replace_the_results_of_another(tmp_path):
    given = scenes(12)
    uqdet.review(*given, out=tmp_path)
    with pytest.raises(UqdetError, match="another uqdet command"):
        uqdet.evaluate(*given, out=tmp_path)
    assert (tmp_path / "queue.csv").exists()


def test_results_that_were_read_without_their_labels_are_still_checked(tmp_path, caplog):
    labels, results = scenes(20)
    named = [
        item | {"bbox": [x, y, x + w, y + h], "category_name": {3: "car", 7: "bus"}[item["category_id"]]}
        for item in results
        for x, y, w, h in [item["bbox"]]
    ]
    path = written(tmp_path / "corners.json", named)
    uqdet.review(labels, uqdet.read_predictions(path, box_format="xyxy"))
    assert "--box-format" not in caplog.text
    with pytest.raises(UqdetError, match="Give --box-format xyxy where these results are first read"):
        uqdet.review(labels, uqdet.read_predictions(path))


@pytest.mark.parametrize("by_name", [False, True])
def test_apply_follows_the_class_map_of_the_calibration(by_name):
    labels, results = scenes(20)
    bus = "bus" if by_name else 7
    if by_name:
        results = [item | {"category_name": {3: "car", 7: "bus"}[item["category_id"]]} for item in results]
    assert set(uqdet.apply(uqdet.calibrate(labels, results, class_map={bus: "car"}), results).rows["label"]) == {"car"}
    rows = uqdet.apply(uqdet.calibrate(labels, results, class_map={bus: None}), results).rows
    assert list(rows["calibrated_score"].isna()) == [item["category_id"] == 7 for item in results]


@pytest.mark.parametrize("class_ids", [None, "from-0"])
def test_apply_knows_the_id_of_a_class_that_the_calibration_never_saw_detected(class_ids):
    labels, results = scenes(20)
    results = [item | {"category_id": {3: 0, 7: 1}[item["category_id"]]} for item in results]
    fitted = uqdet.calibrate(labels, results, class_ids=class_ids)
    assert list(uqdet.apply(fitted, [results[0] | {"category_id": 2}]).rows["label"]) == ["tram"]


def test_yolo_text_without_labels_takes_its_sizes_from_the_images(tmp_path, calibration, command):
    (texts := tmp_path / "labels").mkdir()
    for name, size in {"a": (200, 100), "b": (100, 400)}.items():
        (texts / f"{name}.txt").write_text("1 0.5 0.5 0.2 0.2 0.9")
        Image.new("RGB", size).save(tmp_path / f"{name}.png")
    calibration.save(fitted := tmp_path / "c.json")
    words = ["--images", tmp_path, "--class-ids", "from-0", "--out", out := tmp_path / "out.csv"]
    assert command("apply", fitted, texts, *words)[0] == 0
    for rows in (pd.read_csv(out), uqdet.review(None, texts, images=tmp_path)):
        assert rows[["x2", "y2"]].round().to_numpy().tolist() == [[120, 60], [60, 240]]


def test_apply_reads_a_csvs_numbers_as_ids_where_classes_are_named_by_digits(tmp_path):
    labels, results = scenes(20)
    labels["categories"] = [{"id": 3, "name": "1"}, {"id": 7, "name": "0"}]
    lines = [
        f"{item['image_id']},{int(item['category_id'] == 7)},{x},{y},{x + w},{y + h},{item['score']}"
        for item in results
        for x, y, w, h in [item["bbox"]]
    ]
    (path := tmp_path / "in.csv").write_text("\n".join(["image,label,x1,y1,x2,y2,score", *lines]))
    rows = uqdet.apply(uqdet.calibrate(labels, path, class_ids="from-0"), path).rows
    assert list(rows["label"] == "1") == [item["category_id"] == 3 for item in results]
