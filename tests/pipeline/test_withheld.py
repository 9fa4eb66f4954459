"""What a study withholds reaches neither its model, its base, its early stopping nor its autoencoder."""

import pytest
import torch

from tests.pipeline.study import declared_params
from uqdet.io.images.reader import FrameReader
from uqdet.models.file import read_model
from uqdet.novelty import scores as autoencoder_module
from uqdet.study.stages.entry import run_stage
from uqdet.study.stages.paths import ABLATIONS, BASE, SPLITS, split_file
from uqdet.tables.detections_file import load_detections
from uqdet.tables.labels import load_labels


@pytest.fixture
def frames_read(study, monkeypatch):
    """Runs a stage in this process, and gives the names of the frames whose pixels it read."""
    monkeypatch.chdir(study.folder)
    read, files = FrameReader.read, []
    monkeypatch.setattr(FrameReader, "read", lambda self, source, file: files.append(file) or read(self, source, file))

    def run(stage, *key):
        files.clear()
        run_stage(stage, declared_params(stage, *key), *key)
        return {file.rpartition("/")[2].removesuffix(".jpg") for file in files}

    return run


def frames_of(split):
    return set(load_labels(split_file(split)).frames["image"])


def frames_with(classes):
    splits = [load_labels(path).boxes for path in SPLITS.iterdir()]
    return {name for boxes in splits for name in boxes.loc[boxes["label"].isin(classes), "image"]}


@pytest.mark.parametrize(
    ("base_split", "withheld"), [("train", ["bus", "truck"]), ("pretrain", ["bus", "truck", "motor"])]
)
def test_no_frame_with_a_withheld_class_reaches_the_novelty_model_or_its_base(study, frames_read, base_split, withheld):
    study.set({"base.split": base_split, "base.steps": 8, "novelty.withheld": withheld})
    study.stage("split")
    assert frames_read("base") & frames_with(withheld)
    for stage in ("study_base", "study_train"):
        read = frames_read(stage, "novelty")
        assert read
        assert not read & (frames_with(withheld) | frames_of("known_test"))
    assert not set(read_model(ABLATIONS / "novelty/model/model.safetensors").spec.classes) & set(withheld)


def test_the_demos_shared_base_sees_no_bus_no_truck_and_no_frame_of_another_split(study, frames_read):
    study.set({"base.steps": 8})
    assert frames_read("base") <= frames_of("pretrain") - frames_with(["bus", "truck"]) - frames_of("train")
    assert frames_read("study_base", "novelty") == set()
    assert (ABLATIONS / "novelty/base/model.safetensors").read_bytes() == (BASE / "model.safetensors").read_bytes()


def test_a_fraction_reads_its_share_alone_and_fractions_are_nested(study, frames_read):
    study.set({"base.split": "train", "base.steps": 8, "train.steps": 16})
    train, fit = frames_of("train"), set(load_labels(split_file("val")).half("fit").frames["image"])
    read = {}
    for fraction in (0.25, 0.5):
        study.set({"studies.quarter.fraction": fraction})
        read[fraction] = frames_read("study_base", "quarter")
        assert frames_read("study_train", "quarter") == read[fraction] <= train | fit
        assert (len(read[fraction] & train), len(read[fraction] & fit)) == (fraction * len(train), fraction * len(fit))
    assert read[0.25] < read[0.5]


def test_the_replicates_of_an_ablation_train_its_base_once(study, frames_read):
    again = {"switch": "epistemic.fractions", "fraction": 0.25, "rate": "dropout.none", "group": "quarter", "seed": 1}
    study.set({"base.split": "train", "base.steps": 8, "studies.again": again})
    assert frames_read("study_base", "quarter")
    assert not frames_read("study_base", "again")
    first, second = ((ABLATIONS / name / "base/model.safetensors").read_bytes() for name in ("quarter", "again"))
    assert first == second != (BASE / "model.safetensors").read_bytes()


def test_the_autoencoder_learns_from_known_train_and_stops_on_known_val(frames_read, monkeypatch):
    given = []
    monkeypatch.setattr(
        autoencoder_module, "fit_autoencoder", lambda *args: given.append(args[:2]) or torch.nn.Identity()
    )
    assert frames_read("autoencoder") == set()
    ((train, val),) = given
    assert len(train)
    for features, split in ((train, "known_train"), (val, "known_val")):
        rows = load_detections(ABLATIONS / f"novelty/predictions/{split}.parquet").rows
        assert not set(rows["image"]) & frames_with(["bus", "truck"])
        assert set(map(tuple, features.tolist())) <= set(map(tuple, rows.filter(like="feature_").to_numpy().tolist()))
