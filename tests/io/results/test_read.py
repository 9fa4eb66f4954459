import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.data import writers
from tests.data.writers import random_labels, write_json
from uqdet.core.errors import UqdetError
from uqdet.io.labels.read import read_labels
from uqdet.io.read import read_predictions

TRUTH = random_labels(size=(640, 480))
CORNERS = ["x1", "y1", "x2", "y2"]
HEADER = "image,label,x1,y1,x2,y2,score"


@pytest.fixture
def labels(tmp_path):
    return read_labels(write_json(tmp_path / "labels.json", writers.coco_content(TRUTH)))


@pytest.fixture
def results():
    """A perfect detector's, in COCO's format."""
    annotations = writers.coco_content(TRUTH)["annotations"]
    return [{key: item[key] for key in ("image_id", "category_id", "bbox")} | {"score": 0.9} for item in annotations]


@pytest.fixture
def read(tmp_path, labels):
    return lambda content, **options: read_predictions(write_json(tmp_path / "p.json", content), labels, **options)


def assert_perfect(detections):
    assert detections.rows[["image", "label"]].to_dict("list") == TRUTH.boxes[["image", "label"]].to_dict("list")
    assert detections.boxes == pytest.approx(TRUTH.boxes[CORNERS].to_numpy())
    assert list(detections.frames["image"]) == list(TRUTH.frames["image"])


def test_coco_results_by_the_labels_ids(read, results):
    assert_perfect(read(results))
    assert_perfect(read([item | {"image_id": str(item["image_id"]), "score": "0.9"} for item in results]))
    assert len(read(results, frames="named").frames) == 11
    assert read(results).box_variance() is None


def test_scalabel_with_names_of_another_generation(read):
    frames = [frame for _, frame in writers.bdd_frames(TRUTH, writers.NAMES_2020)]
    for item in (item for frame in frames for item in frame["labels"]):
        item["score"] = 0.5
    frames[0]["labels"].append(frames[0]["labels"][0] | {"category": "traffic sign"})
    assert_perfect(read([*frames, frames[1]]))
    with pytest.raises(UqdetError, match=r"f0001\.jpg appears twice"):
        read([*frames, frames[1] | {"labels": []}])


def test_no_detections_leave_every_object_missed(read):
    detections = read([])
    assert (len(detections.rows), len(detections.frames)) == (0, 12)


def test_predictions_on_one_part_are_not_blamed_for_the_other(tmp_path):
    labels = read_labels(writers.write_bdd(TRUTH, tmp_path / "bdd"))
    (tmp_path / "p.csv").write_text(f"{HEADER}\nf0002.jpg,car,1,2,30,40,0.5\n")
    assert list(read_predictions(tmp_path / "p.csv", labels).frames["image"]) == ["f0002", "f0005", "f0008", "f0011"]


def test_standard_deviations_and_family(read, results):
    detections = read(
        [item | {"bbox_std": [1, 2, 3, 4], "bbox_family": "Laplace", "score_var": 0.01} for item in results]
    )
    assert detections.box_variance()[0].tolist() == [1, 4, 9, 16]
    assert (detections.provenance.box_family, detections.rows["score_var"][0]) == ("laplace", 0.01)


def test_probdet_covariance_is_over_position_and_size(read, results):
    factor = np.random.default_rng(0).normal(size=(4, 4))
    of_corners = factor @ factor.T
    to_xywh = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [-1, 0, 1, 0], [0, -1, 0, 1]])
    detections = read([item | {"bbox_covar": (to_xywh @ of_corners @ to_xywh.T).tolist()} for item in results])
    assert detections.box_variance()[0] == pytest.approx(np.diag(of_corners))
    assert detections.provenance.box_family == "gaussian"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 7}, "detection 3: image_id 7 is not an image of the labels"),
        ({"file_name": "other.jpg"}, "1 of its .* images are not in the labels, such as other.jpg"),
        ({"score": float("nan")}, "detection 3: score is nan"),
        ({"score": 87}, "detection 3: the score 87 looks like percent"),
        ({"score": -2.5}, "detection 3: the score is not from 0 to 1"),
        ({"bbox": [9, 9, -5, 5]}, "detection 3: the box has a negative width"),
        ({"bbox": [9, 9, 5]}, "detection 3: bbox is"),
        ({"bbox_std": [1, 1, 1, 1]}, "detection 1: box_var_left is missing"),
        ({"bbox_std": [1, 1, 1, -1]}, "detection 3: bbox_std is negative"),
        ({"bbox_family": "cauchy"}, "must be laplace, gaussian, logistic"),
    ],
)
def test_one_bad_detection_is_named(read, results, change, message):
    results[2] |= change
    with pytest.raises(UqdetError, match=rf"p\.json.*{message}"):
        read(results)


