import numpy as np
import pandas as pd
import pytest
from PIL import Image

import uqdet
from tests.analysis.cases import box, split_of
from tests.api.deploy.scenes import scenes, written
from uqdet.analysis.review.label_errors import match_tables
from uqdet.core.boxes import CORNERS


def with_case(objects, detections):
    """Sixty ordinary frames, and one more with these (category, bbox) and (category, bbox, score)."""
    labels, results = scenes(60)
    labels["images"].append({"id": 99, "file_name": "<b>case.jpg"})
    labels["annotations"] += [{"image_id": 99, "category_id": kind, "bbox": bbox} for kind, bbox in objects]
    return labels, results + [{"image_id": 99, "category_id": k, "bbox": b, "score": s} for k, b, s in detections]


def at(slot, shift=0):
    return [300 * slot + 50 + shift, 50, 100, 100]


def test_the_kinds_are_told_apart_and_label_errors_come_first():
    objects = [(7, at(1)), (3, at(2, 45)), (3, at(3)), (3, at(5)), (3, at(6, 25)), (3, at(7)), (3, at(7, 1))]
    sure = [(3, at(slot), 0.999) for slot in (0, 1, 2, 3, 6, 7)]
    queue = uqdet.review(*with_case(objects, [*sure, (3, at(3, 20), 0.05), (3, at(4), 0.05)]))
    assert queue["probability"].is_monotonic_decreasing
    case = queue[queue["image"] == "<b>case"].assign(slot=lambda rows: rows["x1"] // 300).set_index("slot").sort_index()
    kinds = ["missing_label", "wrong_class", "loose_box", "duplicate", "false_alarm", "missed_object"]
    assert list(case["kind"]) == [*kinds, "loose_box", "duplicate"]
    assert case["probability"][[0, 1, 2, 6, 7]].min() > 5 * case["probability"][[3, 4]].max()
    assert case.loc[1, ["predicted", "labelled", *CORNERS]].tolist() == ["car", "bus", 350, 50, 450, 150]


def test_the_page_has_crops_and_escapes_names(command, tmp_path):
    labels, results = with_case([], [(3, at(0), 0.9999)])
    (tmp_path / "images").mkdir()
    Image.new("RGB", (400, 200)).save(tmp_path / "images/<b>case.jpg")
    files = ["--labels", written(tmp_path / "l.json", labels), "--predictions", written(tmp_path / "r.json", results)]
    arguments = ["review", *files, "--images", tmp_path / "images", "--out", tmp_path / "out"]
    assert command(*arguments)[0] == command(*arguments)[0] == 0
    page, queue = (tmp_path / "out/index.html").read_text(), pd.read_csv(tmp_path / "out/queue.csv", dtype="str")
    assert page.count("data:image/jpeg") == 1 and "&lt;b&gt;case" in page and "<b>case" not in page
    assert "60 frames have no image" in page and "0001" in set(queue["image"])

    queue.assign(verdict="fixed").to_csv(tmp_path / "out/queue.csv", index=False)
    status, _, error = command(*arguments)
    assert status == 2 and "queue.csv would be overwritten" in error


def test_without_labels_the_least_sure_frame_comes_first(tmp_path):
    results = [{"image_id": n, "category_id": 3, "bbox": at(n), "score": s} for n, s in ((1, 0.99), (2, 0.5), (3, 0.8))]
    queue = uqdet.review(None, results, out=tmp_path)
    assert queue[["image", "x1"]].to_numpy().tolist() == [["2", 650], ["3", 950], ["1", 350]]
    assert "Frames to label" in (tmp_path / "index.html").read_text()


@pytest.mark.parametrize(
    ("objects", "found", "kinds"), [(1, 0, ["missed_object"]), (0, 1, ["missing_label"]), (1, 1, [])]
)
def test_a_single_frame_gets_a_queue_and_a_warning(tmp_path, caplog, objects, found, kinds):
    split = split_of([("a", "car", box(1))] * objects, [("a", "car", box(1), 0.9)] * found)
    assert list(uqdet.review(split.labels, split.detections, out=tmp_path)["kind"]) == kinds
    assert "rough guesses" in caplog.text


def test_the_match_tables_say_what_each_mistake_is_nearest_to():
    objects = [("a", "car", box(0)), ("a", "bus", box(1)), ("a", "car", box(2))]
    found = [("a", "car", box(0), 0.9), ("a", "car", box(1, 8), 0.8), ("a", "car", box(5), 0.7)]
    detections, missed = match_tables(split_of(objects, found))
    np.testing.assert_allclose(detections["best_iou"], [np.nan, 0.64, 0])
    assert detections["best_label"].fillna("").tolist() == ["", "bus", ""]
    assert missed[["label", "best_iou"]].to_numpy().tolist() == [["bus", 0.64], ["car", 0]]
    assert missed.loc[0, ["best_label", "best_score"]].tolist() == ["car", 0.8]
