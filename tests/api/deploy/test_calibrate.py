import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import uqdet
from tests.analysis.simulate import QUICK, simulate
from tests.api.deploy.scenes import scenes, written
from uqdet.core.boxes import CORNERS, SIDES
from uqdet.io.read import read
from uqdet.metrics.box_errors import BoxErrors
from uqdet.metrics.box_scores import nll
from uqdet.metrics.matched import MatchedDetections

STDS = [f"calibrated_std_{side}" for side in SIDES]


def split_from(labels, results):
    reading = read(labels, results)
    return MatchedDetections("test", reading.detections, reading.labels["test"], QUICK)


def coverage(calibrator, split):
    errors = BoxErrors.of(split)
    rows, truth = calibrator.apply(split.detections).rows.iloc[errors.rows], split.object_boxes[errors.objects]
    inner, outer = (rows[[f"{box}_{corner}" for corner in CORNERS]].to_numpy() for box in ("inner", "outer"))
    inside = ((truth - inner) * (truth - outer) <= 0).all(axis=1)
    return pd.Series(inside).groupby(errors.frame).mean().mean()


def nll_gain(calibrator, split):
    """Of each match, over the size baseline."""
    errors = BoxErrors.of(split)
    std = calibrator.apply(split.detections).rows[STDS].to_numpy()[errors.rows]
    return nll(errors.residual, calibrator.fitted.size_scale * errors.lengths, "laplace") - nll(
        errors.residual, std, "laplace"
    )


@pytest.mark.slow
def test_boxes_and_the_miss_rate_per_image_hold_over_resplits_of_dependent_detections():
    split, reached, units = split_from(*scenes(400)), [], set()
    for seed in range(25):
        images = split.images[np.random.default_rng(seed).permutation(400)]
        fit, new = split.select(images[:90]), split.select(images[90:])
        calibrator = uqdet.calibrate(
            fit.labels, fit.detections, miss_rate=0.2, per_image=True, classes="car", level=0.8
        )
        accepted = calibrator.apply(new.detections).rows["accepted"].fillna(False).to_numpy(bool)
        objects = new.objects.assign(missed=~np.isin(np.arange(len(new.objects)), new.match.object[accepted]))
        reached.append(
            [coverage(calibrator, new), objects.query("label == 'car'").groupby("image")["missed"].mean().mean()]
        )
        units.add(calibrator.fitted.conformal.unit)
    covered, missed = np.mean(reached, axis=0)
    assert "model" in units
    # Each band is the guarantee's own, and two standard errors of 25 splits.
    assert 0.785 < covered < 0.86
    assert 0.165 < missed < 0.21


def test_scores_and_stds_fit_new_frames(calibration):
    new = split_from(*scenes(300, seed=1))
    assert nll_gain(calibration, new).mean() > 0.05
    chance = calibration.apply(new.detections).rows["calibrated_score"].to_numpy()
    bins = pd.DataFrame({"chance": chance, "right": new.match.correct}).groupby((5 * chance).astype(int)).mean()
    np.testing.assert_allclose(bins["chance"], bins["right"], atol=0.08)


def test_a_model_that_gains_nothing_is_not_kept():
    """The scores are the true chances, and the detector's own standard deviations are half the true ones."""
    fitted = uqdet.calibrate(*simulate(100, 10, head="laplace", std_factor=0.5)).fitted
    assert (fitted.models, fitted.conformal.unit) == ([], "deviation")
    assert fitted.box_scale == pytest.approx(2, rel=0.07)


def test_the_alarms_bins_never_saw_its_reference():
    fitted = uqdet.calibrate(*simulate(40, 10, dropout="subnets")).fitted
    assert fitted.alarm.bins is not None and len(fitted.alarm.reference["score"]) == 20


