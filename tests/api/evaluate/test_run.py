import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.analysis.simulate import QUICK, simulate
from tests.data.writers import WRITERS, random_labels, write_bdd_combined, write_json
from uqdet.api.evaluate.inputs import load_runs
from uqdet.api.evaluate.run import evaluate
from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.stats.tables import look_up

REQUIRED = ("map50", "coco_ap", "coco_ap50", "d_ece", "laece", "box_nll", "box_coverage90")
COMMAND = """
import sys, typer
from uqdet.cli.evaluate import evaluate
try:
    typer.run(evaluate)
finally:
    assert "torch" not in sys.modules
"""


def results_for(labels, noise=0.0, **extra):
    """COCO results with one detection per object."""
    rng = np.random.default_rng(0)
    boxes = labels.boxes[CORNERS].to_numpy() + rng.normal(0, noise, (len(labels.boxes), 4))
    return [
        {"image_id": f"{row.image}.jpg", "category_name": row.label, "score": rng.uniform(0.1, 1)}
        | {"bbox": [*box[:2], *(box[2:] - box[:2]).clip(min=1)], **extra}
        for row, box in zip(labels.boxes.itertuples(), boxes, strict=True)
    ]


def joined(*parts):
    tables = {
        name: pd.concat([getattr(part, name) for part in parts], ignore_index=True) for name in ("frames", "boxes")
    }
    return replace(parts[0], **tables)


def value(result, analysis, *key):
    return look_up(result.tables[analysis], *key)["value"]


def test_the_official_case_gives_the_official_figures(shared_data):
    case = shared_data / "label-formats" / "scalabel-eval"
    summary = evaluate(case / "labels.json", case / "predictions.json").summary
    official = {"": 0.34029393, "50": 0.55323900, "75": 0.34938734}
    official |= {"_small": 0.20916248, "_medium": 0.48436465, "_large": 0.64285305}
    assert {key: summary[f"coco_ap{key}"] for key in official} == pytest.approx(official, abs=1e-6)
    assert summary["box_nll"] is None


