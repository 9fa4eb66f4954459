"""The commands that the report prints deliver the figures that it gives, as worked out here from the files alone."""

import json
import re
import shlex
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import uqdet
from tests.api.deploy.scenes import scenes as street_scenes
from tests.api.deploy.scenes import written
from tests.report.pages import commands_of, section, without_meanings
from tests.report.test_answer import scenes
from uqdet.cli.main import app

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]


def corners(box):
    return np.array([box[0], box[1], box[0] + box[2], box[1] + box[3]])


def area(box):
    return np.prod((box[2:] - box[:2]).clip(min=0))


def shared(box, other):
    return area(np.r_[np.maximum(box[:2], other[:2]), np.minimum(box[2:], other[2:])])


def matched(labels, results, least_iou):
    """COCO's rule, plainly. Each result gains `truth`: its object's corners, or None. One in a crowd is left out."""
    free, crowds = defaultdict(list), defaultdict(list)
    for each in labels["annotations"]:
        (crowds if each.get("iscrowd") else free)[each["image_id"], each["category_id"]].append(corners(each["bbox"]))
    for each in sorted(results, key=lambda each: -each["score"]):
        box, key = corners(each["bbox"]), (each["image_id"], each["category_id"])
        ious = [(both := shared(box, other)) / (area(box) + area(other) - both) for other in free[key]]
        if max(ious, default=0) >= least_iou:
            yield each | {"truth": free[key].pop(np.argmax(ious))}
        elif all(shared(box, crowd) < least_iou * area(box) for crowd in crowds[key]):
            yield each | {"truth": None}


def figures_of(results):
    """By the metric and group of metrics/repairs.csv. The box deviations are taken as Laplace's."""
    rows = pd.DataFrame(results).assign(right=lambda rows: rows["truth"].notna()).query("score >= 0.05")
    chance, right = rows["calibrated_score"], rows[rows["right"]]
    truth, std = np.stack(right["truth"]), np.stack(right["calibrated_bbox_std"])
    box, outer = (np.stack(right[name].map(corners)) for name in ("bbox", "outer_bbox"))
    gaps = (chance - rows["right"]).groupby((60 * chance).astype(int).clip(upper=59)).sum()
    inside = pd.Series(((truth - outer) * (truth - (2 * box - outer)) <= 0).all(axis=1))
    return {
        ("brier", "calibrated"): ((chance - rows["right"]) ** 2).mean(),
        ("brier", "raw"): ((rows["score"] - rows["right"]) ** 2).mean(),
        ("d_ece", "calibrated"): gaps.abs().sum() / len(rows),
        ("nll", "calibrated"): (np.sqrt(2) * np.abs(truth - box) / std + np.log(np.sqrt(2) * std)).mean(),
        ("conformal_coverage", ""): inside.groupby(right["image_id"].to_numpy()).mean().mean(),
        ("conformal_width", ""): 2 * np.abs(outer - box).mean(),
    }


def follow_the_report(folder, monkeypatch, labels_file, results_file, iou=0.5, as_xywh=lambda box: box, **options):
    """Evaluate, run the printed commands on the two halves, and compare the figures. Returns the first screen."""
    settings = {"statistics.resamples": 100} | options.pop("settings", {})
    uqdet.evaluate(labels_file, results_file, out=folder / "report", iou=iou, settings=settings, **options)
    monkeypatch.chdir(folder / "report")
    page = without_meanings((folder / "report/index.html").read_text(encoding="utf-8"))
    apply, calibrate = (shlex.split(command)[1:] for command in commands_of(page))
    assert not app(calibrate, standalone_mode=False)

    labels, results = (json.loads(file.read_text()) for file in (labels_file, results_file))
    names = (folder / "report" / calibrate[calibrate.index("--frames") + 1]).read_text().split()
    ids = {str(each.get("file_name", each["id"])).split(".")[0]: each["id"] for each in labels["images"]}
    fitted_on = {ids[name] for name in names}
    assert len(fitted_on) == len(labels["images"]) // 2
    written(folder / "report/new_results.json", [each for each in results if each["image_id"] not in fitted_on])
    table = pd.read_csv("metrics/repairs.csv", keep_default_na=False).query("split == 'test'")
    stated = table.set_index(["metric", "group"])["value"]
    for calibration in (apply[1], calibrate[calibrate.index("--out") + 1]):
        assert not app([apply[0], calibration, *apply[2:]], standalone_mode=False)
        applied = json.loads((folder / "report/calibrated.json").read_text())
        figures = figures_of(matched(labels, [each | {"bbox": as_xywh(each["bbox"])} for each in applied], iou))
        assert figures == pytest.approx({key: float(stated[key]) for key in figures}, rel=1e-6)
    top = section(page, "top")
    phrases = r"Brier score falls by ([\d.]+)", r"takes it from [\d.]+ to (\d\.\d+)"
    shown = [float(re.search(words, top)[1]) for words in phrases]
    fall = figures["brier", "raw"] - figures["brier", "calibrated"]
    assert shown == pytest.approx([fall, figures["d_ece", "calibrated"]], abs=0.0005)
    return top


