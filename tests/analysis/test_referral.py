from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.analysis.cases import box, row_of, split_of, value_of
from tests.analysis.simulate import QUICK, simulate
from uqdet.analysis.matching.run import Run, build_run
from uqdet.analysis.params import Referral
from uqdet.analysis.referral import referral
from uqdet.metrics.matched import MatchedDetections

# Objects lie at places 0 to 5; the one at 5 is never a candidate. At first TP = 3, FP = 2 and FN = 2 + 1.
PLACE = [0, 1, 2, 10, 11, 3, 4, 12, 13, 14, 5]
SCORE = [0.95, 0.9, 0.6, 0.52, 0.8, 0.47, 0.2, 0.3, 0.15, 0.12, 0.08]
VARIANCE = [0.09, 0.08, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.5]


def hand_made():
    detections = [("a", "car", box(place), score) for place, score in zip(PLACE, SCORE, strict=True)]
    others = np.where(np.array(PLACE) >= 13, 0.2, 0)
    return split_of(
        [("a", "car", box(place)) for place in range(6)],
        detections,
        frames=["a", "empty"],
        score_var=VARIANCE,
        score_var_car=VARIANCE,
        score_var_bus=others,
    )


@pytest.fixture(scope="module")
def tables():
    return referral([build_run(hand_made())], Referral(step=0.1, report_at=[0.2]), QUICK)


@pytest.mark.parametrize(
    ("criterion", "true", "false", "missed"),
    [
        ("score", 3, 1, 2),  # 0.52, which was false, and 0.47, which takes its object along
        ("variance", 1, 2, 3),  # two true positives
        ("mean_variance", 3, 2, 3),  # two that were rightly rejected
        ("mean_std", 3, 2, 3),
        ("random", 2.4, 1.6, 2.6),  # a fifth of each kind, but the undetected object stays missed
        ("oracle", 3, 1, 2),  # half of the four mistakes
    ],
)
def test_referring_two_of_ten_candidates(tables, criterion, true, false, missed):
    assert value_of(tables, "precision20", criterion) == pytest.approx(true / (true + false))
    assert value_of(tables, "recall20", criterion) == pytest.approx(true / (true + missed))
    assert value_of(tables, "f1_gain20", criterion) == pytest.approx(2 * true / (2 * true + false + missed) - 6 / 11)


def test_the_curve_starts_without_referral_and_counts_empty_frames(tables):
    curve = tables.curves["referral"].query("group == 'score'")
    assert curve[["precision", "recall"]].iloc[0].tolist() == pytest.approx([0.6, 0.5])
    assert curve["per_image"].tolist() == pytest.approx([0, 0.5, 1, 1.5, 2, 2.5])


def test_variance_is_compared_with_the_score(tables):
    assert value_of(tables, "f1_gain20_minus_baseline", "variance") == pytest.approx(2 / 7 - 6 / 9)
    assert value_of(tables, "f1_gain20_minus_score", "variance") == pytest.approx(2 / 7 - 6 / 9)


def test_a_loss_of_f1_is_named(tables):
    assert "referral lowers F1" in row_of(tables, "f1_gain20", "variance")["note"]
    assert "referral lowers F1" not in row_of(tables, "f1_gain20", "score")["note"]


@pytest.mark.parametrize(
    ("criterion", "true", "false"),
    [
        ("score", 3, 0),  # the two beside the threshold: 0.8, which is false and goes, and 0.6, which is accepted
        ("variance", 2, 1),  # two that were rightly accepted
        ("oracle", 4, 1),
        ("random", 2.6, 0.8),  # a fifth of each kind of mistake
    ],
)
def test_a_reviewer_corrects_two_candidates(criterion, true, false):
    # On the fit frame the best threshold is 0.7. Of the test candidates it accepts two true and one false.
    fit = split_of([("f", "car", box(0))], [("f", "car", box(0), 0.7), ("f", "car", box(1), 0.4)], name="fit")
    splits = {"test": hand_made()}
    found = referral([Run(splits, fit, fit, fit, splits)], Referral(budgets=[1]), QUICK)
    assert value_of(found, "threshold", split="val") == 0.7
    assert value_of(found, "corrected_gain1", criterion) == pytest.approx(2 * true / (true + false + 6) - 4 / 9)


def test_the_corrected_result_ignores_a_rising_rescaling_of_the_scores():
    def analysed(rescale):
        splits = {}
        for name in ("test", "shifted", "val"):
            labels, found = simulate(30, 12, split=name, dropout="subnets", score_noise=0.5)
            found = replace(found, rows=found.rows.assign(score=rescale(found.rows["score"])))
            splits[name] = MatchedDetections(name, found, labels, QUICK)
        return referral([build_run(**splits)], Referral(min_score=0), QUICK)

    plain, rescaled = analysed(lambda score: score), analysed(lambda score: 0.6 * score**3)
    first, second = (each.metrics.query("metric.str.contains('corrected|f1_at')") for each in (plain, rescaled))
    assert len(first) > 30 and first.query("group == 'score'")["low"].gt(0).all()
    pd.testing.assert_frame_equal(first.reset_index(drop=True), second.reset_index(drop=True), check_exact=True)
    assert plain.curves["referral_corrected"].equals(rescaled.curves["referral_corrected"])
    assert value_of(plain, "f1_gain10", "score") > 0 > value_of(rescaled, "f1_gain10", "score")
