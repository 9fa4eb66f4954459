"""The learned models against scikit-learn's solvers of the same penalised losses."""

import numpy as np
import pytest
from sklearn.linear_model import GammaRegressor, LogisticRegression
from sklearn.preprocessing import scale

import uqdet
from tests.api.deploy.scenes import scenes
from uqdet.calibration.features import BOX_FEATURES, MATCH_FEATURES, DetectionArrays
from uqdet.calibration.learned import fit_box_model, fit_match_model
from uqdet.calibration.parts import term_value


@pytest.fixture(scope="module")
def found():
    plain = DetectionArrays.of(uqdet.read_predictions(scenes(60)[1]), 0.01)
    return plain.with_features(np.arange(len(plain.score)))


def design(found, names, sides):
    values = np.array([np.broadcast_to(term_value(found, name), (len(found.score), sides)).ravel() for name in names]).T
    return scale(values.round(12))


@pytest.mark.parametrize("noise", [0, 0.3])
def test_the_match_model_is_ridge_logistic_regression_also_where_the_score_separates(found, noise):
    correct = found.score + noise * np.random.default_rng(0).normal(size=len(found.score)) > 0.5
    inputs = np.column_stack([design(found, MATCH_FEATURES, 1), found.label == 0, found.label == 1])
    expected = LogisticRegression(C=1 / 3, tol=1e-10, solver="newton-cholesky").fit(inputs, correct)
    np.testing.assert_allclose(
        fit_match_model(found, correct).chance(found), expected.predict_proba(inputs)[:, 1], 1e-4
    )


@pytest.mark.parametrize("spread", [0.3, 2])
def test_the_box_model_is_ridge_gamma_regression_also_with_heavy_tails(found, spread):
    error = 0.02 * np.random.default_rng(0).lognormal(-found.score[:, None], spread, found.boxes.shape).clip(1e-3)
    inputs = design(found, BOX_FEATURES, 4)
    expected = GammaRegressor(alpha=100 / error.size, tol=1e-10, solver="newton-cholesky").fit(inputs, error.ravel())
    std = fit_box_model(found, error * found.lengths).std(found)
    np.testing.assert_allclose((std / found.lengths).ravel() / np.sqrt(2), expected.predict(inputs), 1e-4)


def test_a_row_has_the_same_features_whichever_others_are_asked_for(found):
    rows = np.random.default_rng(0).permutation(len(found.score))[:50]
    some = found.with_features(rows).features
    for name in (*MATCH_FEATURES, *BOX_FEATURES):
        np.testing.assert_allclose(some[name], found.features[name][rows], err_msg=name)


def test_a_class_mass_sums_the_scores_of_its_class_and_frame_that_are_no_lower(found):
    alike = (found.frame[:, None] == found.frame) & (found.label[:, None] == found.label)
    expected = (alike & (found.score >= found.score[:, None])) @ found.score
    np.testing.assert_allclose(np.expm1(found.features["class_mass"][:, 0]), expected)