def test_a_class_with_enough_frames_gets_its_own_threshold():
    groups = uqdet.calibrate(*scenes(70), miss_rate=0.3).fitted.thresholds.groups
    assert [group.classes for group in groups] == [["car"], ["bus", "tram"]]


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (6, {}, "too few frames to promise anything"),
        (15, {"miss_rate": 0.02}, r"miss rate of 0.02 cannot be promised. The best is 0\.\d"),
        (15, {"miss_rate": 0.02, "per_image": True}, "takes 49 frames with such an object, and there are 1[45]"),
        (40, {"precision": 0.995}, r"precision of 0.995 cannot be promised. The best is 0\.\d"),
        (40, {"precision": 0.8, "classes": "tram"}, "no object of the class tram"),
        (40, {"precision": 0.8, "classes": ["Cars"]}, "no class Cars. Did you mean car"),
        (40, {"precision": 90}, "precision: input should be less than 1"),
        (40, {"precision": 0.8, "miss_rate": 0.1}, "not both"),
        (40, {"classes": "car"}, "no target"),
        (40, {"precision": 0.8, "best_f1": True}, "not both"),
        (40, {"precision": 0.8, "per_image": True}, "Give a miss rate"),
        (40, {"sequences": ""}, "sequences: string should have"),
        (40, {"miss_rate": 1e-300}, "miss_rate: 1e-300 is too close to 0"),
        (40, {"miss_rate": 5e-324, "per_image": True}, "too close to 0"),
        (40, {"precision": 1 - 1e-16}, "precision: .* is too close to 1"),
        (40, {"level": 1 - 1e-16}, "level: .* is too close to 1"),
        (40, {"min_std": 1e300}, "min_std: input should be less"),
    ],
)
def test_what_cannot_be_promised_is_refused_and_nothing_is_written(tmp_path, frames, options, message):
    with pytest.raises(uqdet.UqdetError, match=message):
        uqdet.calibrate(*scenes(frames), out=tmp_path / "out.json", **options)
    assert not list(tmp_path.iterdir())


def test_a_level_beyond_the_frames_gives_no_boxes():
    labels, results = scenes(20)
    calibrator = uqdet.calibrate(labels, results, level=0.99)
    assert any("a level of 0.99 takes 99 frames" in line for line in calibrator.promises)
    assert uqdet.apply(calibrator, results).rows.filter(regex="inner|outer").isna().all(axis=None)


def test_no_file_of_the_users_is_overwritten(tmp_path):
    labels, results = (written(tmp_path / name, each) for name, each in zip("ab", scenes(20), strict=True))
    for out, message in ((labels, "one of the inputs"), (written(tmp_path / "c", [1]), "not a calibration file")):
        with pytest.raises(uqdet.UqdetError, match=message):
            uqdet.calibrate(labels, results, out=out)


@pytest.mark.slow
def test_the_three_commands_run_without_torch(tmp_path):
    for name, content in zip(("labels.json", "results.json"), scenes(30), strict=True):
        written(tmp_path / name, content)
    script = """
import sys
from uqdet.cli.main import app
given = "--labels labels.json --predictions results.json"
lines = f"calibrate {given} --out c.json --miss-rate 0.3", "apply c.json results.json --out a.json"
for line in (*lines, f"review {given} --out r"):
    app(line.split(), standalone_mode=False)
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "At most 30% of all objects are missed" in done.stdout
    assert all(line in done.stdout for line in uqdet.Calibrator.load(tmp_path / "c.json").promises)


def test_coco200_refuses_a_miss_rate_under_its_best(shared_data, command, tmp_path):
    files = ["--labels", shared_data / "coco200/labels.json", "--predictions", shared_data / "coco200/faster_rcnn.json"]
    words = ["calibrate", *files, "--out", tmp_path / "c", "--miss-rate", 0.05, "--class", "person"]
    status, _, error = command(*words, "--per-image")
    assert status == 2 and "best is 0.086 per image" in error and "pooled recall 0.883" in error
    best = re.search(r"The best is ([\d.]+),", command(*words)[2])[1]
    assert 1 - 0.883 < float(best) < 0.25 and command(*words, "--miss-rate", best)[0] == 0


def test_on_coco200_the_stds_beat_box_size_on_new_frames(shared_data):
    split = split_from(shared_data / "coco200/labels.json", shared_data / "coco200/faster_rcnn.json")
    halves = [split.select(split.images[start::2]) for start in (0, 1)]
    gains = [nll_gain(uqdet.calibrate(fit.labels, fit.detections), new) for fit, new in (halves, halves[::-1])]
    assert np.vstack(gains).mean() > 0.07


def test_a_threshold_near_1_is_not_printed_as_1():
    labels, results = scenes(40)
    saturated = [item | {"score": 0.99996 + 0.00003 * item["score"]} for item in results]
    assert "accept from score 0.9999" in " ".join(uqdet.calibrate(labels, saturated, miss_rate=0.3).promises)
