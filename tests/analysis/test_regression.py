import numpy as np
import pytest
from scipy import stats
from scipy.integrate import trapezoid

from tests.analysis.cases import box, row_of, split_of, value_of
from tests.analysis.simulate import QUICK, simulated_run
from uqdet.analysis.matching.run import build_run
from uqdet.analysis.params import Regression
from uqdet.analysis.regression import regression
from uqdet.metrics.box_scores import covered, energy_score, nll
from uqdet.stats.ranks import spearman
from uqdet.stats.resampling import Resamples
from uqdet.tables.detections import variance_columns

FAMILIES = {"laplace": lambda std: stats.laplace(scale=std / np.sqrt(2)), "gaussian": lambda std: stats.norm(scale=std)}


@pytest.mark.parametrize("family", FAMILIES)
def test_nll_and_coverage_equal_scipy(family):
    rng = np.random.default_rng(0)
    residual, std = rng.normal(0, 3, (500, 4)), rng.uniform(0.5, 5, (500, 4))
    law = FAMILIES[family](std)
    assert nll(residual, std, family) == pytest.approx(-law.logpdf(residual))
    assert (covered(residual, std, family, 0.9) == (np.abs(residual) <= law.ppf(0.95))).all()


def test_the_energy_score_of_one_gaussian_side_is_its_crps():
    residual, std = np.full((4000, 1), 3.0), np.full((4000, 1), 2.0)
    z = 1.5
    crps = 2 * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))
    assert energy_score(residual, std, "gaussian", seed=0).mean() == pytest.approx(crps, rel=0.01)


def test_spearman_equals_scipy_with_ties_and_discounts_a_shared_cause():
    rng, frame, resamples = np.random.default_rng(0), np.zeros(3000, int), Resamples(1, 2, 0)
    size = rng.uniform(size=3000)
    first, second = np.round(size + rng.normal(0, 0.3, (2, 3000)), 1)
    assert spearman(resamples, frame, first, second).value == pytest.approx(stats.spearmanr(first, second).statistic)
    assert abs(spearman(resamples, frame, first, second, given=size).value) < 0.05


@pytest.fixture(scope="module")
def tables():
    variants = {
        "nodrop": {},
        "laplace": {"head": "laplace"},
        "gauss": {"head": "gaussian"},
        "narrow": {"head": "laplace", "std_factor": 0.5},
    }
    runs = [simulated_run(frames=200, shift=None, name=name, **options) for name, options in variants.items()]
    return regression(runs, Regression(), QUICK)


def test_true_scales_cover_and_halved_ones_do_not(tables):
    assert value_of(tables, "coverage90", variant="laplace") == pytest.approx(0.9, abs=0.01)
    assert value_of(tables, "normalised_std", variant="laplace") == pytest.approx(1, abs=0.03)
    assert value_of(tables, "interval_calibration_error", variant="laplace") < 0.01
    assert value_of(tables, "coverage90", variant="narrow") == pytest.approx(1 - np.sqrt(0.1), abs=0.015)
    assert value_of(tables, "normalised_std", variant="narrow") == pytest.approx(2, abs=0.06)


def test_each_model_is_scored_under_its_own_family(tables):
    # The entropies of a Gaussian and of a Laplace distribution with one variance differ by log(π / e) / 2.
    row = row_of(tables, "nll_minus_reference", "laplace", variant="gauss")
    assert row["low"] < np.log(np.pi / np.e) / 2 < row["high"]


def test_knowing_the_noise_beats_knowing_the_size(tables):
    assert row_of(tables, "nll_minus_size_baseline", variant="laplace")["high"] < 0
    assert value_of(tables, "noise_correlation", "relative", variant="laplace") == pytest.approx(1, abs=1e-3)
    assert value_of(tables, "noise_correlation", "size_baseline", variant="laplace") < 0.9
    assert np.isnan(value_of(tables, "nll")) and np.isfinite(value_of(tables, "nll", "size_baseline"))


def test_the_normalised_histogram_is_a_density(tables):
    curve = tables.curves["residuals"].query("variant == 'laplace' and group == 'normalised'")
    assert trapezoid(curve["density"], curve["value"]) == pytest.approx(1, abs=0.01)


def test_the_loose_match_keeps_the_tails_and_a_zero_deviation_is_raised():
    objects = [("a", "car", box(0)), ("a", "car", box(1))]
    detections = [("a", "car", box(0, 9), 0.9), ("a", "car", box(1, 5), 0.9)]
    split = split_of(objects, detections, **dict.fromkeys(variance_columns("box"), 0.0))
    tables = regression([build_run(split)], Regression(), QUICK)
    assert (value_of(tables, "mean_error"), value_of(tables, "mean_error", "iou:0.1")) == (0.5, 1.5)
    assert np.isfinite(value_of(tables, "nll")) and "4 of 4 standard deviations" in row_of(tables, "nll")["note"]


def test_laplace_errors_read_as_gaussian_miss_the_middle_levels_and_lose_likelihood():
    heads = {"nodrop": "laplace", "gauss": "gaussian"}
    runs = [simulated_run(shift=None, frames=200, name=name, head=head) for name, head in heads.items()]
    found = regression(runs, Regression(), QUICK)
    levels = np.linspace(0.05, 0.95, 19)
    coverage = 2 * FAMILIES["laplace"](1).cdf(stats.norm.ppf((1 + levels) / 2)) - 1
    assert value_of(found, "worst_coverage_gap", variant="gauss") == pytest.approx((coverage - levels).max(), abs=0.02)
    assert row_of(found, "worst_coverage_gap")["high"] < 0.05
    assert value_of(found, "coverage90_per_box") == pytest.approx(0.9**4, abs=0.03)
    # Whichever family the model was trained with: the entropies differ by log(π / e) / 2.
    for name in heads:
        assert value_of(found, "nll_gaussian_minus_laplace", variant=name) == pytest.approx(0.072, abs=0.015)
