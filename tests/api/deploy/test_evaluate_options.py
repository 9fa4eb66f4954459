import json

import pandas as pd
import pytest
from PIL import Image

import uqdet
from tests.analysis.simulate import simulate
from tests.api.deploy.scenes import scenes, written
from uqdet.api.evaluate.gate import gates_for, judge


@pytest.mark.slow
def test_settings_change_the_numbers_and_are_recorded(command, tmp_path, drawn_once):
    labels, results = scenes(14)
    (tmp_path / "images").mkdir()
    for image in labels["images"]:
        Image.new("RGB", (720, 200)).save(tmp_path / "images" / image["file_name"])
    worse = [each for each in results if each["score"] < 0.7]
    words = [
        *("evaluate", "--labels", written(tmp_path / "labels.json", labels), "--out", tmp_path / "out"),
        *("--predictions", written(tmp_path / "old.json", results), "--images", tmp_path / "images"),
        *("--predictions", written(tmp_path / "new.json", worse), "--fail-if-worse", "map95"),
        *("--iou", 0.95, "--set", "repairs.conformal_level=0.6", "--set", "statistics.resamples=50"),
    ]
    status, printed, _ = command(*words)
    assert status == 1 and "map95: new is worse than old" in printed
    summary, settings = (json.loads((tmp_path / f"out/{name}.json").read_text()) for name in ("summary", "settings"))
    assert summary["map95"] < summary["coco_ap75"] - 0.05 and "map50" not in summary
    assert "statistics.iou=0.95" in summary["settings"]
    assert (settings["statistics"]["iou"], settings["repairs"]["conformal_level"]) == (0.95, 0.6)
    page = (tmp_path / "out/index.html").read_text()
    assert "repairs.conformal_level=0.6" in page and "the aim is 0.6" in page and 'id="confident_mistakes"' in page
    assert len(pd.read_parquet(tmp_path / "out/matches/new/test_missed.parquet")) > 10


@pytest.mark.slow
def test_the_gate_passes_an_equal_or_better_detector_and_never_an_unknown_one():
    labels, results = scenes(30)
    worse = [each | {"score": each["score"] ** 8} for each in results if each["score"] < 0.9]

    def verdicts(metric, *detectors, frames=labels, **options):
        result = uqdet.evaluate(frames, list(detectors), analyses=["accuracy", "calibration"], **options)
        return [is_worse for is_worse, _ in judge(gates_for([metric], 2, 0.5)[0], result)]

    assert verdicts("map50", worse, results, worse) == [False, False]
    assert verdicts("brier", results, worse, results) == [True, False]
    with pytest.raises(uqdet.UqdetError, match="no interval: resamples is 0"):
        verdicts("map50", results, worse, intervals=False)
    few, found = scenes(4)
    with pytest.raises(uqdet.UqdetError, match="fewer than 10 frames"):
        verdicts("coco_ap", found, found[:3], frames=few)
    for metric, detectors, message in (("ks_score", 2, "Choose from map50"), ("map50", 1, "at least twice")):
        with pytest.raises(uqdet.UqdetError, match=message):
            gates_for([metric], detectors, 0.5)


def test_the_gate_on_box_nll_compares_with_the_first_even_if_another_is_named_laplace():
    labels, first = simulate(20, 10, head="laplace", name="first")
    result = uqdet.evaluate(labels, [first, simulate(20, 10, head="laplace", name="laplace", std_factor=0.3)[1]])
    assert judge(gates_for(["box_nll"], 2, 0.5)[0], result)[0][0]


@pytest.mark.filterwarnings("error")
def test_without_intervals_the_values_stay():
    (labels, found), shifted = simulate(14, 8, dropout="subnets"), simulate(14, 8, dropout="subnets", split="night")[1]
    full = uqdet.evaluate(labels, found, shifted=shifted, settings={"statistics": {"resamples": 20}})
    quick = uqdet.evaluate(labels, found, shifted=shifted, intervals=False)
    assert quick.summary | {"settings": ""} == pytest.approx(full.summary | {"settings": ""})
    assert all(table[["low", "high"]].isna().all(axis=None) for table in quick.tables.values())
    only = uqdet.evaluate(labels, found, analyses=["accuracy"], intervals=False)
    assert (list(only.tables), only.summary["d_ece"]) == (["accuracy"], None)
    assert only.summary["map50"] == pytest.approx(full.summary["map50"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"calibration.bin": 3}}, "Did you mean bins"),
        ({"settings": {"iou": 0.3}}, "Did you mean statistics.iou"),
        ({"settings": {"statistics.resamples": 5}}, "too few"),
        ({"settings": {"statistics.iou": 0.3}, "iou": 0.4}, "set twice"),
        ({"iou": 50}, "less than 1"),
        ({"analyses": ["novelty"]}, "Choose from accuracy"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_read(options, message):
    with pytest.raises(uqdet.UqdetError, match=message):
        uqdet.evaluate("absent.json", "absent.json", **options)
