import numpy as np
import pytest

from uqdet.core.boxes import iou
from uqdet.core.errors import UqdetError
from uqdet.core.params import validate
from uqdet.datasets.params import Synthetic
from uqdet.datasets.synthetic.archives import make_frame, write_archives
from uqdet.datasets.synthetic.scene import Camera, place_things
from uqdet.io.labels.read import read_labels

SMALL = Synthetic(width=96, height=64, pretrain=30, train=60, val=2, night=2)


def test_the_archives_are_bdd100k_with_all_classes_and_the_same_bytes_each_time(tmp_path):
    for name in "ab":
        write_archives(SMALL, tmp_path / f"{name}-images.zip", tmp_path / f"{name}-labels.zip")
    assert (tmp_path / "a-images.zip").read_bytes() == (tmp_path / "b-images.zip").read_bytes()
    boxes = read_labels(tmp_path / "a-labels.zip").boxes
    counts = boxes["label"].value_counts()
    assert len(counts) == 8
    assert counts["car"] > 4 * counts["train"]
    assert not boxes.loc[boxes["image"].str.contains("pretrain"), "label"].isin(["bus", "truck"]).any()


def test_the_stated_noise_is_the_labels_true_noise_and_grows_with_occlusion():
    exact = SMALL.model_copy(update={"label_noise": 0, "occlusion_noise": 0})
    rows = []
    for name in map(str, range(120)):
        noisy, true = (make_frame(settings, name, False)[1]["frames"][0]["objects"] for settings in (SMALL, exact))
        for one, other in zip(noisy, true, strict=True):
            if not one["attributes"]["truncated"]:
                error = np.abs(np.subtract(list(one["box2d"].values()), list(other["box2d"].values()))).mean()
                rows.append((error, one["attributes"]["labelNoise"], one["attributes"]["occluded"]))
    error, scale, occluded = np.transpose(rows)
    assert 0.9 < (error / scale).mean() < 1.1
    assert error[occluded == 1].mean() > 1.5 * error[occluded == 0].mean()


def test_night_is_dark_but_for_its_lights():
    day, night = (np.asarray(make_frame(SMALL, "a", night)[0]) for night in (False, True))
    assert night.mean() < 0.6 * day.mean()
    assert night.max() > 200


def test_scenes_keep_to_their_number_of_objects_their_distances_and_their_overlap():
    settings = Synthetic(objects=(2, 3), distance=(6, 7), max_overlap=0.1)
    camera = Camera(192, 80, horizon=30, centre=96)
    scenes = [place_things(np.random.default_rng(seed), camera, settings, ()) for seed in range(50)]
    assert max(map(len, scenes)) == 3
    cars = [thing.distance for things in scenes for thing in things if thing.kind == "car"]
    assert 6 <= min(cars) < max(cars) <= 7
    for things in scenes:
        boxes = np.array([thing.box for thing in things])
        assert np.triu(iou(boxes, boxes), 1).max() < 0.1


def test_a_range_must_start_with_its_lower_limit():
    with pytest.raises(UqdetError, match=r"synthetic\.objects: 5 is above 2"):
        validate({"objects": [5, 2]}, Synthetic, "synthetic")
