"""What a named shift is compared with."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

from tests.analysis.cases import row_of, value_of
from tests.analysis.simulate import QUICK, simulated_run
from uqdet.analysis.accuracy import accuracy
from uqdet.analysis.epistemic import epistemic
from uqdet.analysis.params import Accuracy, Calibration, Epistemic, Shift
from uqdet.analysis.shift import shift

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
