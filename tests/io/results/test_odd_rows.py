"""A few odd rows are scored as pycocotools scores them, in any format. Many are refused."""

import json
import math

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import uqdet
from tests.data import writers
from tests.data.writers import write_json
from uqdet.io.read import read

SIZE = (640, 480)


@pytest.fixture(scope="module")
def truth():
    return writers.coco_content(writers.random_labels(frames=40, size=SIZE)) | {"info": {}}


@pytest.fixture
def results(truth):
    rng = np.random.default_rng(0)
    return [
        {"image_id": each["image_id"], "category_id": each["category_id"], "score": rng.uniform(0.1, 0.9)}
        | {"bbox": (each["bbox"] * rng.uniform(0.97, 1.03, 4)).tolist()}
        for each in truth["annotations"]
    ]


def official_ap(truth, results):
    coco = COCO()
    coco.dataset = json.loads(json.dumps(truth))
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(json.loads(json.dumps(results))), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation.stats[0]


def summary(labels, results):
    return uqdet.evaluate(labels, results, analyses=["accuracy"], intervals=False).summary


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"bbox": [50, 50, -3, 20], "score": 0.99}, "odd rows are left out: 1 of"),
        ({"bbox": [50, 50, -3, -20], "score": 0.99}, "negative width and height count as empty: 1 of"),
        ({"score": 87}, "scores above 1 count as 1"),
        ({"score": -0.01}, "scores below 0 count as 0"),
    ],
)
def test_one_odd_row_gives_the_ap_of_pycocotools(truth, results, change, told, caplog):
    results[2] |= change
    assert summary(truth, results)["coco_ap"] == pytest.approx(official_ap(truth, results), abs=1e-9)
    assert told in caplog.text and "first: detection 3" in caplog.text


def test_fused_scores_keep_their_order(truth, results):
    fused = [each | {"score": 1.4 * each["score"]} for each in results]
    assert summary(truth, fused)["coco_ap"] == pytest.approx(official_ap(truth, results), abs=1e-9)


def test_percent_is_refused_even_if_few_scores_pass_1(truth, results):
    for each, score in zip(results, (1.5, 40, 93), strict=False):
        each["score"] = score
    with pytest.raises(uqdet.UqdetError, match="93 looks like percent"):
        read(truth, results)


def as_json(folder, good, odd):
    entry = {"file_name": "a", "category_name": "car", "bbox": [1, 2, 30, 40]}
    entries = [entry | {"score": score} for score in good]
    return write_json(folder / "r.json", [entry | {"score": 0.5, "bbox": [math.nan] * 4}] * odd + entries)


def as_text(name, header, line, broken):
    def write(folder, good, odd):
        (folder / name).write_text("\n".join([*header, *[broken] * odd, *map(line.format, good)]))
        return folder / name

    return write


@pytest.mark.parametrize(
    "write",
    [
        as_json,
        as_text("r.csv", ["image,label,x1,y1,x2,y2,score"], "a,car,1,2,30,40,{}", "a,car,1,2,#DIV/0!,40,0.5"),
        as_text("r.csv", ["image,label,x1,y1,x2,y2,score"], "a,car,1,2,30,40,{}", "a,,1,2,30,40,0.5"),
        as_text("a.txt", [], "0 0.5 0.5 0.1 0.1 {}", "0 0.5 nan 0.1 0.1 0.5"),
        as_text("a.txt", [], "0 0.5 0.5 0.1 0.1 {}", "0 0.5 0.5 -0.1 0.1 0.5"),
        as_text("comp4_det_test_car.txt", [], "a {} 1 2 30 40", "a 0.5 1 2"),
    ],
)
def test_a_few_odd_rows_are_left_out_and_many_are_refused(write, tmp_path):
    scores = np.linspace(0.1, 0.9, 100).tolist()
    reading = read(None, write(tmp_path, scores, 3), image_size=SIZE)
    assert reading.detections.rows["score"].tolist() == pytest.approx(scores)
    assert "odd rows are left out: 3 of 103" in reading.remarks[0]
    with pytest.raises(uqdet.UqdetError, match="10 of 110 rows are odd"):
        read(None, write(tmp_path, scores, 10), image_size=SIZE)


@pytest.mark.parametrize(("edge", "start"), [(0, 10), (1, 11)])
def test_voc_results_are_shifted_unless_the_labels_keep_vocs_numbers(tmp_path, edge, start):
    (tmp_path / "a.txt").write_text("car 0.9 11 11 40 40")
    labels = uqdet.Labels.from_arrays([[edge, edge, 9, 9], [edge, 50, 9, 70], [10, 10, 40, 40]], ["car"] * 3, "a")
    for results in (tmp_path, uqdet.read_predictions(tmp_path)):
        assert uqdet.read_predictions(results, labels).boxes.tolist() == [[start, start, 40, 40]]


@pytest.mark.slow
def test_yolov3_on_voc_gets_the_official_ap(shared_data, caplog):
    found = summary(shared_data / "voc07" / "labels.json", shared_data / "voc07" / "yolov3.zip")
    assert (found["map50"], found["coco_ap"]) == pytest.approx((0.6862, 0.3229), abs=0.002)
    assert "odd rows are left out: 3 of 87,765" in caplog.text


def from_arrays(results):
    boxes = np.array([each["bbox"] for each in results])
    columns = ([each[name] for each in results] for name in ("score", "category_id", "image_id"))
    return uqdet.Detections.from_arrays(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), *columns)


@pytest.mark.parametrize(
    "change", [{"bbox": [50, 50, -3, 20], "score": 0.99}, {"bbox": [50, 50, -3, -20], "score": 0.99}, {"score": 1.2}]
)
def test_from_arrays_takes_an_odd_row_as_pycocotools_does(truth, results, change, caplog):
    results[2] |= change
    found = from_arrays(results)
    assert "first: row 3" in caplog.text
    assert summary(truth, found)["coco_ap"] == pytest.approx(official_ap(truth, results), abs=1e-9)


@pytest.mark.parametrize("form", [list, from_arrays])
@pytest.mark.parametrize("change", [{"category_id": None}, {"category_id": math.nan}, {"score": math.inf}])
def test_a_row_without_a_class_or_a_score_is_left_out(truth, results, change, form, caplog):
    found = form([results[0] | change, *results[1:]])
    assert summary(truth, found)["coco_ap"] == pytest.approx(official_ap(truth, results[1:]), abs=1e-9)
    assert "odd rows are left out: 1 of" in caplog.text
    with pytest.raises(uqdet.UqdetError, match="rows are odd"):
        read(truth, form([each | change for each in results]))


def test_labels_from_arrays_take_a_few_odd_rows(caplog):
    boxes = [[10, 10, 50, 40]] * 60 + [[50, 10, 10, 40], [10, 10, math.nan, 40]]
    labels = uqdet.Labels.from_arrays(boxes, ["car"] * 62, "a")
    assert labels.boxes[["x1", "x2"]].to_numpy().tolist() == [[10, 50]] * 61
    assert "odd rows are left out: 1 of 62" in caplog.text and "put in order: 1" in caplog.text


def test_apply_takes_a_frame_whose_fused_scores_mostly_pass_1(truth, results):
    fused = [each | {"score": 1.4 * each["score"]} for each in results]
    calibrator = uqdet.calibrate(truth, fused + [each | {"bbox": [1, 1, 5, 5], "score": 0.3} for each in results])
    best = sorted(fused, key=lambda each: each["score"])[-3:]
    assert uqdet.apply(calibrator, best, min_score=0).rows["calibrated_score"].min() > 0.5
