import numpy as np
import pandas as pd
import pytest

from uqdet.analysis.claims import claims
from uqdet.data.detections.table import Provenance
from uqdet.stats.tables import METRIC_COLUMNS
from uqdet.stats.verdict import Side, adjust


def model(name, head="smooth_l1", **options):
    return Provenance(name=name, title=name, classes=("car",), head=head, **options)


SN = model("sn", dropout="subnets", rate=0.2)
LAPLACE = model("laplace", "laplace", box_family="laplace")


def judge(claim, analysis, rows, models):
    table = pd.DataFrame([(*row, "custom", "") for row in rows], columns=METRIC_COLUMNS)
    result = claims({analysis: table}, models, 0.95)
    return result[result["claim"] == claim]


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (-0.019, 0.01, "holds"),
        (-0.05, -0.021, "does not hold"),
        (-0.03, 0.0, "inconclusive"),
        (np.nan, np.nan, "inconclusive"),
    ],
)
def test_the_rule_reaches_all_three_verdicts(low, high, verdict):
    rows = [("sn", "test", "map_minus_baseline", "", np.nan_to_num((low + high) / 2), low, high)]
    result = judge("1", "accuracy", rows, [model("nodrop"), SN])
    assert result[["variant", "verdict", "paper"]].to_numpy().tolist() == [["sn", verdict, 0.001]]


def test_a_range_holds_only_inside_and_fails_only_outside():
    intervals = [(0.9, 1.2), (1.3, 2), (0.1, 0.7), (0.7, 1.3), (0.8, 1)]
    verdicts = [Side(0.8, 1.25).verdict(*interval) for interval in intervals]
    assert verdicts == ["holds", "does not hold", "does not hold", "inconclusive", "inconclusive"]


def test_more_rows_widen_the_intervals_as_bonferroni_does():
    assert adjust(0, -1.959964, 1.959964, 0.95, rows=5) == pytest.approx((-2.575829, 2.575829))
    assert adjust(1, np.exp(-1.959964), np.exp(1.959964), 0.95, 5, ratio=True) == pytest.approx(
        np.exp([-2.575829, 2.575829])
    )
    models = [model(name) for name in "abcde"]
    rows = [(each.name, "shifted", "map_drop", "", 0.1, 0.01, 0.19) for each in models]
    assert judge("2", "accuracy", rows[:1], models[:1])["verdict"].tolist() == ["holds"]
    assert judge("2", "accuracy", rows, models)["verdict"].tolist() == ["inconclusive"] * 5


def test_claim_4_is_the_score_minus_the_variance():
    row = judge(
        "4", "referral", [("sn", "test", "f1_gain10_minus_baseline", "variance", -0.03, -0.05, -0.02)], [SN]
    ).iloc[0]
    assert row[["value", "low", "high"]].tolist() == pytest.approx([0.03, 0.02, 0.05]) and row["verdict"] == "holds"


@pytest.mark.parametrize(
    ("coverage", "distance", "verdict"),
    [((0.89, 0.87, 0.91), (0.01, 0, 0.03), "holds"), ((0.8, 0.78, 0.83), (0.1, 0.07, 0.12), "does not hold")],
)
def test_claim_6a_is_the_distance_from_the_level(coverage, distance, verdict):
    row = judge("6a", "regression", [("laplace", "test", "coverage90", "", *coverage)], [LAPLACE]).iloc[0]
    assert row[["value", "low", "high"]].tolist() == pytest.approx(distance) and row["verdict"] == verdict


def test_claim_6b_needs_a_laplace_model_as_its_reference():
    rows = [("gauss", "test", "nll_minus_reference", "sn", 1.0, 0.5, 1.5)]
    assert judge("6b", "regression", rows, [SN, model("gauss", "gaussian")])["value"].isna().all()


def test_the_thesis_has_no_figure_for_another_rate():
    rows = [("sn", "shifted", "ks_minus_score", "adjusted_variance", 0.1, 0.05, 0.15)]
    assert judge("5a", "shift", rows, [SN])["paper"].tolist() == [0.174]
    assert judge("5a", "shift", rows, [model("sn", dropout="subnets", rate=0.1)])["paper"].isna().all()


def test_every_claim_has_a_row_even_if_nothing_was_run():
    result = claims({}, [model("nodrop")], 0.95)
    assert " ".join(result["claim"]) == "1 2 3 4 5a 5b 6a 6b 6c 7a 7b 8 9a 9b 9c 10a 10b"
    assert set(result["verdict"]) == {"inconclusive"} and result["note"].str.startswith("not tested: ").all()


def test_claim_4_is_not_tested_against_a_baseline_with_dropout():
    row = ("sn", "test", "f1_gain10_minus_baseline", "variance", -0.03, -0.05, -0.02, "custom", "")
    tables = {"referral": pd.DataFrame([row], columns=METRIC_COLUMNS)}
    own, plain = (claims(tables, [model("nodrop"), SN], 0.95, name).set_index("claim") for name in ("sn", "nodrop"))
    assert own.loc["4", ["verdict", "note"]].tolist() == ["inconclusive", "not tested: the baseline has dropout itself"]
    assert plain.loc["4", "verdict"] == "holds"
    assert plain.loc["7a", "note"] == "not tested: the study that measures it is off or was not run"
