import numpy as np
import pandas as pd
import pytest

from uqdet.analysis.claims.statements import CLAIMS
from uqdet.analysis.claims.verdicts import ClaimRow, claims, obstacle
from uqdet.analysis.flags import Flags
from uqdet.stats.estimate import Measured
from uqdet.stats.tables import METRIC_COLUMNS
from uqdet.stats.verdict import Side, adjust
from uqdet.tables.provenance import Provenance


def model(name, head="smooth_l1", **options):
    return Provenance(name=name, title=name, classes=("car",), head=head, **options)


NODROP, SN, BB = model("nodrop"), model("sn", dropout="subnets", rate=0.2), model("bb", dropout="backbone", rate=0.2)
LAPLACE = model("laplace", "laplace", box_family="laplace")
BOTH = model("both", "laplace", box_family="laplace", dropout="subnets", rate=0.2)
MODELS = [NODROP, SN, BB, LAPLACE, BOTH]

# Written from docs/claims.md: the table, variant, split, metric and group, and a value on each side of the margin.
CASES = {
    "1": ("accuracy", "sn", "test", "map_minus_baseline", "", -0.015, -0.025),
    "2": ("accuracy", "nodrop", "shifted", "map_drop", "", 0.005, -0.005),
    "3": ("calibration", "sn", "test", "brier_per_object_minus_baseline", "", -0.015, -0.025),
    "4": ("referral", "sn", "test", "corrected_gain4.3_minus_score", "variance", -0.005, 0.005),
    "5a": ("shift", "sn", "shifted", "ks_minus_score", "adjusted_variance", 0.005, -0.005),
    "5b": ("shift", "bb", "shifted", "ks_minus_score", "adjusted_variance", -0.005, 0.005),
    "6a": ("regression", "laplace", "test", "worst_coverage_gap", "", 0.045, 0.055),
    "6b": ("regression", "laplace", "test", "nll_gaussian_minus_laplace", "", 0.005, -0.005),
    "6c": ("regression", "sn", "test", "normalised_std", "", 1.005, 0.995),
    "7a": ("novelty", "novelty", "novel", "auroc_gain", "box_std", 0.015, 0.025),
    "7b": ("novelty", "novelty", "novel", "auroc_gain", "reconstruction_error_mse", 0.015, 0.025),
    "8": ("epistemic", "sn", "test", "map_minus_plain", "", 0.005, -0.005),
    "9a": ("epistemic", "both", "test", "epistemic_variance_over_full", "fraction:0.25", 1.255, 0.795),
    "9b": ("epistemic", "sn", "shifted", "epistemic_variance_over_test", "", 1.005, 0.995),
    "9c": ("epistemic", "both", "test", "aleatoric_variance_over_full", "fraction:0.25", 1.245, 1.255),
    "10a": ("epistemic", "laplace", "test", "box_error_drop", "total", 0.005, -0.005),
    "10b": ("accuracy", "both", "test", "map_minus_baseline", "", 0.005, -0.005),
    "11": ("calibration", "sn", "test", "mid_score_std_minus_backbone", "", 0.005, -0.005),
    "12a": ("calibration", "nodrop", "test", "overconfidence", "score:0.2-0.4", 0.005, -0.005),
    "12b": ("calibration", "nodrop", "test", "overconfidence", "score:0.4-0.6", -0.005, 0.005),
    "13": ("accuracy", "laplace", "test", "map_minus_baseline", "", -0.015, -0.005),
}


def tables_of(*rows):
    """Each row is the table, variant, split, metric, group, value and, optionally, its interval's reach."""
    padded = [(*row, np.nan)[:7] for row in rows]
    table = pd.DataFrame(padded, columns=["table", *METRIC_COLUMNS[:5], "reach"])
    table = table.assign(low=table["value"] - table["reach"], high=table["value"] + table["reach"], data="", note="")
    return {name: own[METRIC_COLUMNS] for name, own in table.groupby("table")}


def judge(claim, value, reach=0.002, *others, models=MODELS, baseline="nodrop"):
    where = CASES[claim][:5]
    result = claims(tables_of((*where, value, reach), *others), models, 0.95, baseline)
    return result.set_index(["claim", "variant"]).loc[claim, where[1]]


def falling(name, fall=0.04, group=""):
    return "training", name, "train", "final_fall", group, fall


@pytest.mark.slow
@pytest.mark.parametrize("claim", [claim.name for claim in CLAIMS])
def test_every_claim_reaches_each_verdict(claim):
    true, false = CASES[claim][5:]
    verdicts = [judge(claim, *each)["verdict"] for each in [(true,), (false,), ((true + false) / 2, 0.03)]]
    assert verdicts == ["holds", "does not hold", "inconclusive"]


