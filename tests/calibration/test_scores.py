import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from uqdet.calibration.features import DetectionArrays, logit
from uqdet.calibration.learned import fit_score_maps
from uqdet.calibration.parts import PLAIN_MAPS


def scored(score, names):
    label, classes = pd.factorize(pd.Series(names), sort=True)
    return DetectionArrays(np.zeros((len(score), 4)), score, np.arange(len(score)), label, list(classes))


@pytest.mark.parametrize("method", PLAIN_MAPS)
def test_each_common_class_gets_its_own_map_and_a_rare_one_the_pooled(method):
    rng = np.random.default_rng(0)
    label = pd.Series(["car"] * 10_000 + ["bus"] * 10_000 + ["train"] * 40)
    score = rng.uniform(0.05, 0.95, len(label))
    # Cars are right at their score, and the others at a quarter of its odds.
    correct = rng.random(len(label)) < np.where(label == "car", score, score / (4 - 3 * score))
    fitted = fit_score_maps(scored(score, label), correct, min_per_class=50)
    assert list(fitted.by_class) == ["bus", "car"]
    assert fitted.chance(scored(np.full(3, 0.5), ["car", "bus", "train"]), method) == pytest.approx(
        [0.5, 0.2, 0.35], abs=0.05
    )


@pytest.mark.parametrize("seed", range(30))
def test_both_maps_are_scikit_learns(seed):
    """Also where the score separates right from wrong, is saturated, tied or constant."""
    rng = np.random.default_rng(seed)
    score = rng.beta(*rng.choice([0.05, 1, 30], 2), rng.choice([40, 2000])).round(rng.choice([0, 2, 9]))
    noise = rng.choice([0, 0.01, 1]) * rng.normal(size=len(score))
    correct = (score + noise).argsort(kind="stable").argsort() >= rng.integers(10, len(score) - 10)
    fitted = fit_score_maps(scored(score, ["car"] * len(score)), correct, 10**6)
    platt = LogisticRegression(C=100, tol=1e-12, solver="newton-cholesky").fit(logit(score)[:, None], correct)
    expected = platt.predict_proba(logit(score)[:, None])[:, 1]
    np.testing.assert_allclose(fitted.chance(scored(score, ["car"] * len(score)), "platt"), expected, atol=1e-5)
    grid, isotonic = np.linspace(0, 1, 101), IsotonicRegression(out_of_bounds="clip").fit(score, correct)
    np.testing.assert_allclose(fitted.pooled.isotonic(grid), isotonic.predict(grid), atol=1e-9)
