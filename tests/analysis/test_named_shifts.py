"""What a named shift is compared with."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ks_2samp

from tests.analysis.cases import row_of, value_of
from tests.analysis.simulate import QUICK, simulated_run, simulated_split
from uqdet.analysis.accuracy import accuracy
from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.compare.alike import Stored, scored_alike
from uqdet.analysis.epistemic import epistemic
from uqdet.analysis.inputs import Inputs
from uqdet.analysis.params import ANALYSIS_SECTIONS, Accuracy, Calibration, Epistemic, Shift
from uqdet.analysis.shift import shift
from uqdet.core.params import Params

RUN = simulated_run(dropout="subnets")
TEST = RUN.splits["test"]
NO_COCO, FEW = Accuracy(coco=False), Shift(permutations=19)


@pytest.mark.parametrize("frames", [20, 60])
def test_a_corruption_that_changes_nothing_costs_exactly_nothing_and_never_meets_its_own_copy(frames):
    copy = TEST.select(TEST.images[:frames], "fog")
    run = RUN.with_shift(copy, copy.images)
    drop = row_of(accuracy([run], NO_COCO, QUICK), "map_drop", "", "fog")
    assert drop["value"] == 0 and not drop["high"] > 0
    clean, corrupted = (set(split.images) for split in run.two_samples("fog").values())
    assert not clean & corrupted
    assert (len(clean), len(corrupted)) == {20: (40, 20), 60: (30, 30)}[frames]


def test_some_test_frames_are_compared_with_the_others_and_shifted_keeps_its_figures():
    rain, dry = TEST.select(TEST.images[:20], "rain"), TEST.select(TEST.images[20:])
    tables, before = (shift([run], FEW, QUICK) for run in (RUN.with_shift(rain, dry.images), RUN))
    expected = ks_2samp(*(split.score[split.score >= 0.05] for split in (rain, dry))).statistic
    assert value_of(tables, "ks", "score", "rain") == pytest.approx(expected)
    assert tables.metrics.query("split != 'rain'").reset_index(drop=True).equals(before.metrics)


def test_a_shift_of_every_test_frame_has_nothing_to_be_compared_with():
    run = RUN.with_shift(TEST.select(TEST.images, "all"), [])
    rows = [
        row_of(accuracy([run], NO_COCO, QUICK), "map_drop", "", "all"),
        row_of(shift([run], FEW, QUICK), "ks", "score", "all"),
        row_of(epistemic([run], Epistemic(sparsification=False), Calibration(), QUICK), "entropy_over_test", "", "all"),
    ]
    assert all(np.isnan(row["value"]) and row["note"] for row in rows)


@pytest.mark.slow
def test_the_curve_keeps_the_calibrator_of_clean_frames_and_agrees_with_the_other_analyses():
    """At severity 1 the boxes' deviations are a third of the truth, and the scores too high."""
    clean = simulated_run(shift=None, head="laplace")
    fog = simulated_split("test", head="laplace", overconfidence=1.5, std_factor=1 / 3).select(TEST.images, "fog")

    class Corrupted(Inputs):
        def corrupted(self):
            return [(clean, [(0, clean.splits["test"].select(TEST.images, "fog")), (1, fog)])]

    params = Params({name: {} for name in ANALYSIS_SECTIONS} | {"statistics": QUICK.model_dump()})
    curve, others = (
        ANALYSES[name].run(Corrupted([clean.with_shift(fog, fog.images)]), params).tables
        for name in ("severity", "repairs")
    )
    for level, coverage in enumerate([0.9, 1 - 0.1 ** (1 / 3)]):  # of a Laplace distribution
        assert value_of(curve, "coverage", f"severity:{level}", "fog") == pytest.approx(coverage, abs=0.03)
    assert value_of(curve, "alarm_by_score", "severity:0", "fog") < 0.2
    assert value_of(curve, "alarm_by_score", "severity:1", "fog") > 0.99
    same = {
        "d_ece": ("d_ece", "raw"),
        "d_ece_calibrated": ("d_ece", "calibrated"),
        "coverage_calibrated": ("coverage90", "calibrated"),
        "conformal_coverage": ("conformal_coverage", ""),
        "alarm_by_score": ("alarm_rate_10", "score"),
    }
    for metric, key in same.items():
        for level, split in enumerate(["test", "fog"]):
            own, theirs = row_of(curve, metric, f"severity:{level}", "fog"), row_of(others, *key, split)
            assert list(own[["value", "low", "high"]]) == pytest.approx(list(theirs[["value", "low", "high"]]))


def test_two_revisions_are_compared_on_a_shift_only_at_one_severity():
    stored = Stored(TEST.detections, TEST.labels)
    first = {"test": stored, "fog": replace(stored, corruption="fog at severity 3")}
    assert list(scored_alike(first, first, ("a", "b"), QUICK, 0).later.splits) == ["test", "fog"]
    alike = scored_alike(first, first | {"fog": replace(stored, corruption="fog at severity 4")}, ("a", "b"), QUICK, 0)
    assert list(alike.later.splits) == ["test"]
    assert alike.cautions == ["The shift fog is fog at severity 3 in a and fog at severity 4 in b, so it is left out."]
