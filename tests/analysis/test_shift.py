import numpy as np
import pytest
from scipy.stats import ks_2samp

from tests.analysis.cases import row_of, value_of
from tests.analysis.simulate import QUICK, simulate, simulated_run, simulated_split
from uqdet.analysis.matching.run import build_run
from uqdet.analysis.params import Shift
from uqdet.analysis.shift import shift
from uqdet.metrics.matched import MatchedDetections

SETTINGS = Shift(permutations=199)


def test_ks_equals_scipy_and_binning_hides_a_variance():
    run = simulated_run(dropout="subnets")
    tables = shift([run], SETTINGS, QUICK)
    for quantity, column in (("score", "score"), ("variance", "score_var")):
        expected = ks_2samp(*(split.column(column) for split in run.splits.values())).statistic
        assert value_of(tables, "ks", quantity, "shifted") == pytest.approx(expected)
    assert value_of(tables, "ks_binned", "variance", "shifted") < 0.01 < value_of(tables, "ks", "variance", "shifted")
    assert value_of(tables, "ks_p_value", "score", "shifted") == 1 / 200


def test_adjusted_variance_sees_only_what_the_score_does_not_explain():
    options = {"frames": 150, "dropout": "subnets"}
    explained = shift([simulated_run(**options)], SETTINGS, QUICK)
    assert row_of(explained, "ks_minus_score", "adjusted_variance", "shifted")["high"] < 0

    # Unlabelled frames with the same scores, whose variance is twice as large.
    _, detections = simulate(split="shifted", **options)
    detections.rows["score_var"] *= 2
    shifted = MatchedDetections("shifted", detections, None, QUICK)
    tables = shift([build_run(simulated_split(**options), shifted, simulated_split("val", **options))], SETTINGS, QUICK)
    assert row_of(tables, "ks_minus_score", "adjusted_variance", "shifted")["low"] > 0.3


def test_without_val_nothing_is_fitted_on_the_frames_that_are_scored():
    test, shifted = (simulated_split(name, dropout="subnets") for name in ("test", "shifted"))
    row = row_of(shift([build_run(test, shifted)], SETTINGS, QUICK), "ks", "adjusted_variance", "shifted")
    assert np.isnan(row["value"]) and "fit frames" in row["note"]

    run = build_run(test, shifted, borrow=0.5)
    parts = [set(split.images) for split in (run.fit, run.cal, run.held_out["test"])]
    assert [len(part) for part in parts] == [15, 15, 30]
    assert set.union(*parts) == set(run.splits["test"].images)
    assert value_of(shift([run], SETTINGS, QUICK), "ks", "adjusted_variance", "shifted") > 0


def test_val_is_halved_as_its_labels_say():
    run = simulated_run(frames=6)
    assert set(run.fit.labels.frames["half"]) == {"fit"} and set(run.cal.labels.frames["half"]) == {"cal"}


def test_ks_from_a_higher_score_equals_scipy():
    run = simulated_run(dropout="subnets")
    tables = shift([run], Shift(permutations=9, min_score=0.1, floors=[0.1, 0.3]), QUICK)
    expected = ks_2samp(*(split.score[split.score >= 0.3] for split in run.splits.values())).statistic
    assert value_of(tables, "ks_from30", "score", "shifted") == pytest.approx(expected)
    assert "ks_from10" not in set(tables.metrics["metric"])
