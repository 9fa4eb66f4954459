import pandas as pd
import pytest

from tests.analysis.simulate import QUICK, simulate
from uqdet.analysis.params import Names
from uqdet.report.blocks import Cell
from uqdet.report.results import Results
from uqdet.report.sections.advice import Option, Task, choose, recommendation
from uqdet.report.survey import Survey

DEFAULT = Option("score", 1)


def chosen(*rivals):
    return choose(Task("task", "measure", DEFAULT, list(rivals)), 0.95)[0].estimate


def rival(name, passes, gain, reach):
    return Option(name, passes, Cell(gain, gain - reach, gain + reach))


def test_a_gain_whose_interval_holds_zero_changes_nothing():
    assert chosen(rival("variance", 30, 0.2, 0.3)) == "score"
    assert chosen(Option("no interval", 30, Cell(0.5))) == "score"


def test_a_clear_gain_is_worth_its_passes():
    assert chosen(rival("learned", 1, 0.05, 0.01), rival("variance", 30, 0.2, 0.01)) == "variance"


def test_of_two_that_overlap_the_cheaper_is_chosen():
    assert chosen(rival("variance", 30, 0.21, 0.05), rival("learned", 1, 0.2, 0.05)) == "learned"


def test_one_lucky_rival_among_many_is_not_chosen():
    # Twenty rivals stretch 1.96 standard errors to 3.02.
    lucky = rival("lucky", 30, 0.12, 0.1)
    assert chosen(lucky) == "lucky"
    assert chosen(lucky, *[rival("other", 30, 0.0, 0.1)] * 19) == "score"


def test_a_gain_over_a_variants_own_score_is_not_called_one_over_the_default():
    task = Task("task", "measure", DEFAULT, [rival("variance", 30, 0.2, 0.01)], "the same variant's score alone")
    assert choose(task, 0.95)[1].startswith("Better than the same variant's score alone: 1 of 1")


@pytest.mark.parametrize(
    ("by_score", "by_variance", "advice"),
    [(-0.15, -0.07, "no referral"), (-0.15, 0.07, "variance of sn"), (0.15, 0.07, "score of nodrop")],
)
def test_referral_is_advised_only_where_it_raises_f1(by_score, by_variance, advice):
    gains = [
        ("nodrop", "f1_gain10", "score", by_score),
        ("sn", "f1_gain10", "variance", by_variance),
        ("sn", "f1_gain10_minus_baseline", "variance", by_variance - by_score),
    ]
    table = pd.DataFrame(gains, columns=["variant", "metric", "group", "value"])
    table = table.assign(split="test", low=table["value"] - 0.01, high=table["value"] + 0.01)
    models = [Survey({"test": simulate(2, name=name)[1].provenance}, [], {}) for name in ("nodrop", "sn")]
    (row,) = recommendation(Results(models, {"referral": table}, {}, None, Names(), QUICK)).rows
    assert row[1] == advice
