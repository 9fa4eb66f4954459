import pandas as pd
import pytest

from tests.analysis.simulate import QUICK, simulate
from uqdet.analysis.params import Names
from uqdet.report.advice import Option, Task, choose
from uqdet.report.results import Results
from uqdet.report.sections.comparison import recommendation
from uqdet.report.survey import Survey
from uqdet.stats.estimate import Measured

DEFAULT = Option("score", 1)


def chosen(*rivals):
    return choose(Task("task", "measure", DEFAULT, list(rivals), least_gain=0.01), 0.95).option.estimate


def rival(name, passes, gain, reach, **more):
    return Option(name, passes, Measured(gain, gain - reach, gain + reach), **more)


def test_a_gain_whose_interval_holds_zero_changes_nothing():
    assert chosen(rival("variance", 30, 0.2, 0.3)) == "score"
    assert chosen(Option("no interval", 30, Measured(0.5))) == "score"


def test_a_clear_gain_is_worth_its_passes():
    assert chosen(rival("learned", 1, 0.05, 0.01), rival("variance", 30, 0.2, 0.01)) == "variance"


def test_of_two_that_overlap_the_cheaper_is_chosen():
    assert chosen(rival("variance", 30, 0.21, 0.05), rival("learned", 1, 0.2, 0.05)) == "learned"


def test_a_sure_gain_that_is_too_small_to_matter_changes_nothing():
    assert chosen(rival("variance", 30, 0.0015, 0.0001)) == "score"


def test_no_gain_is_worth_much_accuracy():
    assert chosen(rival("variance", 30, 0.2, 0.01, map_change=-0.14)) == "score"
    assert chosen(rival("variance", 30, 0.2, 0.01, map_change=-0.14), rival("learned", 1, 0.05, 0.01)) == "learned"
    assert chosen(rival("variance", 30, 0.2, 0.01, map_change=-0.01)) == "variance"


def test_counted_compute_outweighs_the_number_of_passes():
    assert chosen(rival("decoder", 30, 0.2, 0.05, cost=1.6), rival("ensemble", 5, 0.21, 0.05, cost=5)) == "decoder"


def test_one_lucky_rival_among_many_is_not_chosen():
    # Twenty rivals stretch 1.96 standard errors to 3.02.
    lucky = rival("lucky", 30, 0.12, 0.1)
    assert chosen(lucky) == "lucky"
    assert chosen(lucky, *[rival("other", 30, 0.0, 0.1)] * 19) == "score"


def test_a_gain_over_a_variants_own_score_is_not_called_one_over_the_default():
    task = Task("task", "measure", DEFAULT, [rival("variance", 30, 0.2, 0.01)], against="its own score")
    assert choose(task, 0.95).reason.startswith("1 of 1 rivals beat its own score.")


def referral_advice(gains, models, on_other_frames=()):
    table = pd.DataFrame(gains, columns=["variant", "metric", "group", "value"])
    table = table.assign(split="test", low=table["value"] - 0.01, high=table["value"] + 0.01)
    surveys = [
        Survey({"test": simulate(2, **model)[1].provenance}, [], {}, fingerprint=model["name"] in on_other_frames)
        for model in models
    ]
    (row,) = recommendation(Results({"referral": table}, {}, None, surveys, Names(), QUICK)).rows
    return row


@pytest.mark.parametrize(("over_score", "advice"), [(-0.07, "the score of nodrop"), (0.07, "the variance of sn")])
def test_the_advice_on_referral_reads_the_corrected_protocol(over_score, advice):
    gains = [
        ("nodrop", "f1_gain10", "score", -0.15),
        ("nodrop", "corrected_gain4.3", "score", 0.12),
        ("nodrop", "corrected_gain4.3", "random", 0.02),
        ("sn", "corrected_gain4.3_minus_score", "variance", over_score),
    ]
    row = referral_advice(gains, [{"name": "nodrop"}, {"name": "sn"}])
    assert row[1] == advice and "raise F1 by 0.120" in row[-1]


@pytest.mark.parametrize(("seed_error", "advice"), [(0.001, "the variance of sn"), (0.02, "the score of nodrop")])
def test_replicates_are_one_rival_whose_interval_holds_their_spread(seed_error, advice):
    metric, names = "corrected_gain4.3_minus_score", ("sn", "sn_seed1", "sn_seed2")
    gains = [(name, metric, "variance", 0.07) for name in names]
    parts = {"checkpoint_mean": 0.07, "seed_error": seed_error, "seeds": 3}
    gains += [("sn", f"{metric}_{part}", "variance", value) for part, value in parts.items()]
    row = referral_advice(gains, [{"name": "nodrop"}, *({"name": name, "group": "sn"} for name in names)])
    assert row[1] == advice and " 1 rivals" in row[-1]


@pytest.mark.parametrize(("flag", "value"), [("weighted_ap", 0.01), ("share_at_limit", 0.5)])
def test_a_model_that_learned_nothing_or_is_cut_by_the_limit_is_not_advised(flag, value):
    metric = "corrected_gain4.3_minus_score"
    gains = [("sn", metric, "variance", 0.3), ("bb", metric, "variance", 0.07), ("sn", flag, "", value)]
    assert referral_advice(gains, [{"name": name} for name in ("nodrop", "sn", "bb")])[1] == "the variance of bb"


def test_a_detector_whose_loss_of_accuracy_is_unknown_is_not_advised():
    metric = "corrected_gain4.3_minus_score"
    gains, models = [("sn", metric, "variance", 0.3), ("bb", metric, "variance", 0.07)], ("nodrop", "sn", "bb")
    assert referral_advice(gains, [{"name": name} for name in models], ["sn"])[1] == "the variance of bb"
