"""Every task's stages and commands, run in this process."""

import json
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest

import uqdet
from tests.pipeline.study import declared_params
from tests.pixels.files import image, mask, save, save_dinov2, write_folders
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params, read_yaml
from uqdet.pixels.params import validate_params
from uqdet.pixels.studies import TASKS
from uqdet.study.init import create_study
from uqdet.study.profiles.detection import apply_profile
from uqdet.study.profiles.pixels import PROFILES, profile_values
from uqdet.study.release import PIXEL_PARAMS
from uqdet.study.stages.entry import run_stage
from uqdet.study.stages.pixels import infer

STAGES = {
    name: each.get("do", each) for name, each in read_yaml(PIXEL_PARAMS.with_name("pipeline.yaml"))["stages"].items()
}
PARAMS = Path("params.yaml")


def make(study, *pairs):
    create_study(Path.cwd(), study)
    return apply_profile(PARAMS, "tiny", pairs)


def run(*stages):
    for stage in stages:
        for key in read_yaml(PARAMS)["variants"] if stage in ("train", "infer") else [None]:
            run_stage(stage, declared_params(stage, key), key)


def summary(variant):
    return json.loads(Path(f"metrics/summary/{variant}.json").read_text())


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("study", TASKS)
def test_every_profile_is_valid(study, profile):
    values = profile_values(study, profile)
    validate_params(Params(values))
    assert (values["data"]["source"] == "synthetic") == (profile == "tiny")


def test_a_profile_keeps_the_data_and_every_comment(tmp_path):
    notes = make("camvid", f"data.path={write_folders(tmp_path / 'set')}", "labels.classes=[a,b,c]")
    assert notes == ["data.path: 6 train, 2 val, 2 test."]
    apply_profile(PARAMS, "laptop")
    values = read_yaml(PARAMS)
    assert (values["data"]["path"], values["labels"]["classes"]) == (str(tmp_path / "set"), ["a", "b", "c"])
    assert [
        line for line in PARAMS.read_text().splitlines() if line[:2] == "  " and "#" not in line and "rate" not in line
    ] == []


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("labels.max_depth=5", "has no such key"),
        ("model.widht=8", "Did you mean width"),
        ("data.path=nowhere", "does not exist"),
        ("data.path=plots", "found no masks"),
        ("dropout.p=1", "dropout.p"),
        ("variants.mine={rate: dropout.q}", "no dropout.q"),
        ("labels.void=[3]", "also the id of road"),
    ],
)
def test_a_bad_pair_leaves_the_file_as_it_was(tmp_path, pair, message):
    make("camvid")
    before = PARAMS.read_text()
    with pytest.raises(UqdetError, match=message):
        apply_profile(PARAMS, "tiny", [pair])
    assert PARAMS.read_text() == before


@pytest.mark.slow
def test_depth_from_start_to_a_users_image(tmp_path, command, drawn_once):
    make("nyu-depth", f"model.encoder={save_dinov2(tmp_path / 'dino')}", "model.layers=[2]")
    run(*STAGES)
    assert summary("combined")["rel"] < 0.25
    assert (summary("baseline")["epistemic"], summary("combined")["epistemic"] > 0) == (None, True)
    assert pd.read_csv("metrics/claims.csv")["value"].notna().all()
    assert "frozen. It is far newer" in Path("report/index.html").read_text()

    save(tmp_path / "photos/=one.png", image(0))
    (tmp_path / "photos/two.png").write_text("no image")
    status, _, errors = command(
        "predict", "data/models/combined.safetensors", "photos", "--out", "out", "--draw", "drawn"
    )
    assert (status, "two.png" in errors) == (2, True)
    expected = uqdet.load_pixel_model("data/models/combined.safetensors").predict(image(0))
    with np.load("out/=one.npz") as maps:
        assert maps["prediction"].shape == image(0).shape[:2]
        assert (maps["epistemic"] == expected.epistemic).all()
    assert pd.read_csv("out/predictions.csv")["image"].tolist() == ["'=one"]
    assert Path("drawn/=one.png").is_file()
    with pytest.raises(UqdetError, match="load_pixel_model"):
        uqdet.load_model("data/models/combined.safetensors")


@pytest.mark.slow
def test_lenet_from_start_to_a_users_image(tmp_path, command, drawn_once):
    make("mnist")
    run(*STAGES)
    assert summary("none")["error_rate"] == summary("none")["error_scaled"] < 0.1
    assert "error" not in summary("none")  # DVC would report a failure
    assert summary("all")["nll"] != summary("all")["nll_scaled"]
    assert pd.read_csv("metrics/claims.csv")["value"].notna().all()

    stroke = np.full((64, 64), 60, np.uint8)
    stroke[:, 28:36] = 200
    save(tmp_path / "stroke.png", stroke)
    assert command("predict", "data/models/ip.safetensors", "stroke.png", "--out", "out", "--draw", "drawn")[0] == 0
    assert pd.read_csv("out/predictions.csv")["label"].tolist() == ["down"]


@pytest.mark.slow
def test_interrupted_inference_resumes_to_the_same_bytes(monkeypatch):
    make("camvid", "variants={baseline: {rate: dropout.p}}")
    run("download", "prepare", "train", "infer")
    path = Path("data/predictions/baseline/test.parquet")
    whole = path.read_bytes()
    next(Path(".scratch").glob("infer-*/test-20.parquet")).unlink()
    starts, original = [], infer._batch_sums
    monkeypatch.setattr(infer, "_batch_sums", lambda *arguments: starts.append(arguments[-1]) or original(*arguments))
    run("infer")
    assert (starts, path.read_bytes()) == (list(range(20, 32)), whole)


def test_init_offers_every_study(command):
    assert f"detection|{'|'.join(TASKS)}" in "".join(command("init", "--help")[1].split())


def test_a_url_is_fetched_and_a_changed_mask_changes_the_manifest(tmp_path):
    root = write_folders(tmp_path / "set")
    shutil.make_archive(tmp_path / "served/set", "gztar", root)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="served")) as server:
        Thread(target=server.serve_forever).start()
        try:
            make("camvid", f"data.path=http://127.0.0.1:{server.server_port}/set.tar.gz", "labels.void=[255]")
            run("download", "prepare")
        finally:
            server.shutdown()
    assert (np.load("data/prepared/test/images.npy")[1] == image(9)).all()

    fetched = pd.read_parquet("data/raw/files.parquet")
    save(root / "test/masks/frame.9.png", mask(0))
    apply_profile(PARAMS, "tiny", [f"data.path={root}"])
    run("download")
    changed = (pd.read_parquet("data/raw/files.parquet") != fetched).any(axis=1)
    assert fetched.loc[changed, "file"].tolist() == ["set/test/masks/frame.9.png"]
