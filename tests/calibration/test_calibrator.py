"""The public object: its settings, its choice of a score map, its sample, and what a loaded one imports."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import uqdet
from tests.api.deploy.scenes import scenes
from tests.report.test_answer import scenes as with_chances
from uqdet.calibration import fitting
from uqdet.stats.splitting import sample


def step(score):
    return 0.9 if score > 0.5 else 0.1


def wrong_if_wide():
    """Square boxes are right and wide ones wrong, whatever their score, so only the learned model can tell."""
    labels, results = with_chances(lambda score: 1, 30)
    wrong = np.random.default_rng(0).random(len(results)) < 0.5
    return labels, [
        each | {"bbox": [each["bbox"][0], 200, 80, 20]} if is_wrong else each
        for each, is_wrong in zip(results, wrong, strict=True)
    ]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (lambda: with_chances(lambda score: score, 60), "platt"),
        (lambda: with_chances(step, 60), "isotonic"),
        (wrong_if_wide, "learned"),
        (lambda: with_chances(step, 15), "platt"),  # too few frames to choose on
    ],
)
def test_the_automatic_choice_is_the_map_that_the_data_call_for(given, expected):
    assert uqdet.Calibrator().fit(*given()).fitted.score_map == expected


@pytest.mark.parametrize(("score_map", "near"), [("isotonic", True), ("platt", False)])
def test_a_named_map_gives_the_calibrated_score_also_from_its_file(tmp_path, score_map, near):
    labels, results = with_chances(step, 60)
    uqdet.Calibrator(score_map=score_map, miss_rate=0.3, level=0.8).fit(labels, results).save(tmp_path / "c.json")
    loaded = uqdet.Calibrator.load(tmp_path / "c.json")
    assert loaded.settings == uqdet.Calibrator(score_map=score_map, miss_rate=0.3, level=0.8).settings
    assert any(score_map in line.lower() for line in loaded.promises)
    rows = loaded.apply([results[0] | {"score": score} for score in (0.45, 0.55)]).rows
    assert np.allclose(rows["calibrated_score"], [0.1, 0.9], atol=0.1) == near


def test_the_learned_map_can_be_asked_for_where_it_would_not_be_chosen():
    labels, results = with_chances(lambda score: score, 60)
    calibrator = uqdet.Calibrator(score_map="learned").fit(labels, results)
    rows = calibrator.apply(results).rows
    assert calibrator.fitted.match_model and (rows["calibrated_score"] - rows["score"]).abs().mean() < 0.05


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: uqdet.Calibrator(score_map="best"), "score_map: input should be 'auto', 'learned', 'platt' or"),
        (lambda: uqdet.Calibrator().apply([]), "not fitted"),
        (lambda: uqdet.Calibrator().fit(None, []), "no labels"),
        (lambda: uqdet.Calibrator(score_map="learned").fit(*scenes(15)), "learned score map takes 20 frames"),
        (lambda: uqdet.Calibrator().fit(*scenes(15), frames=["0001", "1.jpg"]), "1 are not among .* such as 1.jpg"),
        (lambda: uqdet.Calibrator().fit(*scenes(15), frames="0001"), "frames: 0001 is not a file"),
        (lambda: uqdet.apply([], "c.json"), "must be a path or a Calibrator"),
    ],
)
def test_a_misuse_is_named(use, message):
    with pytest.raises(uqdet.UqdetError, match=message):
        use()


def test_it_shows_its_settings_and_whether_it_is_fitted():
    assert repr(uqdet.Calibrator(precision=0.8, classes=np.array(["car", "bus"]))).startswith(
        "<unfitted Calibrator: precision=0.8 miss_rate=None classes=['car', 'bus'] level=0.9"
    )
    assert repr(uqdet.Calibrator.load(Path(__file__).with_name("calibration_v2.json"))).startswith("<fitted")


def test_a_sample_holds_whole_frames_and_no_more_than_it_needs():
    frame = np.random.default_rng(0).permutation(np.repeat(np.arange(50), 10))
    for rows, min_frames, expected in ((95, 1, 10), (100, 1, 10), (101, 1, 11), (95, 20, 20), (900, 1, 50)):
        counts = np.bincount(frame[sample(frame, rows, min_frames)])
        assert sorted(counts[counts > 0]) == [10] * expected


def test_the_sample_does_not_depend_on_the_order_of_the_results(monkeypatch):
    labels, results = scenes(60)
    whole = uqdet.Calibrator(score_map="learned").fit(labels, results)
    for name, value in {"SAMPLED_FRAMES": 25, "SAMPLED_DETECTIONS": 1, "SAMPLED_MATCHES": 1}.items():
        monkeypatch.setattr(fitting, name, value)
    sampled = [uqdet.Calibrator(score_map="learned").fit(labels, each) for each in (results, results[::-1])]
    first, second, of_all = (each.apply(results).rows.filter(regex="calibrated|outer") for each in (*sampled, whole))
    np.testing.assert_allclose(first, second, rtol=1e-6)
    assert not np.allclose(first["calibrated_score"], of_all["calibrated_score"], atol=0.01)


def test_a_loaded_calibrator_gives_its_values_without_pandas_scipy_or_torch():
    script = """
import sys, uqdet
out = uqdet.Calibrator.load(sys.argv[1], min_score=0)([[5, 5, 45, 25]], [0.5], ["bus"])
out.covariance("cxcyah")
print(out.calibrated_score[0], *{"pandas", "scipy", "torch"} & sys.modules.keys())
"""
    command = [sys.executable, "-c", script, Path(__file__).with_name("calibration_v2.json")]
    assert float(subprocess.check_output(command)) == pytest.approx(1 / (1 + 1 / np.e))
