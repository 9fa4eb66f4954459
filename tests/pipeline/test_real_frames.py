"""The profiles for real data, on real frames."""

import json

import pandas as pd
import pytest

from tests.pipeline.study import Study
from uqdet.models.file import read_model
from uqdet.tables.detections_file import load_detections
from uqdet.tables.labels import load_labels


@pytest.fixture
def fresh(tmp_path):
    study = Study(tmp_path / "study")
    study.run("uqdet", "init", ".")
    return study


def test_the_thesis_network_trains_and_infers_at_full_size(fresh, shared_data):
    det20 = shared_data / "label-formats" / "det20"
    (labels := fresh.folder / "labels").mkdir()
    frames = json.loads((det20 / "labels/det_20/det_train.json").read_text())
    for part, frame in zip(("train", "val"), frames, strict=True):
        (labels / f"det_{part}.json").write_text(json.dumps([frame]))
    short = ["base.weights=scratch", "train.steps=1", "train.batch=1", "inference.passes=2"]
    data = [f"data.images={det20}", f"data.labels={labels}", "data.shifted.attribute=null"]
    fresh.uqdet("profile", "thesis", *data, *short)
    for stage in (["download"], ["prepare"], ["split"], ["base"], ["train", "sn2d"], ["infer", "sn2d"]):
        fresh.stage(*stage)
    base, trained = (
        read_model(fresh.folder / "data" / name) for name in ("base/model.safetensors", "models/sn2d.safetensors")
    )
    assert (trained.spec.model.depth, trained.spec.model.pyramid_channels) == (50, 256)
    assert not trained.backbone.conv1.weight.equal(base.backbone.conv1.weight)
    detections = load_detections(fresh.folder / "data/predictions/sn2d/val.parquet")
    assert detections.frames[["width", "height"]].to_numpy().tolist() == [[1280, 720]]
    assert (detections.provenance.method, detections.provenance.passes) == ("dense", 2)


def test_a_model_trained_on_bdd100k_is_scored_on_kitti_as_its_shifted_set(fresh, shared_data):
    sample, kitti = shared_data / "bdd100k-sample", shared_data / "kitti-sample"
    data = [f"data.images={sample / 'bdd100k_images_100k.zip'}", f"data.labels={sample / 'bdd100k_labels.zip'}"]
    data += [f"data.shifted.images={kitti}", f"data.shifted.labels={kitti}", "data.source=files", "base.split=train"]
    fresh.uqdet(
        "profile",
        "tiny",
        *data,
        "inference.frames={val: 8, test: 8}",
        "base.check_frames=4",
        "train.check_frames=4",
        "variants={nodrop: {rate: dropout.none}}",
    )
    fresh.stages_run("repro", "accuracy")
    assert len(load_labels(fresh.folder / "data/splits/shifted.parquet").frames) == 20
    accuracy = pd.read_csv(fresh.folder / "metrics/accuracy.csv").query("split == 'shifted' and metric == 'objects'")
    cars = sum(
        line.startswith(("Car ", "Van ")) for file in kitti.rglob("*.txt") for line in file.read_text().splitlines()
    )
    assert accuracy.loc[accuracy["group"].str.endswith("car", na=False), "value"].tolist() == [cars]
