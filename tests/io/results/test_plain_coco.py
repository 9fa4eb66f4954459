"""The fast reader of COCO results gives what the full one gives, or leaves the file to it."""

import json

import pandas as pd
import pytest

from uqdet.io.jsonfile import JsonFile, JsonInMemory
from uqdet.io.read import read_predictions
from uqdet.io.results.coco import read_coco, read_plain_coco

PLAIN = [
    {"image_id": 7, "category_id": "003", "bbox": [1, 2.5, 3e1, 4], "score": 1, "segmentation": [[1, 2]]},
    {"image_id": " 007.jpg", "category_id": 3, "bbox": [0.1, 0.2, 0.7, 1 / 3], "score": 0.25, "bbox_std": None},
    {"image_id": "7", "category_id": 2**70, "bbox": [-1, 0, 0, 0], "score": 1e-9},
]


def as_file(results):
    return JsonFile(JsonInMemory(results, "results"), "results")


def test_both_readers_give_the_same():
    fast, full = read_plain_coco(as_file(PLAIN)), read_coco(as_file(PLAIN), None)
    pd.testing.assert_frame_equal(fast.rows, full.rows, check_exact=True)
    pd.testing.assert_frame_equal(fast.frames, full.frames)
    assert fast.origin == full.origin and (fast.origin.image_ids, fast.origin.class_ids) == (True, "coco")


@pytest.mark.parametrize("fields", [["file_name"], ["category_name"], ["file_name", "category_name"]])
def test_both_readers_give_the_same_names(fields):
    named = [each | dict.fromkeys(fields, name) for each, name in zip(PLAIN, ["a.jpg", " a.jpg", "07ä"], strict=True)]
    fast, full = read_plain_coco(as_file(named)), read_coco(as_file(named), None)
    pd.testing.assert_frame_equal(fast.rows, full.rows, check_exact=True)
    pd.testing.assert_frame_equal(fast.frames, full.frames)
    assert fast.origin == full.origin


@pytest.mark.parametrize("names", [["3"] * 9, [""] * 9, ["car"] * 8 + [None], [None] * 8 + ["car"]])
def test_names_that_are_numbers_or_absent_are_left_to_the_full_reader(names, monkeypatch):
    monkeypatch.setattr("uqdet.io.jsonfile.BATCH_BYTES", 50)
    assert read_plain_coco(as_file([PLAIN[1] | {"category_name": name} for name in names])) is None


def test_a_plain_file_is_parsed_once(tmp_path, monkeypatch):
    (path := tmp_path / "results.json").write_text(json.dumps(PLAIN))
    monkeypatch.delattr(json, "loads")
    assert len(read_predictions(path)) == 3


@pytest.mark.parametrize(
    "change",
    [
        *({name: "x"} for name in ("file_name", "category_name", "category", "bbox_family")),
        {"score_var": 0.1},
        {"bbox_std": [1, 1, 1, 1]},
        {"bbox_covar": [[1] * 4] * 4},
        {"attributes": {"rotation": 30}},
        {"image_id": True},
        {"image_id": " "},
        {"score": float("nan")},
        {"bbox": [1, 2, 3]},
    ],
)
def test_whatever_else_a_detection_says_is_left_to_the_full_reader(change):
    assert read_plain_coco(as_file([*PLAIN, PLAIN[0] | change])) is None


@pytest.mark.parametrize("more", [{}, {"segmentation": {"size": [1, 1]}}, {"parts": [{}, {}]}, {"note": "}, {"}])
def test_a_file_of_several_batches_loses_no_row(more, monkeypatch):
    monkeypatch.setattr("uqdet.io.jsonfile.BATCH_BYTES", 300)
    results = [more | {"image_id": n, "category_id": 1, "bbox": [n, 2, 3, 4], "score": 0.5} for n in range(99)]
    assert read_predictions(results).boxes[:, 0].tolist() == list(range(99))
