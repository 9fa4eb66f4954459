"""One rule for every verb: an output may replace an earlier output of its kind, and anything else takes --force."""

import json
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import uqdet
from tests.cli.inputs import write_inputs
from uqdet.api.predict.kinds import PICTURE, save_picture
from uqdet.core.files import atomic_path, write_bytes
from uqdet.core.outputs import output_file
from uqdet.io.results.recognise import PREDICTIONS_FILE
from uqdet.report.draw import draw_detections

TESTS = Path(__file__).parents[1]
FILE_VERBS = {
    "apply": ["apply", "c.json", "results.json"],
    "merge": ["merge", "results.json", "second.json"],
    "calibrate": ["calibrate", "--labels", "labels.json", "--predictions", "results.json", "--score-map", "platt"],
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(autouse=True)
def here(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))


@pytest.mark.parametrize("verb", FILE_VERBS)
def test_only_force_replaces_the_users_file_and_nothing_an_input(verb, command):
    words, labels = FILE_VERBS[verb], Path("labels.json").read_bytes()
    Path("mine.json").write_bytes(labels)
    status, _, errors = command(*words, "--out", "mine.json")
    assert (status, errors.count("\n"), Path("mine.json").read_bytes()) == (2, 1, labels)
    assert "--force" in errors
    assert command(*words, "--out", "mine.json", "--force")[0] == 0
    assert Path("mine.json").read_bytes() != labels
    assert command(*words, "--out", "mine.json")[0] == 0
    os.link("results.json", "link.json")
    assert "one of the inputs" in command(*words, "--out", "link.json", "--force")[2]


@pytest.mark.parametrize(("verb", "out"), [("apply", "c2.json"), ("calibrate", "merged.json")])
def test_an_output_of_another_kind_stays(verb, out, command):
    shutil.copy("c.json", "c2.json")
    uqdet.merge(["results.json", "second.json"], out="merged.json")
    assert "--force" in command(*FILE_VERBS[verb], "--out", out)[2]


@pytest.mark.parametrize("suffix", [".json", ".csv", ".parquet"])
def test_all_predictions_of_ours_are_recognised(suffix):
    found = uqdet.read_predictions("results.json")
    for number, some in enumerate([found, found[:1], found[:0]]):
        uqdet.write_predictions(some, f"out{number}{suffix}")
    calibrator = uqdet.calibrate("labels.json", "results.csv", score_map="platt")
    for given in ("json", "csv"):
        uqdet.apply(calibrator, f"results.{given}", out=f"out-{given}{suffix}", class_map={"1": "car", "2": "person"})
    assert [PREDICTIONS_FILE.recognises(path) for path in Path().glob("out*")] == [True] * 5


def test_predictions_of_earlier_releases_are_recognised():
    files = [*TESTS.glob("formats/*.csv"), *TESTS.glob("formats/*.parquet")]
    assert files and all(map(PREDICTIONS_FILE.recognises, files))


def test_another_tools_results_are_not_ours():
    Path("indented.json").write_text(json.dumps(json.loads(Path("results.json").read_text()), indent=0))
    pd.read_csv("results.csv").to_parquet("table.parquet")
    Path("cut.parquet").write_bytes(b"PAR1")
    for name in ("results.json", "indented.json", "results.csv", "table.parquet", "cut.parquet"):
        with pytest.raises(uqdet.UqdetError, match="force=True"):
            uqdet.write_predictions(uqdet.read_predictions("second.json"), name)


def test_pictures_of_ours_are_told_from_photos():
    pixels = np.zeros((90, 120, 3), np.uint8)
    picture = draw_detections(pixels, uqdet.read_predictions("results.json")[:1])
    save_picture(Image.fromarray(pixels), Path("marked.png"))
    picture.save("unmarked.png")  # as release 0.2.0 wrote it
    Image.fromarray(pixels).save("night.png")
    picture.save("photo.png", "JPEG")
    known = [PICTURE.recognises(Path(f"{name}.png")) for name in ("marked", "unmarked", "night", "photo")]
    assert known == [True, True, False, False]


@pytest.mark.parametrize(
    ("option", "value", "taken"),
    [("--out", "labels.json", "labels.json"), ("--rank", "photo.jpg", "photo.jpg"), ("--draw", "art", "art/1.png")],
)
def test_predict_refuses_before_it_loads_the_model(option, value, taken, command):
    pytest.importorskip("torch")
    Path("art").mkdir()
    for name in ("photo.jpg", "art/1.png"):
        shutil.copy("images/1.png", name)
    before = Path(taken).read_bytes()
    status, _, errors = command("predict", "absent.safetensors", "images", "--out", "found.csv", option, value)
    assert (status, Path(taken).read_bytes()) == (2, before)
    assert f"{taken} exists" in errors
    forced = command("predict", "absent.safetensors", "images", "--out", "a.csv", "--rank", "images/1.png", "--force")
    assert "one of the inputs" in forced[2]


def test_a_folder_follows_the_rule(command):
    review = ["review", "--labels", "labels.json", "--predictions", "results.json", "--out", "out"]
    assert command(*review)[0] == 0
    queue = Path("out/queue.csv").read_text()
    Path("out/queue.csv").write_text("my verdicts")
    Path("out/notes.txt").write_text("mine")
    assert "--force" in command(*review)[2]
    assert command(*review, "--force")[0] == 0
    assert (Path("out/queue.csv").read_text(), Path("out/notes.txt").read_text()) == (queue, "mine")
    shutil.copy("results.csv", "out/queue.csv")
    assert "one of the inputs" in command(*review, "--predictions", "out/queue.csv", "--force")[2]


def test_a_pipe_is_never_replaced():
    os.mkfifo("pipe.json")
    with pytest.raises(uqdet.UqdetError, match="device or pipe"):
        output_file("pipe.json", PREDICTIONS_FILE, force=True)


def test_two_writers_of_one_path_do_not_mix():
    with atomic_path(path := Path("x" * 255)) as first:
        first.write_text("first")
        write_bytes(path, b"second")
        assert path.read_text() == "second"
    assert path.read_text() == "first"


@pytest.mark.slow
def test_two_processes_write_one_path():
    contents, path = [b"a" * 200_000, b"b" * 100_000], Path("shared/file").absolute()
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for _ in pool.map(write_bytes, [path] * 200, contents * 100):
            assert path.read_bytes() in contents
    assert list(path.parent.iterdir()) == [path]


def test_only_a_long_abandoned_partial_file_is_removed():
    for name in (".out.csv.old.partial", ".out.csv.new.partial"):
        Path(name).touch()
    os.utime(".out.csv.old.partial", (0, 0))
    output_file("out.csv", PREDICTIONS_FILE)
    assert [path.name for path in Path().glob(".*.partial")] == [".out.csv.new.partial"]
