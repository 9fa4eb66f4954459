import numpy as np
import pytest

import uqdet
from tests.analysis.cases import row_of, value_of
from tests.analysis.simulate import QUICK, simulated_run, simulated_split
from uqdet.analysis.inputs import Inputs
from uqdet.analysis.matching.run import build_run
from uqdet.analysis.repairs import repairs
from uqdet.calibration.conformal import conformal_quantile
from uqdet.core.params import Params
from uqdet.metrics.box_errors import BoxErrors

FLAWED = {"overconfidence": 1.0, "std_factor": 0.5, "head": "laplace"}


def calibrated(run):
    sections = {name: {} for name in ("repairs", "calibration", "regression", "shift")}
    result = repairs(Inputs([run]), Params(sections | {"statistics": QUICK.model_dump()}))
    return result.tables, result.calibrations["nodrop"]


@pytest.fixture(scope="module")
def run():
    return simulated_run(frames=600, per_frame=10, **FLAWED)


@pytest.fixture(scope="module")
def result(run):
    return calibrated(run)


def test_calibration_undoes_the_simulated_flaws(result):
    tables, fitted = result[0], result[1].fitted
    assert (fitted.scores.pooled.slope, fitted.scores.pooled.intercept) == pytest.approx((1, -1), abs=0.12)
    assert fitted.box_scale == pytest.approx(2, rel=0.05)
    for method in ("calibrated", "platt", "isotonic"):
        assert row_of(tables, "d_ece_minus_raw", method)["high"] < 0
    for group in ("calibrated", "scaled"):
        assert value_of(tables, "coverage90", group) == pytest.approx(0.9, abs=0.015)
    assert row_of(tables, "nll_minus_size_baseline", "calibrated")["high"] < 0


def test_conformal_boxes_cover_and_deviations_make_them_tighter(result):
    tables, _ = result
    assert value_of(tables, "conformal_coverage") == pytest.approx(0.9, abs=0.04)
    assert value_of(tables, "conformal_coverage", "size_baseline") == pytest.approx(0.9, abs=0.04)
    assert value_of(tables, "conformal_width") < value_of(tables, "conformal_width", "size_baseline")


def test_applied_boxes_hold_the_true_ones_as_often_as_the_table_says(run, result):
    tables, fitted = result
    test = run.splits["test"]
    rows = fitted.apply(test.detections).rows.join(test.match_table().filter(like="true_")).dropna(subset="true_x1")
    inside = np.ones(len(rows), bool)
    for corner in ("x1", "y1"):
        inside &= rows[f"true_{corner}"].between(rows[f"outer_{corner}"], rows[f"inner_{corner}"])
    for corner in ("x2", "y2"):
        inside &= rows[f"true_{corner}"].between(rows[f"inner_{corner}"], rows[f"outer_{corner}"])
    assert inside.mean() == pytest.approx(value_of(tables, "conformal_coverage", "all_objects"))


def test_the_alarm_is_quiet_on_test_and_catches_longer_shifted_windows(result):
    tables, _ = result
    assert value_of(tables, "alarm_rate_5", "score") == pytest.approx(0.05, abs=0.03)
    caught = [value_of(tables, f"alarm_rate_{window}", "score", "shifted") for window in (1, 5, 10, 30)]
    assert caught == sorted(caught) and caught[-1] > 0.99
    assert "no variance" in row_of(tables, "alarm_rate_5", "variance")["note"]


def test_the_test_split_has_no_say_in_what_is_fitted():
    val = simulated_split("val", **FLAWED)
    first, second = (build_run(simulated_split(seed=seed, **FLAWED), val=val) for seed in (1, 2))
    assert calibrated(first)[1].fitted == calibrated(second)[1].fitted


@pytest.mark.parametrize("frames", [30, 80])
def test_no_promise_rests_on_the_half_that_picked_the_checkpoint(frames):
    val = simulated_split("val", frames=frames, **FLAWED)
    fitted = uqdet.calibrate(val.labels, val.detections, miss_rate=0.9).fitted
    assert fitted.frames == frames and fitted.conformal.model is None
    on_cal = val.select(val.labels.frames.query("half == 'cal'")["image"])
    errors = BoxErrors.of(on_cal)
    scores = np.abs(errors.residual / errors.std(floor=0.01)).max(axis=1)
    assert fitted.conformal.quantile == conformal_quantile(scores, errors.frame, 0.9)
    assert fitted.alarm.reference["detections"] == np.bincount(on_cal.frame[on_cal.score >= 0.05]).tolist()
    assert fitted.thresholds == uqdet.calibrate(on_cal.labels, on_cal.detections, miss_rate=0.9).fitted.thresholds


def test_the_calibration_of_a_study_is_that_of_calibrate_on_its_val_frames(run, result):
    assert result[1].fitted == uqdet.calibrate(run.val.labels, run.val.detections).fitted


def test_frames_that_the_calibration_would_refuse_get_a_reason_and_no_figure():
    val, test = simulated_split("val", **FLAWED), simulated_split(**FLAWED)
    tables, _ = calibrated(build_run(test, simulated_split("shifted"), val))
    for metric, group in ("conformal_coverage", ""), ("nll", "calibrated"), ("d_ece", "calibrated"):
        assert "these predictions have none" in row_of(tables, metric, group, "shifted")["note"]
    assert value_of(tables, "d_ece", "platt", "shifted") > 0
