import numpy as np
import pytest

from tests.analysis.cases import box, row_of, split_of, value_of
from tests.analysis.simulate import QUICK
from uqdet.analysis.params import Referral
from uqdet.analysis.referral import referral
from uqdet.analysis.shared.run import build_run

# Objects lie at places 0 to 5; the one at 5 is never a candidate. At first TP = 3, FP = 2 and FN = 2 + 1.
PLACE = [0, 1, 2, 10, 11, 3, 4, 12, 13, 14, 5]
SCORE = [0.95, 0.9, 0.6, 0.52, 0.8, 0.47, 0.2, 0.3, 0.15, 0.12, 0.08]
VARIANCE = [0.09, 0.08, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.5]


@pytest.fixture(scope="module")
def tables():
    detections = [("a", "car", box(place), score) for place, score in zip(PLACE, SCORE, strict=True)]
    others = np.where(np.array(PLACE) >= 13, 0.2, 0)
    split = split_of(
        [("a", "car", box(place)) for place in range(6)],
        detections,
        frames=["a", "empty"],
        score_var=VARIANCE,
        score_var_car=VARIANCE,
        score_var_bus=others,
    )
    return referral([build_run(split)], Referral(step=0.1, report_at=[0.2]), QUICK)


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