@pytest.mark.parametrize("value", [5, 0.51])
def test_a_variance_that_no_score_can_have(read, results, value):
    results = [item | {"score_var": 0.25} for item in results]
    results[2]["score_var"] = value
    with pytest.raises(UqdetError, match=rf"detection 3: score_var is {value}, and must be from 0 to 0\.5"):
        read(results)


def test_classes_can_be_mapped_or_left_out(read, results):
    extra = results[0] | {"category_name": "zebra"}
    results[0]["category_name"] = "cycle"
    assert_perfect(read([*results, extra], class_map={"cycle": "bike", "zebra": None}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_csv_from_a_european_spreadsheet(tmp_path, encoding):
    lines = [
        "sep=;",
        "Image; Label ;X1;Y1;X2;Y2;Score;note;Score Var;",
        "",
        "é 1.jpg;NA;1,5;2;30,25;40;0,5;good;0,1;",
        ";;;;;;;;",
    ]
    (tmp_path / "p.csv").write_bytes("\r\n".join(lines).encode(encoding))
    rows = read_predictions(tmp_path / "p.csv").rows
    assert list(rows) == [*HEADER.split(","), "score_var"]
    assert rows.to_numpy().tolist() == [["é 1.jpg", "NA", 1.5, 2, 30.25, 40, 0.5, 0.1]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a,car,1,2,30", "line 3: y2 is not a finite number"),
        ("a,car,1,2,30,40,NaN", "line 3: score is not a finite number"),
        ("a,car,1,2,30,40,50%", "line 3: score is '50%'"),
        ("a,,1,2,30,40,0.5", "line 3: label is empty"),
        ("a,car,1,2,30,40,0,5", "Expected 7 fields in line 3"),
        ('a,car,1,2,"1,030",40,0.5', "may group thousands"),
    ],
)
def test_a_bad_csv_line_is_named(tmp_path, line, message):
    (tmp_path / "p.csv").write_text(f"{HEADER}\na,car,1,2,30,40,0.5\n{line}\n")
    with pytest.raises(UqdetError, match=message):
        read_predictions(tmp_path / "p.csv")


@pytest.mark.slow
def test_the_official_evaluation_case_comes_out_exactly(shared_data, tmp_path):
    folder = shared_data / "label-formats" / "scalabel-eval"
    labels = read_labels(folder / "labels.json")
    detections = read_predictions(folder / "predictions.json", labels)
    assert (len(labels.boxes), labels.boxes["ignore"].sum(), len(detections.rows)) == (3241, 132, 5372)

    labels.frames[["width", "height"]] = 1280, 720
    truth = COCO(write_json(tmp_path / "coco.json", writers.coco_content(labels) | {"info": {}}))
    found = type(labels)(labels.frames, detections.rows.assign(ignore=False), labels.classes)
    scores = detections.rows.sort_values("image", kind="stable")["score"]
    results = [item | {"score": s} for item, s in zip(writers.coco_content(found)["annotations"], scores, strict=True)]
    evaluation = COCOeval(truth, truth.loadRes(json.loads(json.dumps(results))), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    official = [0.34029393, 0.55323900, 0.34938734, 0.20916248, 0.48436465, 0.64285305]
    assert evaluation.stats[:6] == pytest.approx(official, abs=1e-7)

    empty = read_predictions(folder / "predictions_empty.json", labels)
    assert (len(empty.rows), len(empty.frames)) == (0, 202)


def test_exact_copies_are_read_once(read, results, tmp_path, caplog):
    assert_perfect(read(results + results))
    assert f"copies of another detection are left out: {len(results)}." in caplog.text
    (tmp_path / "p.csv").write_text("\n".join([HEADER, *["a,car,1,1,9,9,0.5"] * 3, "a,car,1,1,9,9,0.4"]))
    assert list(read_predictions(tmp_path / "p.csv").rows["score"]) == [0.5, 0.4]
