"""The commands and the API, on the models of a finished study."""

import json
import re
import shutil
import sys
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import uqdet
from tests.models.models import lively_model, noise_image
from uqdet.cli.main import main
from uqdet.models.file import write_model


@pytest.fixture
def photos(study, monkeypatch):
    """The test split's images as files, in a study that is the working folder."""
    monkeypatch.chdir(study.folder)
    folder = study.folder / "photos"
    folder.mkdir()
    with ZipFile("data/synthetic/images.zip") as archive:
        for name in uqdet.read_predictions("data/predictions/sn/test.parquet").frames["image"]:
            (folder / f"{name}.jpg").write_bytes(archive.read(f"100k/val/{name}.jpg"))
    return folder


@pytest.fixture
def command(monkeypatch, capsys):
    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["uqdet", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        error = capsys.readouterr().err
        assert (stopped.value.code or 0) == status, error
        return error

    return run


def test_predict_gives_what_the_pipeline_cached(study, photos, command):
    """Both run without a screen: `infer` by this setting, and `predict` because the images are few."""
    study.set({"inference.screen": 0})
    study.stage("infer", "sn")
    cached = uqdet.read_predictions("data/predictions/sn/test.parquet")
    assert len(cached.rows)
    for out in ("found.parquet", "found.csv", "found.json"):
        command(f"predict data/models/sn.safetensors photos --calibration data/calibration/sn.json --out {out}")
        found = uqdet.read_predictions(out)
        assert found.rows["image"].tolist() == cached.rows["image"].tolist()
        np.testing.assert_allclose(found.boxes, cached.boxes, atol=1e-3)
        np.testing.assert_allclose(found.box_variance(), cached.box_variance(), rtol=1e-2, atol=1e-6)


def test_paths_arrays_and_pil_images_of_any_size_agree(tmp_path):
    write_model(lively_model(dropout="subnets", rate=0.2), tmp_path / "model.safetensors")
    model, path = uqdet.load_model(tmp_path / "model.safetensors"), tmp_path / "noise.png"
    Image.fromarray(noise_image()).save(path)
    others = [np.zeros((1, 1, 3), np.uint8), Image.new("CMYK", (7, 900))]
    found = model.predict([path, Image.open(path), np.array(Image.open(path)), *others], passes=2)
    assert found.frames["image"].tolist() == [path.stem, "1", "2", "3", "4"]
    first, *same = (found.select([name]).boxes for name in (path.stem, "1", "2"))
    assert len(first)
    assert all(np.array_equal(first, boxes) for boxes in same)
    with pytest.raises(uqdet.UqdetError, match="uint8"):
        model.predict(np.zeros((3, 20, 20)))


def test_predict_calibrates_draws_and_ranks(photos, command):
    options = "--calibration data/calibration/sn.json --draw drawn --rank ranked.csv"
    command(f"predict data/models/sn.safetensors photos --out found.parquet {options}")
    found = uqdet.read_predictions("found.parquet")
    assert found.provenance.passes == 3
    assert {"calibrated_score", "inner_x1", "outer_y2"} <= set(found.rows)
    names = sorted(path.stem for path in photos.iterdir())
    assert sorted(path.stem for path in photos.with_name("drawn").iterdir()) == names
    assert sorted(pd.read_csv("ranked.csv")["image"]) == names


def test_moments_runs_with_its_scale_and_refuses_without(photos, command):
    command("predict data/models/sn.safetensors photos --method moments --out found.parquet")
    assert uqdet.read_predictions("found.parquet").provenance.method == "moments"
    shutil.copy("data/models/sn.safetensors", "alone.safetensors")
    assert "alone.moments.json" in command("predict alone.safetensors photos --method moments --out x.csv", status=2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nowhere --out x.csv", "nowhere does not exist"),
        ("params.yaml --out x.csv", "params.yaml is not a JPEG"),
        ("photos --out x.txt", "x.txt"),
        ("photos --out x.csv --passes 0", "passes"),
        ("photos --out x.csv --method quick", "quick"),
        ("photos --out x.csv --draw photos", "among the images"),
        ("photos --out x.csv --calibration data/calibration/nodrop.json", "another model"),
        ("photos --out x.csv --calibration data/calibration/sn.json --passes 9", "3 passes"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(photos, command, arguments, cause):
    last = command(f"predict data/models/sn.safetensors {arguments}", status=2).splitlines()[-1]
    assert last.startswith("error: ")
    assert cause in last


def test_init_overwrites_nothing(tmp_path, command):
    (tmp_path / "params.yaml").write_text("mine")
    assert "params.yaml exists" in command(f"init {tmp_path}", status=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dropout.p": 1.5}, "dropout.p"),
        ({"calibration.binz": 3}, "calibration.binz"),
        ({"data.source": "files", "base.split": "train", "data.images": "gone.zip", "data.labels": "gone.zip"}, "gone"),
    ],
)
def test_a_mistake_in_params_stops_the_pipeline_before_training(study, change, cause):
    study.set(change)
    result = study.forked("dvc", "repro", status=255)
    (line,) = (line for line in result.stderr.splitlines() if line.startswith("error: "))
    assert cause in line
    assert "Running stage 'base'" not in result.stdout
    assert "Running stage 'train" not in result.stdout


def test_metrics_show_has_one_row_for_each_variant_and_all_say_synthetic(finished):
    shown = json.loads(finished.run("dvc", "metrics", "show", "--json").stdout)[""]["data"]
    assert sorted(shown) == [f"metrics/summary/{name}.json" for name in ("bb10", "nodrop", "sn")]
    assert {each["data"]["data"] for each in shown.values()} == {"synthetic"}
    # These curves need matched detections, or the variant `combined`. test_analyses.py gives them points.
    may_be_empty = {"novelty", "residuals", "interval_coverage", "fractions", "thresholds"}
    curves = [path for path in finished.folder.glob("plots/*.csv") if path.stem not in may_be_empty]
    tables = [path for path in finished.folder.glob("metrics/*.csv") if path.stem != "severity"]  # no corruption here
    assert (len(tables), len(curves)) == (12, 12)
    for path in (*tables, *curves):
        assert set(pd.read_csv(path)["data"]) == {"synthetic"}, path


def test_each_stage_says_which_of_how_many_it_is(finished):
    log = finished.folder.with_name("repro.log").read_text()
    ran = re.findall(r"Running stage '(.+?)'", log)
    assert len(ran) == 36
    said = re.findall(r"(?m)^\[(\d+)/(\d+)\] (\S+): \w", log)
    assert said == [(str(place), "36", stage) for place, stage in enumerate(ran, start=1)]


def test_help_imports_nothing_heavy(finished):
    script = "import sys, uqdet.cli.main; print(*sys.modules)"
    assert not {"torch", "pandas", "numpy", "pydantic"} & set(finished.run("python", "-c", script).stdout.split())


def test_every_public_name_resolves():
    assert [getattr(uqdet, name).__name__ for name in uqdet.__all__] == uqdet.__all__
