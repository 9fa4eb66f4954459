import numpy as np
import pytest
from scipy.stats import bernoulli

from tests.analysis.cases import box, row_of, split_of, value_of
from tests.analysis.simulate import QUICK, simulated_run, simulated_split
from uqdet.analysis.epistemic import epistemic
from uqdet.analysis.matching.run import build_run
from uqdet.analysis.matching.uncertainty_parts import uncertainty_parts
from uqdet.analysis.params import Calibration, Epistemic
from uqdet.metrics.ranking import Sparsification
from uqdet.stats.resampling import Resamples
from uqdet.tables.detections import variance_columns


def test_mutual_information_of_two_passes_that_disagree():
    expected = bernoulli([0.1, 0.9]).entropy().mean()
    variances = dict(zip(variance_columns("epistemic"), [4.0, 1.0, 4.0, 1.0], strict=True))
    split = split_of([], [("a", "car", (0, 0, 20, 10), 0.5)], score_var=0.32, expected_entropy=expected, **variances)
    parts = uncertainty_parts(split)
    assert parts["mutual_information"] == pytest.approx([np.log(2) - expected])
    assert parts["epistemic_variance"] == pytest.approx([0.01])
    assert "aleatoric_variance" not in parts


def test_sparsification_of_evenly_spread_errors():
    error, frame, resamples = (np.arange(1000) + 0.5) / 1000, np.zeros(1000, int), Resamples(1, 2, 0)
    oracle, blind, backwards = (Sparsification.of(resamples, frame, key, error) for key in (error, 0 * error, -error))
    assert [curve.drop_at_half().value for curve in (oracle, blind, backwards)] == pytest.approx([0.25, 0, -0.25])
    # The oracle leaves (1 - removed) / 2, and the removed shares average 0.475.
    assert [curve.ause(oracle).value for curve in (oracle, blind, backwards)] == pytest.approx([0, 0.475, 0.95])


def test_passes_fractions_and_parts():
    model = {"dropout": "subnets", "head": "laplace"}
    pass_counts = [(0, simulated_split(score_noise=2, **model)), (30, simulated_split(**model))]
    quarter = simulated_run(name="quarter", epistemic_share=0.4, **model)
    tables = epistemic(
        [simulated_run(**model)], Epistemic(), Calibration(), QUICK, lambda _: pass_counts, lambda _: [(0.25, quarter)]
    )
    gain = row_of(tables, "map_minus_plain")
    assert gain["low"] > 0
    assert gain["value"] == pytest.approx(value_of(tables, "map", "passes:30") - value_of(tables, "map", "passes:0"))
    assert value_of(tables, "epistemic_variance_over_full", "fraction:0.25") == pytest.approx(4, rel=0.02)
    assert value_of(tables, "aleatoric_variance_over_full", "fraction:0.25") == pytest.approx(0.6 / 0.9, rel=0.02)
    assert "two training runs" in row_of(tables, "epistemic_variance_over_full", "fraction:0.25")["note"]
    ratio = row_of(tables, "epistemic_variance_over_test", split="shifted")
    assert ratio["low"] < 1 < ratio["high"]
    assert value_of(tables, "box_ause", "total") < value_of(tables, "box_ause", "score")
    assert tables.curves["fractions"].query("group == 'map' and split == 'test'")["fraction"].tolist() == [0.25, 1]


def test_fractions_are_compared_on_the_objects_that_both_models_match():
    def run(variances):
        detections = [("a", "car", box(place), 0.9) for place in range(len(variances))]
        objects = [("a", "car", box(place)) for place in range(2)]
        return build_run(split_of(objects, detections, **dict.fromkeys(variance_columns("epistemic"), variances)))

    tables = epistemic([run([1.0, 50.0])], Epistemic(), Calibration(), QUICK, fractions=lambda _: [(0.25, run([3.0]))])
    assert value_of(tables, "epistemic_variance_over_full", "fraction:0.25") == pytest.approx(3)
