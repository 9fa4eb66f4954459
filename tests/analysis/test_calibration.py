import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve

from tests.analysis.cases import box, row_of, split_of, value_of
from tests.analysis.simulate import QUICK, simulated_run, simulated_split
from uqdet.analysis.calibration import calibration, gain_beyond_score, score_errors
from uqdet.analysis.matching.run import build_run
from uqdet.analysis.params import Calibration
from uqdet.analysis.scores import scores_for
from uqdet.metrics.calibration_error import Forecasts, calibration_error, error_when_perfect
from uqdet.metrics.ranking import aurc
from uqdet.stats.resampling import Resamples


def test_d_ece_equals_netcal():
    from netcal.metrics import ECE

    split = simulated_split(overconfidence=0.7)
    expected = ECE(bins=60, detection=True).measure(split.score, split.match.correct.astype(int))
    assert score_errors(split, split.score, Calibration())["d_ece"].value == pytest.approx(expected, abs=1e-12)


def test_laece_of_a_worked_case():
    # Cars: one bin with scores 0.9 and 0.9 and IoUs 0.64 and 0, so |0.32 - 0.9|. The bus: |1 - 0.7|.
    objects = [("a", "car", box(0)), ("a", "bus", box(1))]
    split = split_of(objects, [("a", "car", box(0, 8), 0.9), ("a", "car", box(5), 0.9), ("a", "bus", box(1), 0.7)])
    assert score_errors(split, split.score, Calibration())["laece"].value == pytest.approx((0.58 + 0.3) / 2)


def test_brier_auroc_and_uncertainty_error_equal_scikit_learn():
    split = simulated_split()
    tables, correct = calibration([build_run(split)], Calibration(), QUICK), split.match.correct
    false_rate, true_rate, _ = roc_curve(correct, split.score)
    assert value_of(tables, "brier") == pytest.approx(brier_score_loss(correct, split.score))
    assert value_of(tables, "auroc", "score") == pytest.approx(roc_auc_score(correct, split.score))
    assert value_of(tables, "min_uncertainty_error", "score") == pytest.approx((1 - true_rate + false_rate).min() / 2)


def test_aurc_of_a_worked_case():
    estimate = aurc(Resamples(1, 5, 0), np.zeros(4, int), np.array([4, 1, 2, 3]), np.array([False, True, False, True]))
    assert estimate.value == pytest.approx((0 + 1 / 2 + 1 / 3 + 2 / 4) / 4)


@pytest.mark.parametrize("located", [False, True])
def test_the_value_under_perfect_calibration_is_what_calibrated_scores_get(located):
    rng, resamples, frame = np.random.default_rng(0), Resamples(1, 2, 0), np.zeros(800, int)
    score, errors = rng.uniform(0.05, 0.75, 800), []
    for _ in range(100):
        overlap = rng.uniform(0.6, 1, 800) if located else np.ones(800)
        forecasts = Forecasts(frame, score, overlap * (rng.random(800) < score / (0.8 if located else 1)))
        errors.append(calibration_error(resamples, forecasts, 25).value)
    assert error_when_perfect(forecasts, 25, seed=0).value == pytest.approx(np.mean(errors), rel=0.1)


def test_variance_gains_only_when_it_knows_more_than_the_score():
    gains = {}
    for hint in (0, 0.5):
        run = simulated_run(frames=150, shift=None, dropout="subnets", variance_hint=hint, overconfidence=1)
        gains[hint] = gain_beyond_score(run.fit, run.held_out["test"], scores_for("gain")[0], 0.05)["log_loss_gain"]
    assert abs(gains[0].value) < 0.003
    assert gains[0.5].interval(0.95)[0] > 0.05


def test_the_variance_curve_follows_the_simulated_law():
    tables = calibration([simulated_run(frames=200, shift=None, dropout="subnets")], Calibration(bins=10), QUICK)
    middle = tables.curves["score_variance"].query("0.3 < score < 0.7")
    expected = 0.05 * (middle["score"] * (1 - middle["score"])) ** 2 * np.exp(0.4**2 / 2)
    assert middle["variance"].tolist() == pytest.approx(expected.tolist(), rel=0.1)
    assert row_of(tables, "d_ece")["low"] == 0


def test_the_analyses_load_neither_torch_nor_scikit_learn_on_import():
    heavy = {"torch", "sklearn", "scipy.stats"}
    modules = "analysis, claims, summary"
    code = f"import sys; from uqdet.study.stages import {modules}; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_laece_leaves_out_and_names_classes_without_objects_or_detections():
    objects, stray = [("a", "car", box(0)), ("a", "bike", box(1))], ("a", "bus", box(2), 0.06)
    split = split_of(objects, [("a", "car", box(0), 0.7), stray], classes=("car", "bus", "bike"))
    laece = score_errors(split, split.score, Calibration())["laece"]
    assert laece.value == pytest.approx(0.3)
    assert "having no objects: bus" in laece.note and "having no detections: bike" in laece.note
    split = split_of(objects[:1], [stray])
    assert not score_errors(split, split.score, Calibration())["laece"].known


def test_a_class_detected_in_one_frame_cannot_make_laece_clearly_positive():
    # The cars err by 0.02. The one bus detection errs by 0.9, and weighs as much as all of them.
    objects = [(f"{frame:02d}", "car", box(0)) for frame in range(40)] + [("00", "bus", box(1))]
    detections = [(f"{frame:02d}", "car", box(frame % 2), 0.52) for frame in range(40)] + [("00", "bus", box(5), 0.9)]
    split = split_of(objects, detections)
    laece = score_errors(split, split.score, Calibration())["laece"]
    assert laece.value == pytest.approx(0.46)
    assert laece.interval(0.95)[0] == 0
    assert laece.note == "detected in under 10 frames: bus"


def test_high_scores_bands_and_brier_per_object_of_a_worked_case():
    # Three objects: two are found at 0.5 and 0.25, and one is missed. The other boxes are false.
    found = [("a", "car", box(place), score) for place, score in [(0, 0.5), (1, 0.25), (5, 0.35), (6, 0.1)]]
    split = split_of([("a", "car", box(place)) for place in range(3)], found)
    tables = calibration([build_run(split)], Calibration(), QUICK)
    assert value_of(tables, "d_ece_from30") == pytest.approx((0.5 + 0.35) / 2)
    assert value_of(tables, "brier_per_object") == pytest.approx((0.5**2 + 0.75**2 + 0.35**2 + 0.1**2 + 1) / 3)
    assert value_of(tables, "overconfidence", "score:0.2-0.4") == pytest.approx(0.3 - 0.5)
    assert value_of(tables, "overconfidence", "score:0.4-0.6") == pytest.approx(0.5 - 1)


def test_subnet_dropout_is_compared_with_backbone_dropout_at_its_own_rate():
    def run(name, dropout, rate, std):
        split = split_of([("a", "car", box(0))], [("a", "car", box(0), 0.5)], score_var=std**2)
        made = split.detections.provenance.model_copy(update={"name": name, "dropout": dropout, "rate": rate})
        split.detections = replace(split.detections, provenance=made)
        return build_run(split)

    runs = [run("bb10", "backbone", 0.1, 0.01), run("bb", "backbone", 0.2, 0.06), run("sn", "subnets", 0.2, 0.08)]
    tables = calibration(runs, Calibration(), QUICK)
    assert value_of(tables, "mid_score_std_minus_backbone", variant="sn") == pytest.approx(0.02)
