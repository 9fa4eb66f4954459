"""Results as other tools write them."""

import json
import os
import shlex

import pytest

from tests.analysis.simulate import QUICK
from tests.data import writers
from tests.data.writers import write_json, zipped
from tests.io.labels.test_tools import write
from tests.io.test_checks import TRUTH, assert_perfect
from uqdet.analysis.matching.average_precision import class_aps, coco_metrics
from uqdet.core.errors import UqdetError
from uqdet.io.labels.read import read_labels
from uqdet.io.read import read_predictions
from uqdet.metrics.average_precision import mean_ap
from uqdet.metrics.matched import MatchedDetections

LINES = {
    "yolo": lambda box: (
        f"{TRUTH.classes.index(box.label)} {(box.x1 + box.x2) / 1280} {(box.y1 + box.y2) / 960} "
        f"{(box.x2 - box.x1) / 640} {(box.y2 - box.y1) / 480} 0.9"
    ),
    "tracked": lambda box: f"{LINES['yolo'](box)} 17",
    "voc": lambda box: f"{box.label} 0.9 {box.x1 + 1} {box.y1 + 1} {box.x2} {box.y2}",
    "kitti": lambda box: f"{box.label} -1 -1 -10 {box.x1} {box.y1} {box.x2} {box.y2} -1 -1 -1 -9 -9 -9 -10 0.9",
}


def matched(labels, predictions):
    labels = read_labels(labels)
    return MatchedDetections("test", read_predictions(predictions, labels), labels, QUICK)


def map50(split):
    return mean_ap(class_aps(split, split.match).values()).value


@pytest.mark.parametrize("format", LINES)
def test_a_text_file_per_image(tmp_path, format):
    labels = read_labels(writers.write_coco(TRUTH, tmp_path / "coco"))  # whose ids are not YOLO's
    for image, boxes in TRUTH.boxes.groupby("image"):
        write(tmp_path / "run" / "labels" / f"{image}.txt", "\n".join(map(LINES[format], boxes.itertuples())))
    for path in (tmp_path / "run" / "labels", zipped(tmp_path / "run")):
        assert_perfect(detections := read_predictions(path, labels))
        assert len(detections.frames) == 12


def test_the_voc_devkits_file_per_class(tmp_path):
    write(tmp_path / "comp4_det_val_traffic_light.txt", "000012 0.5 11 21 30 40\n")
    assert read_predictions(tmp_path).rows.to_numpy().tolist() == [["000012", "traffic_light", 10, 20, 30, 40, 0.5]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.5 0.5 0.2 0.2", "line 1: .*save_conf=True"),
        ("0 0.1 0.1 0.5 0.1 0.3 0.6", "line 1: .*save_conf=True"),
        ("0 0.5 0.5 0.2 0.2 0.9", "Give --image-size"),
        ("0 50 50 20 20 0.9", "--box-scale pixels"),
    ],
)
def test_yolo_text_that_lacks_something(tmp_path, line, message):
    with pytest.raises(UqdetError, match=message):
        read_predictions(write(tmp_path / "a.txt", line).parent)


@pytest.mark.parametrize("key", ["box2d", "bbox"])
def test_a_flat_bdd100k_submission(tmp_path, key):
    results = [
        {"name": f"{box.image}.jpg", "timestamp": 10000, "category": box.label, "score": 0.9}
        | {key: [box.x1, box.y1, box.x2 - 1, box.y2 - 1]}
        for box in TRUTH.boxes.itertuples()
    ]
    assert_perfect(read_predictions(write_json(tmp_path / "p.json", results), TRUTH))


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("p.json", [{"name": "car", "class": 2, "confidence": 0.9, "box": {}}], "Ultralytics"),
        ("p.json", {"predictions": []}, "Roboflow"),
        ("p.json", [{"frame_id": 1, "filename": "a.jpg", "objects": []}], "Darknet"),
        ("p.pkl", [], "a pickle"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, content, format):
    with pytest.raises(UqdetError, match=f"{name} is {format}.*Give COCO results"):
        read_predictions(write_json(tmp_path / name, content))


@pytest.mark.parametrize(
    ("content", "message"),
    [({"labels": [], "scores": [], "bboxes": []}, "a.json is mmdetection's"), ([], "such as .*a.json")],
)
def test_a_folder_of_json_results_is_explained(tmp_path, content, message):
    with pytest.raises(UqdetError, match=message):
        read_predictions(write_json(tmp_path / "a.json", content).parent)


@pytest.mark.parametrize(("second", "expected"), [("Car,200", 1), ("Van,400", 1), ("Car,400", 0.5)])
def test_kitti_excuses_a_car_on_a_van_but_not_on_misc(tmp_path, second, expected):
    objects = {"Car": 10, "Van": 200, "Misc": 400}
    write(
        tmp_path / "label_2/0.txt", "".join(f"{k} 0 0 0 {x} 9 {x + 80} 90 1 1 1 1 1 1 0\n" for k, x in objects.items())
    )
    rows = f"0,Car,10,9,90,90,0.8\n0,{second},9,{int(second[4:]) + 80},90,0.9\n"
    assert (
        map50(matched(tmp_path / "label_2", write(tmp_path / "p.csv", f"image,label,x1,y1,x2,y2,score\n{rows}")))
        == expected
    )


def test_the_published_voc_figure(shared_data):
    folder = shared_data / "label-formats" / "voc"
    assert map50(matched(folder / "Annotations", folder / "detections")) == pytest.approx(0.8958, abs=5e-5)


@pytest.mark.slow
def test_the_reported_cases(shared_data, caplog):
    cases = sorted(shared_data.parent.glob("cases/*/case.json"))
    if not cases:
        pytest.skip("the cases are not at ../shared/cases")
    for path in cases:
        case = json.loads(path.read_text())
        words = shlex.split(case["command"])
        caplog.clear()
        try:
            split = matched(*(path.parent / words[words.index(flag) + 1] for flag in ("--labels", "--predictions")))
        except UqdetError as error:
            assert case["or_refusal_naming"] in str(error).replace(f"{path.parent}{os.sep}", ""), path
            continue
        ((metric, expected),) = case["summary"].items()
        value = map50(split) if metric == "map50" else coco_metrics(split)[metric].value
        if value != pytest.approx(expected, abs=1e-4):
            assert case["or_warning_naming"] in caplog.text.replace(str(path.parent), ""), path