def test_where_isotonic_regression_is_advised_the_command_delivers_it(tmp_path, monkeypatch):
    """With settings and a box format that are not the defaults, which the commands have to repeat."""
    labels, results = scenes(lambda score: 0.9 if score > 0.5 else 0.1, 100)
    results = [each | {"bbox": corners(each["bbox"]).tolist()} for each in results]
    files = written(tmp_path / "my labels.json", labels), written(tmp_path / "results.json", results)
    settings = {"repairs.conformal_level": 0.8, "repairs.min_per_class": 20, "statistics.seed": 3}

    def as_xywh(box):
        return [box[0], box[1], box[2] - box[0], box[3] - box[1]]

    top = follow_the_report(tmp_path, monkeypatch, *files, 0.6, as_xywh, box_format="xyxy", settings=settings)
    assert "the calibrated score (isotonic regression)" in top and "--score-map isotonic" in top


def test_on_coco200_the_report_scores_what_calibrate_deploys(shared_data, tmp_path, monkeypatch):
    files = shared_data / "coco200/labels.json", shared_data / "coco200/faster_rcnn.json"
    assert "--score-map learned" in follow_the_report(tmp_path, monkeypatch, *files)
    by_default = uqdet.calibrate(*files, frames="calibration/faster_rcnn.frames.txt")
    first, second = (uqdet.apply(each, files[1]).rows for each in (by_default, "calibration/faster_rcnn.json"))
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_with_results_to_fit_on_the_command_fits_on_their_frames_alone(tmp_path, monkeypatch):
    """On all labelled frames, the test frames would count as frames on which the detector found nothing."""
    labels, results = scenes(lambda score: score**2, 50)
    fit = written(tmp_path / "fit.json", [each for each in results if each["image_id"] < 30])
    test = written(tmp_path / "test.json", [each for each in results if each["image_id"] >= 30])
    uqdet.evaluate(written(tmp_path / "labels.json", labels), test, fit=fit, out=tmp_path / "report", intervals=False)
    monkeypatch.chdir(tmp_path / "report")
    page = without_meanings((tmp_path / "report/index.html").read_text(encoding="utf-8"))
    assert "without --frames" not in page.lower()
    assert not app(shlex.split(commands_of(page)[1])[1:], standalone_mode=False)
    again, scored = (uqdet.Calibrator.load(name).fitted for name in ("calibration.json", "calibration/test.json"))
    assert again.frames == 30 and again.model_copy(update={"variant": "test"}) == scored


def test_the_thresholds_command_delivers_the_table_on_frames_that_chose_none(tmp_path, monkeypatch):
    labels, results = street_scenes(120)
    files = written(tmp_path / "labels.json", labels), written(tmp_path / "results.json", results)
    uqdet.evaluate(*files, out=tmp_path / "report", analyses=["calibration", "repairs"], intervals=False)
    monkeypatch.chdir(tmp_path / "report")
    page = without_meanings((tmp_path / "report/index.html").read_text(encoding="utf-8"))
    assert page.index("The scores of") < page.index("Which threshold?") < page.index("has a mAP")
    for command in commands_of(page, start='<div class="which">'):
        assert not app(shlex.split(command)[1:], standalone_mode=False)
    chose = {int(name) for name in (tmp_path / "report/calibration/results.frames.txt").read_text().split()}
    new = [each for each in results if each["image_id"] not in chose]
    accepted = [
        each for each, keep in zip(new, uqdet.apply("thresholds.json", new).rows["accepted"], strict=True) if keep
    ]
    for name, number in {"car": 3, "bus": 7}.items():
        right = [each["truth"] is not None for each in matched(labels, accepted, 0.5) if each["category_id"] == number]
        objects = sum(each["category_id"] == number and each["image_id"] not in chose for each in labels["annotations"])
        cells = re.findall(r'class="n">([\d.]+)', re.search(f">{name}</td>.*?</tr>", page, re.DOTALL)[0])
        expected = [objects, np.mean(right), sum(right) / objects, 2 * sum(right) / (len(right) + objects)]
        assert list(map(float, cells)) == pytest.approx(expected, abs=0.0005)
    assert '<section id="threshold_curves">' in page