def test_the_official_empty_file_gives_ap_0_and_a_report(shared_data, tmp_path):
    case = shared_data / "label-formats" / "scalabel-eval"
    evaluate(case / "labels.json", case / "predictions_empty.json", out=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [summary[key] for key in REQUIRED] == [0, 0, 0, None, None, None, None]
    assert "Learned nothing" in (tmp_path / "index.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_every_label_format_gives_the_same_metrics(tmp_path):
    labels = random_labels(12, size=(128, 96))
    predictions = write_json(tmp_path / "results.json", results_for(labels, 2.0, bbox_std=[2, 2, 2, 2]))
    expected = evaluate(labels, predictions).summary
    assert 0 < expected["coco_ap"] < expected["map50"]
    for name in ("bdd", "coco", "yolo", "kitti"):
        summary = evaluate(WRITERS[name](labels, tmp_path / name), predictions).summary
        sized = {"pdq": None} if name in ("bdd", "kitti") else {}  # their labels do not give the size of an image
        assert summary | {"data": "custom"} == pytest.approx(expected | sized, abs=1e-9), name


@pytest.mark.slow
def test_the_command_needs_no_torch_and_escapes_names(tmp_path):
    name = "<script>$_{&"
    labels = random_labels(3)
    labels = replace(labels, boxes=labels.boxes.assign(label=name), classes=(name,))
    results = results_for(labels, score_var=0.01, bbox_std=[1, 1, 1, 1], bbox_family="laplace")
    arguments = ["--labels", WRITERS["coco"](labels, tmp_path / "labels"), "--out", tmp_path / "out"]
    arguments += ["--predictions", write_json(tmp_path / "a&b.json", results)]
    subprocess.run([sys.executable, "-c", COMMAND, *arguments], check=True)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    # Boxes without error under Laplace(b = 1 / √2) have the density 1 / √2.
    assert [summary[key] for key in ("map50", "box_nll", "box_coverage90")] == pytest.approx([1, np.log(2) / 2, 1])
    page = (tmp_path / "out" / "index.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert "a&amp;b" in page


def test_several_predictions_are_compared_with_the_first():
    labels, good = simulate(20, 6, classes=("car",), name="same")
    _, poor = simulate(20, 6, classes=("car",), name="same", score_noise=5)
    result = evaluate(labels, [good, poor])
    summary = result.summary
    assert summary["map50"] == summary["same-1.map50"] > summary["same-2.map50"]
    difference = value(result, "accuracy", "same-2", "test", "map_minus_baseline")
    assert difference == pytest.approx(summary["same-2.map50"] - summary["map50"])
    # Plain metrics use all frames, and the calibrations get half.
    assert value(result, "accuracy", "same-1", "test", "frames") == 20
    assert sum(value(result, "repairs", "same-1", "val", "frames", half) for half in ("fit", "cal")) == 10


def test_shifted_and_fit_frames_in_the_same_labels_are_not_missed_on_test(tmp_path):
    labels = random_labels(12)
    labels = replace(labels, frames=labels.frames.assign(part="val")).select(labels.boxes["image"])
    files = {
        role: write_json(tmp_path / f"{role}.json", results_for(labels.select(labels.frames["image"][start::3])))
        for start, role in enumerate(("test", "shifted", "fit"))
    }
    result = evaluate(
        write_bdd_combined(labels, tmp_path / "labels"), files["test"], shifted=files["shifted"], fit=files["fit"]
    )
    assert (result.summary["map50"], result.summary["map50_shifted"]) == (1, 1)
    assert [value(result, "accuracy", "test", split, "frames") for split in ("test", "shifted")] == [4, 4]


def test_shifted_frames_need_no_labels():
    labels, day = simulate(12, 6, classes=("car",))
    night_labels, night = simulate(12, 6, classes=("car",), split="shifted", difficulty=2)
    without, labelled = (evaluate(each, day, shifted=night).summary for each in (labels, joined(labels, night_labels)))
    assert without["map50_shifted"] is None
    assert without["ks_score"] == labelled["ks_score"] > 0


def test_mistakes_get_a_message_and_no_number(tmp_path):
    labels, detections = simulate(4, 4)
    rows = detections.rows
    other = replace(detections, provenance=detections.provenance.model_copy(update={"model_hash": "other"}))
    cases = {
        "not in the labels": {"predictions": simulate(4, 4, split="elsewhere")[1]},
        "classes that the labels do not": {"predictions": replace(detections, rows=rows.assign(label="zebra"))},
        "normalised": {"predictions": replace(detections, rows=rows.assign(**(rows[CORNERS] / 1e5)))},
        "1 given for 2": {"predictions": [detections, detections], "fit": detections},
        "another model": {"predictions": detections, "fit": other},
        "no predictions": {"predictions": []},
        "is a file": {"predictions": detections, "out": write_json(tmp_path / "taken", [])},
    }
    for message, arguments in cases.items():
        with pytest.raises(UqdetError, match=message):
            evaluate(labels, **arguments)


def one_car_each(path, times):
    car = {"category": "car", "box2d": {"x1": 10, "y1": 10, "x2": 59, "y2": 59}}
    frames = [{"name": f"{n}.jpg", "attributes": {"timeofday": time}, "labels": [car]} for n, time in enumerate(times)]
    return write_json(path, frames)


def cars_found(path, numbers):
    car = {"category_name": "car", "bbox": [10, 10, 50, 50], "score": 0.9}
    return write_json(path, [car | {"file_name": f"{number}.jpg"} for number in numbers])


def test_frames_that_no_file_names_go_by_their_attribute_or_are_refused(tmp_path):
    day, night = cars_found(tmp_path / "day.json", range(8)), cars_found(tmp_path / "night.json", range(10, 15))
    labels = one_car_each(tmp_path / "det_val.json", ["daytime"] * 10 + ["night"] * 10 + ["dawn/dusk"] * 3)
    summary = evaluate(labels, day, shifted=night).summary
    assert (summary["map50"], summary["map50_shifted"]) == pytest.approx((0.8, 0.5))
    for arguments in (
        {"shifted": night, "fit": cars_found(tmp_path / "fit.json", [8])},
        {"shifted": cars_found(tmp_path / "none.json", [])},
    ):
        with pytest.raises(UqdetError, match="in none of the files"):
            evaluate(labels, day, **arguments)
    for times in (["daytime"] * 20, [f"at {number}" for number in range(20)]):
        with pytest.raises(UqdetError, match=r"7 labelled frames.*test or shifted.*empty `labels`"):
            evaluate(one_car_each(tmp_path / "det_val.json", times), day, shifted=night)


def test_unlabelled_coco_results_raise_no_alarm_by_lacking_empty_frames(tmp_path, caplog):
    labels = one_car_each(tmp_path / "det_val.json", ["daytime"] * 800)
    day, more = (
        cars_found(tmp_path / "day.json", range(0, 800, 2)),
        cars_found(tmp_path / "more.json", range(1000, 1400)),
    )
    # The frames with detections are all alike, so about 5% of windows fire.
    assert value(evaluate(labels, day, shifted=more), "repairs", "day", "shifted", "alarm_rate_10", "score") < 0.15
    assert "more.json cannot list frames without detections" in caplog.text


@pytest.mark.parametrize("role", ["shifted", "fit"])
def test_one_detectors_files_must_be_made_the_same_way(role):
    labels, detections = simulate(4, 4)

    def made(**changes):
        stated = {"model_hash": "h", "method": "dense", "passes": 30, "selection": {"min_score": 0.05}} | changes
        return [replace(detections, provenance=detections.provenance.model_copy(update=stated))]

    assert len(load_runs(labels, {"test": made(), role: made(method="sparse")}, QUICK)[0]) == 1
    cases = {
        "method moments": {"method": "moments"},
        "2 passes": {"passes": 2},
        "min_score 0.3": {"selection": {"min_score": 0.3}},
    }
    for message, changes in cases.items():
        with pytest.raises(UqdetError, match=f"{role}: .*{message}"):
            load_runs(labels, {"test": made(), role: made(**changes)}, QUICK)


def test_a_reference_that_is_named_like_the_default_is_heeded():
    labels = simulate(12, 6, name="first")[0]
    detectors = [simulate(12, 6, name=name, head="laplace")[1] for name in ("first", "laplace")]
    settings = {"regression.reference": "laplace"}
    table = evaluate(labels, detectors, settings=settings, analyses=["regression"]).tables["regression"]
    assert table.query("metric == 'nll_minus_reference'")[["variant", "group"]].to_numpy().tolist() == [
        ["first", "laplace"]
    ]
