import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from uqdet.metrics.ranking import cross_validated_auroc
from uqdet.stats.resampling import Resamples

FRAME = np.arange(120) // 3
FOLD = FRAME % 4


def rows(separation):
    rng = np.random.default_rng(0)
    positive = rng.random(len(FRAME)) < 0.3
    return rng.normal(size=(len(FRAME), 2)) + positive[:, None] * [separation, 0.3], positive


def by_scikit_learn(features, positive, repeats):
    odds = np.empty(len(FRAME))
    for held in (number == FOLD for number in range(4)):
        seen = features[~held]
        scaled = (features.clip(seen.min(axis=0), seen.max(axis=0)) - seen.mean(axis=0)) / seen.std(axis=0)
        drawn = np.repeat(np.flatnonzero(~held), repeats[~held])
        model = LogisticRegression(class_weight="balanced", tol=1e-10).fit(scaled[drawn], positive[drawn])
        odds[held] = model.decision_function(scaled[held])
    return roc_auc_score(positive, odds, sample_weight=repeats)


@pytest.mark.parametrize("separation", [0, 1, 4])
def test_each_resample_equals_scikit_learn_fitted_on_its_repeated_rows(separation):
    features, positive = rows(separation)
    resamples = Resamples(40, 5, 0)
    estimate = cross_validated_auroc(resamples, FRAME, FOLD, features, positive, "")
    expected = [by_scikit_learn(features, positive, weights[FRAME].astype(int)) for weights in resamples.weights.T]
    assert [estimate.value, *estimate.draws] == pytest.approx(expected, abs=1e-6)


def test_too_few_positives_give_the_reason():
    estimate = cross_validated_auroc(Resamples(40, 5, 0), FRAME, FOLD, rows(1)[0], FRAME < 2, "too few")
    assert (estimate.known, estimate.note) == (False, "too few")
