"""How `evaluate` takes in its files and objects, and what becomes of the warnings."""

import copy
import html
import json
import logging
import re
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.analysis.simulate import QUICK, simulate
from tests.api.evaluate.test_run import cars_found, one_car_each
from tests.data.writers import write_json
from uqdet.api.evaluate import run
from uqdet.api.evaluate.inputs import load_runs
from uqdet.core.errors import UqdetError
from uqdet.io.labels.read import read_labels
from uqdet.io.read import read_predictions
from uqdet.io.results.write import write_predictions


@pytest.fixture
def opens(monkeypatch):
    """How often each file is opened from now on, by name."""
    counts = Counter()

    def counting(function):
        def counted(path, *arguments, **options):
            counts[Path(path).name] += 1
            return function(path, *arguments, **options)

        return counted

    monkeypatch.setattr(Path, "open", counting(Path.open))
    monkeypatch.setattr(pq, "ParquetFile", counting(pq.ParquetFile))
    return counts


@pytest.mark.parametrize(("shifted_frames", "fit"), [(range(4, 8), "fit.parquet"), (range(50, 54), "test.json")])
def test_each_file_is_read_once(tmp_path, opens, shifted_frames, fit):
    labels = one_car_each(tmp_path / "det_val.json", ["daytime"] * 4 + ["night"] * 4 + ["dawn/dusk"] * 4)
    test = cars_found(tmp_path / "test.json", range(4))
    for name, frames in {"shifted.csv": shifted_frames, "fit.parquet": range(8, 12)}.items():
        write_predictions(read_predictions(cars_found(tmp_path / "other.json", frames)), tmp_path / name)
    if fit == "test.json":
        cars_found(test, range(12))
    opens.clear()
    run.evaluate(labels, test, shifted=tmp_path / "shifted.csv", fit=tmp_path / fit)
    # The labels are opened once more, for the four bytes that tell a zip.
    expected = {"det_val.json": 2, "test.json": 1, "shifted.csv": 1, fit: 1}
    assert {name: opens[name] for name in expected} == expected


def test_objects_need_no_temporary_folder_and_stay_as_they_were(tmp_path, monkeypatch):
    labels, given = simulate(6, 4, classes=("car",))
    rows = given.rows.assign(image=given.rows["image"] + ".jpg", label="Car", score=1 + 1e-7)
    given = replace(given, rows=rows, frames=given.frames.assign(image=given.frames["image"] + ".jpg"))
    before = copy.deepcopy(given)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert run.evaluate(labels, given, fit=given).summary["map50"] > 0
    pd.testing.assert_frame_equal(given.rows, before.rows, check_exact=True)
    pd.testing.assert_frame_equal(given.frames, before.frames, check_exact=True)


def test_an_object_is_validated_and_aligned_as_its_file_is(tmp_path):
    labels, given = simulate(6, 4, classes=("car",), name="mine")
    rows = given.rows.astype({"image": "category", "label": object, "score": "Float64", "x1": object})
    rows = rows.set_axis([7] * len(rows))
    rows.iloc[0, rows.columns.get_loc("label")] = "traffic sign"
    frames = given.frames.assign(width=None, brightness=pd.NA, note="unused").set_axis(given.frames.index[::-1])
    given = replace(given, rows=rows, frames=frames)
    write_predictions(given, tmp_path / "mine.parquet")
    (from_file, _), remarks = load_runs(labels, {"test": [tmp_path / "mine.parquet", given]}, QUICK)
    (from_object,), _ = load_runs(labels, {"test": [given]}, QUICK)
    pd.testing.assert_frame_equal(
        from_object.splits["test"].detections.rows, from_file.splits["test"].detections.rows, check_exact=True
    )
    pd.testing.assert_frame_equal(
        from_object.splits["test"].detections.frames, from_file.splits["test"].detections.frames
    )
    left_out = "detections of classes that the labels lack are left out: traffic sign (1)."
    assert remarks == [f"{tmp_path / 'mine.parquet'}: {left_out}", f"mine: {left_out}"]

    rows.iloc[2, rows.columns.get_loc("score")] = pd.NA
    with pytest.raises(UqdetError, match=r"^mine, row 3: score is not a finite number"):
        load_runs(labels, {"test": [given]}, QUICK)


def test_shifted_results_have_labels_if_any_of_their_ids_does(tmp_path):
    images = [{"id": number, "file_name": f"{name}.jpg"} for number, name in enumerate("abcd", start=1)]
    car = {"category_id": 1, "bbox": [10, 10, 50, 50]}
    content = {"images": images, "categories": [{"id": 1, "name": "car"}], "annotations": [car | {"image_id": 1}]}
    labels = read_labels(write_json(tmp_path / "labels.json", content))

    def with_shifted(*ids):
        files = {
            role: [write_json(tmp_path / f"{role}.json", [car | {"image_id": each, "score": 0.9} for each in own])]
            for role, own in {"test": (1, 2), "shifted": ids}.items()
        }
        return load_runs(labels, files, QUICK)

    runs, remarks = with_shifted("003", "004")
    assert (list(runs[0].splits["shifted"].images), remarks) == (["c", "d"], [])
    runs, remarks = with_shifted(8, 9)
    assert list(runs[0].splits["shifted"].images) == ["8", "9"]
    assert remarks[0].startswith("no shifted frame is in the labels")
    with pytest.raises(UqdetError, match=r"shifted\.json, detection 2: image_id 9 is not an image of the labels"):
        with_shifted(3, 9)


def faulty_files(folder):
    """Labels and predictions, and the three warnings that they deserve."""
    labels = one_car_each(folder / "det_val.json", ["daytime"] * 5)
    write_json(labels, [*(frames := json.loads(labels.read_text())), frames[0]])
    found = cars_found(folder / "found.json", [0, 0, 1, 2])
    warnings = [
        f"{labels}: frames left out, a repeat of another entry: 1 (first: 0)",
        f"{found}: exact copies of another detection are left out: 1.",
        f"{found}: 2 of 5 labelled frames are not in it; their objects are missed.",
    ]
    return labels, found, warnings


def warnings_on_page(out):
    return re.findall(r"Warning: ([^<\n]*)", html.unescape((out / "index.html").read_text(encoding="utf-8")))


def test_each_warning_is_logged_once(tmp_path, caplog):
    labels, found, warnings = faulty_files(tmp_path)
    run.evaluate(labels, [found, found])
    assert caplog.record_tuples == [("uqdet", logging.WARNING, f"warning: {each}") for each in warnings]


def test_the_report_has_the_warnings_with_logging_off(tmp_path, monkeypatch, caplog, undrawn):
    labels, found, warnings = faulty_files(tmp_path)
    caplog.set_level(logging.ERROR, "uqdet")
    monkeypatch.setattr(logging.getLogger("uqdet"), "disabled", True)
    run.evaluate(labels, found, out=tmp_path / "out")
    assert warnings_on_page(tmp_path / "out") == warnings


@pytest.mark.slow
def test_two_threads_each_report_their_own_warnings(tmp_path, monkeypatch):
    cases = {tmp_path / name / "out": faulty_files(tmp_path / name) for name in "ab"}
    both = threading.Barrier(2, timeout=60)

    def in_step(*arguments):
        both.wait()
        loaded = load_runs(*arguments)
        both.wait()
        return loaded

    monkeypatch.setattr(run, "load_runs", in_step)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda out: run.evaluate(*cases[out][:2], out=out), cases))
    assert {out: warnings_on_page(out) for out in cases} == {out: case[2] for out, case in cases.items()}