def test_inserted_dropout_is_judged_against_its_own_detector_alone_and_with_a_note():
    yolo = {"head": None, "outside": True, "initial_weights": "ultralytics:1f"}
    inserted, plain = model("sn", dropout="inserted", rate=0.1, **yolo), model("nodrop", **yolo)
    row = judge("1", 0.0, models=[plain, inserted])
    assert row["verdict"] == "holds" and "not trained for it" in row["note"]
    for other in (NODROP, plain.model_copy(update={"initial_weights": "ultralytics:2e"})):
        assert judge("1", 0.0, models=[other, inserted])["note"] == "not tested: the baseline is another detector"


def test_without_an_interval_there_is_no_verdict():
    assert judge("1", 0.0, np.nan)[["verdict", "paper", "scope"]].tolist() == ["inconclusive", 0.001, "this checkpoint"]


def test_a_range_holds_only_inside_and_fails_only_outside():
    intervals = [(0.9, 1.2), (1.3, 2), (0.1, 0.7), (0.7, 1.3), (0.8, 1)]
    verdicts = [Side(0.8, 1.25).verdict(*interval) for interval in intervals]
    assert verdicts == ["holds", "does not hold", "does not hold", "inconclusive", "inconclusive"]


def test_more_rows_widen_the_intervals_as_bonferroni_does():
    assert adjust(0, -1.959964, 1.959964, 0.95, rows=5) == pytest.approx((-2.575829, 2.575829))
    assert adjust(1, np.exp(-1.959964), np.exp(1.959964), 0.95, 5, ratio=True) == pytest.approx(
        np.exp([-2.575829, 2.575829])
    )
    others = [("accuracy", each.name, "shifted", "map_drop", "", 0.1, 0.09) for each in MODELS[1:]]
    assert [judge("2", 0.1, 0.09, *rows)["verdict"] for rows in ([], others)] == ["holds", "inconclusive"]


def test_claim_4_is_the_score_minus_the_variance_at_the_last_budget():
    rows = [
        ("referral", "sn", "test", f"corrected_gain{budget}{suffix}", "variance", value, 0.01)
        for budget, value in (("4.3", 0.5), ("2", -0.03))
        for suffix in ("", "_minus_score")
    ]
    row = claims(tables_of(*rows), [SN], 0.95, "sn").set_index("claim").loc["4"]
    assert row[["value", "low", "high"]].tolist() == pytest.approx([0.03, 0.02, 0.04])
    assert row["verdict"] == "holds" and "2 corrections a frame" in row["statistic"]


def test_the_thesis_has_no_figure_for_another_rate():
    assert judge("5a", 0.1)["paper"] == 0.174
    assert np.isnan(judge("5a", 0.1, models=[model("sn", dropout="subnets", rate=0.1)])["paper"])


def test_every_claim_has_a_row_even_if_nothing_was_run():
    result = claims({}, [NODROP], 0.95)
    assert list(result["claim"]) == list(CASES)
    assert set(result["verdict"]) == {"inconclusive"} and result["note"].str.startswith("not tested: ").all()
    assert result.set_index("claim").loc["7a", "note"] == "not tested: the study that measures it is off or was not run"


@pytest.mark.parametrize("change", [{"fusion": "bayesod"}, {"networks": 3, "members": 3}])
def test_a_fusion_or_an_ensemble_is_not_judged_in_place_of_its_model(change):
    tables = tables_of(*((*case[:6], 0.002) for case in CASES.values()))
    result = claims(tables, [each.model_copy(update=change) for each in MODELS], 0.95, "nodrop")
    # A study of less data is never filed under an ensemble.
    studied = set() if "fusion" in change else {"9a", "9c"}
    assert set(result.dropna(subset="value")["claim"]) == {"2", "7a", "7b", "10a"} | studied


def test_claim_13_is_not_tested_on_a_frozen_detector():
    row = judge("13", 0.0, models=[each.model_copy(update={"frozen": True}) for each in MODELS])
    assert judge("13", 0.0)["verdict"] == "does not hold"
    assert row["verdict"] == "inconclusive" and row["note"].startswith("not tested: the detector is frozen")


