"""Each claim reads the right figures, in the right direction."""

from types import SimpleNamespace

import numpy as np
import pytest

from uqdet.core.params import Params
from uqdet.pixels.analysis.claims import claims_of, verdicts
from uqdet.pixels.analysis.measures import add_learned_variance
from uqdet.pixels.analysis.roles import Roles
from uqdet.stats.estimate import Estimate
from uqdet.stats.findings import Findings
from uqdet.study.profiles.pixels import profile_values


def judged(study, figures, **dropout):
    """`figures` are by variant, metric and optionally group. Each has a standard error of 1% of its value."""
    values, rng = profile_values(study, "laptop"), np.random.default_rng(0)
    values["dropout"] |= dropout
    findings = {name: Findings(SimpleNamespace(name=name), {}) for name in values["variants"]}
    for (name, metric, *group), value in figures.items():
        split = "other" if metric.endswith("over_test") else "test"
        findings[name].add(split, metric, Estimate(value, rng.normal(value, abs(value) / 100, 500), 100), *group)
    table = verdicts(claims_of(study, findings, Roles.of(Params(values))), 0.95, 100, "real")
    return table.set_index(["claim", "variant"])


@pytest.mark.parametrize(("study", "metric", "order"), [("camvid", "miou", 1), ("nyu-depth", "rel", -1)])
def test_more_accurate_is_a_higher_iou_or_a_lower_error(study, metric, order):
    figures = {"combined": 0.5, "baseline": 0.4, "aleatoric": 0.501, "epistemic": 0.6}
    table = judged(study, {(name, metric): value for name, value in figures.items()}).loc["1"]
    assert table["verdict"].tolist() == ["holds", "inconclusive", "does not hold"][::order]
    assert table["value"].tolist() == pytest.approx([0.1, -0.001, -0.1])


def test_the_claims_on_less_and_other_data():
    figures = {("combined", "epistemic"): 1, ("quarter", "epistemic"): 2, ("half", "epistemic"): 0.1}
    table = judged("camvid", figures | {("combined", "aleatoric"): 1, ("quarter", "aleatoric"): 0.5})
    assert table.loc[["3a", "3b", "4"], "verdict"].tolist() == ["holds", "does not hold", "inconclusive"]
    assert table.at[("4", "combined"), "note"] == "not tested: data.other names no other data set"
    assert judged("camvid", {("combined", "epistemic_over_test"): 3}).at[("4", "combined"), "verdict"] == "holds"


def test_a_rate_of_0_leaves_no_model_with_both_kinds():
    table = judged("camvid", {("combined", "miou"): 0.9, ("baseline", "miou"): 0.1}, p=0)
    assert set(table["verdict"]) == {"inconclusive"}


def test_the_claims_on_lenet():
    figures = {
        **{("none", "error"): 0.02, ("ip", "error"): 0.01, ("ip", "error", "scaled"): 0.012},
        **{("all", "error"): 0.005, ("all", "error", "scaled"): 0.03},
        **{("ip", "error", "passes:20"): 0.014, ("all", "error", "passes:20"): 0.006},
        **{("ip_quarter", "error", "scaled"): 0.03, ("ip_quarter_short", "error", "scaled"): 0.02},
        **{("all_quarter", "error"): 0.01, ("all_quarter_short", "error"): 0.02},
    }
    verdict = judged("mnist", figures)["verdict"]
    assert verdict[verdict != "holds"].to_dict() == {("7", "ip"): "does not hold"}


def test_depths_aleatoric_variance_is_compared_as_it_was_learned():
    found = Findings(SimpleNamespace(name="quarter"), {})
    found.add("test", "aleatoric", Estimate(8.0, np.array([4.0, 12.0])))
    add_learned_variance(found, 2.0)
    assert found.estimates["test", "aleatoric_learned", ""].draws.tolist() == [1, 3]
    figures = {("combined", "aleatoric_learned"): 1, ("quarter", "aleatoric_learned"): 0.5}
    assert judged("nyu-depth", figures).at[("3b", "combined"), "value"] == 0.5


def test_further_variants_do_not_change_which_ones_a_claim_compares():
    values = profile_values("mnist", "laptop")
    values["variants"]["mine"] = {"rate": "dropout.p", "sites": "ip", "fraction": 0.25, "length": 4}
    roles = Roles.of(Params(values))
    assert (roles.short_and_long("ip"), roles.on_a_quarter("ip")) == (("ip_quarter_short", "ip_quarter"), None)
