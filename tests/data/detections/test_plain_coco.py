"""The fast reader of COCO results gives what the full one gives, or leaves the file to it."""

import json

import pandas as pd
import pytest

from uqdet.io.results import coco
from uqdet.io.results.coco import plain_rows
from uqdet.io.results.parse import parse_file

PLAIN = [
    {"image_id": 7, "category_id": "003", "bbox": [1, 2.5, 3e1, 4], "score": 1, "segmentation": [[1, 2]]},
    {"image_id": " 007.jpg", "category_id": 3, "bbox": [0.1, 0.2, 0.7, 1 / 3], "score": 0.25, "bbox_std": None},
    {"image_id": "7", "category_id": 2**70, "bbox": [-1, 0, 0, 0], "score": 1e-9},
]


def test_both_readers_give_the_same(tmp_path, monkeypatch):
    (path := tmp_path / "results.json").write_text(json.dumps(PLAIN))
    assert plain_rows(path.read_bytes()) is not None
    fast = parse_file(path)
    monkeypatch.setattr(coco, "plain_rows", lambda _: None)
    full = parse_file(path)
    pd.testing.assert_frame_equal(fast.rows, full.rows, check_exact=True)
    pd.testing.assert_frame_equal(fast.frames, full.frames)
    assert (fast.image_is_id.tolist(), fast.label_is_id.tolist()) == ([True] * 3, [True] * 3)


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
    assert plain_rows(json.dumps([*PLAIN, PLAIN[0] | change]).encode()) is None
