"""Results with more or other columns than a box give the box around their shape, and keep their tracks."""

import gzip
import json
import math

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from tests.data.writers import write_json
from uqdet.core.errors import UqdetError
from uqdet.io.read import read_predictions

RNG = np.random.default_rng(0)
COUNT = 30
SIZES = RNG.uniform(0.05, 0.4, (COUNT, 2))
CENTRES = SIZES / 2 + RNG.random((COUNT, 2)) * (1 - SIZES)
SCORES = RNG.uniform(0.1, 0.9, COUNT).round(4)
CORNERS = np.hstack([CENTRES - SIZES / 2, CENTRES + SIZES / 2])


def box(centre, size, rng):
    return [*centre, *size]


def polygon(corners):
    """It touches each side of the box. Without `corners`, their number varies."""

    def shape(centre, size, rng):
        angles = np.sort([*np.arange(4) * np.pi / 2, *rng.uniform(0, 2 * np.pi, (corners or rng.integers(5, 30)) - 4)])
        return (centre + size / 2 * np.c_[np.cos(angles), np.sin(angles)]).ravel()

    return shape


def pose(count, width):
    def shape(centre, size, rng):
        points = np.c_[centre + size * rng.uniform(-0.5, 0.5, (count, 2)), rng.random(count)]
        return [*centre, *size, *points[:, :width].ravel()]

    return shape


SHAPES = {
    "box": box,
    "mask": polygon(None),
    "rotated box": polygon(4),
    "octagon": polygon(8),
    "17 keypoints with confidences": pose(17, 3),
    "4 keypoints with confidences": pose(4, 3),
    "4 keypoints": pose(4, 2),
    "21 keypoints": pose(21, 2),
}


def read_text(folder, shape, confidence=True, tracked=False):
    rng, lines = np.random.default_rng(1), []
    for track, (centre, size, score) in enumerate(zip(CENTRES, SIZES, SCORES, strict=True), start=1):
        fields = [0, *shape(centre, size, rng), *([score] if confidence else []), *([track] if tracked else [])]
        lines.append(" ".join(f"{field:g}" for field in fields))
    (folder / "a.txt").write_text("\n".join(lines))
    return read_predictions(folder, image_size=(100, 100))


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_ultralytics_text_of_any_task(tmp_path, shape, tracked):
    found = read_text(tmp_path, SHAPES[shape], tracked=tracked)
    assert found.boxes == pytest.approx(100 * CORNERS, abs=1e-3)
    assert found.rows["score"].tolist() == SCORES.tolist()
    assert list(found.rows.get("track_id", [])) == (list(range(1, COUNT + 1)) if tracked else [])
    with pytest.raises(UqdetError, match="save_conf=True"):
        read_text(tmp_path, SHAPES[shape], confidence=False, tracked=tracked)


def test_the_box_around_a_mask_is_that_of_pycocotools():
    rng = np.random.default_rng(2)
    masks = np.asfortranarray(rng.random((40, 70, 60)) < np.geomspace(0.0003, 0.5, 60), np.uint8)
    codes = coco_mask.encode(masks)
    results = [
        {"image_id": number, "category_id": 1, "score": 0.5, "segmentation": code | {"counts": code["counts"].decode()}}
        for number, code in enumerate(codes)
    ]
    x, y, width, height = coco_mask.toBbox(codes).T
    assert read_predictions(results).boxes.tolist() == np.c_[x, y, x + width, y + height].tolist()
    as_encoded = [each | {"segmentation": code} for each, code in zip(results, codes, strict=True)]
    assert len(read_predictions(as_encoded)) == 60


@pytest.mark.parametrize(
    "shape",
    [
        {"segmentation": [[10, 20, 14, 20, 12, 22], [11, 21, 13, 26, 12, 22]], "bbox": [0, 0, 0, 0]},
        {"segmentation": {"size": [30, 20], "counts": [320, 6, 84, 1, 189]}},
        {"rbox": [12, 23, 6, 4, math.pi / 2]},
    ],
)
def test_a_coco_result_without_a_box(shape):
    found = read_predictions([{"image_id": 1, "category_id": 1, "score": 0.5} | shape])
    assert found.boxes == pytest.approx(np.array([[10, 20, 14, 26]]))


@pytest.mark.parametrize("more", [{}, {"file_name": "a.jpg"}])
def test_coco_results_keep_their_tracks(more):
    entry = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40]} | more
    found = read_predictions([entry | {"score": 0.5}, entry | {"score": 0.6, "track_id": 7}])
    assert found.rows["track_id"].tolist() == pytest.approx([math.nan, 7], nan_ok=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.json", json.dumps([{"image_id": 1, "category_id": 1, "bbox": [10, 20, 20, 20], "score": 0.5}])),
        ("r.csv", "image,label,x1,y1,x2,y2,score\na,car,10,20,30,40,0.5"),
        ("a.txt", "0 0.2 0.3 0.2 0.2 0.5"),
    ],
)
def test_gzipped_results(tmp_path, name, text):
    (path := tmp_path / f"{name}.gz").write_bytes(packed := gzip.compress(text.encode()))
    assert read_predictions(path, image_size=(100, 100)).boxes == pytest.approx(np.array([[10, 20, 30, 40]]))
    path.write_bytes(packed[:-12])
    with pytest.raises(UqdetError, match="damaged"):
        read_predictions(path, image_size=(100, 100))


@pytest.mark.parametrize("field", ["image_id", "category_id", "file_name", "category_name"])
@pytest.mark.parametrize("value", ["\ud800", "9" * 5000])
def test_a_name_that_is_none_gets_a_message(tmp_path, field, value):
    entry = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40], "score": 0.5} | {field: value}
    with pytest.raises(UqdetError, match=f"detection 1: {field}") as refusal:
        read_predictions(write_json(tmp_path / "r.json", [entry]))
    assert str(refusal.value).isascii()


@pytest.mark.parametrize("digits", [400, 5000])
@pytest.mark.parametrize("option", ["--image-size", "--box-scale"])
def test_a_size_of_many_digits_gets_a_message(command, tmp_path, option, digits):
    (path := tmp_path / "a.txt").write_text("0 0.2 0.3 0.2 0.2 0.5")
    status, _, errors = command("merge", path, tmp_path, "--out", tmp_path / "m.json", option, f"{'9' * digits}x480")
    assert status == 2 and option in errors and len(errors) < 300