def test_a_claim_on_dropout_is_not_tested_against_a_baseline_with_dropout():
    row = judge("1", 0.0, baseline="bb")
    assert row[["verdict", "note"]].tolist() == ["inconclusive", "not tested: the baseline has dropout itself"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "value", "other", "words"),
    [
        ("5b", -0.1, ("accuracy", "bb", "shifted", "share_at_limit", "", 0.06), "limit on detections"),
        ("3", 0.0, ("accuracy", "nodrop", "test", "share_at_limit", "", 0.06), "limit on detections"),
        ("5b", -0.1, ("shift", "bb", "shifted", "ks_minus_score_from20", "adjusted_variance", 0.02, 0.1), "floor"),
        ("1", -0.14, falling("sn"), "behind was still learning"),
        ("10b", 0.05, falling("nodrop"), "behind was still learning"),
        ("13", -0.02, falling("laplace"), "behind was still learning"),
        ("13", -0.14, falling("laplace"), "behind was still learning"),
        ("11", 0.1, ("accuracy", "bb", "test", "weighted_ap", "", 0.01), "learned nothing"),
        ("1", 0.0, ("accuracy", "nodrop", "test", "weighted_ap", "", 0.01), "learned nothing"),
        ("7a", 0.0, ("novelty", "novelty", "known_test", "weighted_ap", "", 0.01), "learned nothing"),
        ("9c", 1.0, ("epistemic", "both", "test", "weighted_ap", "fraction:0.25", 0.01), "learned nothing"),
    ],
)
def test_a_verdict_that_the_protocol_may_have_decided_is_withheld(claim, value, other, words):
    assert judge(claim, value)["verdict"] != "inconclusive"
    row = judge(claim, value, 0.002, other)
    assert row["verdict"] == "inconclusive" and row["note"].startswith("withheld: ") and words in row["withheld"]


@pytest.mark.parametrize(
    ("claim", "value", "other", "note"),
    [
        ("5b", -0.1, ("accuracy", "bb", "shifted", "share_at_limit", "", 0.05), ""),
        ("5b", -0.1, ("accuracy", "sn", "shifted", "share_at_limit", "", 1.0), ""),
        ("5b", -0.1, ("shift", "bb", "shifted", "ks_minus_score_from20", "adjusted_variance", -0.02, 0.1), ""),
        ("5b", -0.1, ("shift", "bb", "shifted", "ks_minus_score_from20", "adjusted_variance", 0.5), ""),
        ("1", -0.14, falling("sn", 0.005), ""),
        ("1", -0.14, falling("nodrop"), "under-trained"),
        ("1", -0.01, falling("sn"), "under-trained"),
        ("9c", 1.0, falling("both", group="fraction:0.25"), "under-trained"),
    ],
)
def test_any_other_verdict_stands_and_under_training_is_named(claim, value, other, note):
    row = judge(claim, value, 0.002, other)
    assert row["verdict"] == judge(claim, value)["verdict"] and row["note"].partition(":")[0] == note


def test_one_seed_cannot_show_a_ratio_that_two_like_trainings_give():
    assert judge("9a", 1.1, 0.05)["note"].startswith("withheld: two like trainings")


@pytest.mark.parametrize(
    ("other_base", "base_seeds", "withheld"), [(1, [0, 0, 0], True), (1, [0, 1, 2], False), (0, [0, 0, 0], False)]
)
def test_seeds_cannot_show_a_ratio_that_one_pair_of_bases_may_give(other_base, base_seeds, withheld):
    names, quarter = ["a", "b", "c"], "fraction:0.25"
    facts = [("training", name, "train", "other_base", quarter, other_base) for name in names]
    for name, seed in zip(names, base_seeds, strict=True):
        facts += [("training", name, "train", "base_seed", group, seed) for group in ("", quarter)]
    claim = next(claim for claim in CLAIMS if claim.retraining)
    row = ClaimRow("a", names, Measured(1.06, 1.02, 1.1, seeds=3), quarter)
    assert ("own base" in obstacle(claim, row, (1.02, 1.1), Flags(tables_of(*facts)), [])) == withheld


@pytest.mark.parametrize(("value", "frames"), [(0.011, 750), (-0.016, 360)])
def test_the_frames_to_settle_follow_the_square_root_law(value, frames):
    # 100 * (0.03 / 0.011)² is 744, and 100 * (0.03 / 0.016)² is 352.
    count = "accuracy", "nodrop", "test", "frames", "", 100
    assert judge("2", value, 0.03, count)["frames_to_settle"] == frames
    assert judge("2", value, 0.03 * np.sqrt(100 / frames), count)["verdict"] != "inconclusive"
    assert "too near the margin" in judge("2", value / 1000, 0.03, count)["note"]
