"""Verdicts on replicates, where training and the frames both add noise."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from uqdet.analysis.claims.verdicts import claims
from uqdet.analysis.flags import final_fall
from uqdet.analysis.params import Statistics
from uqdet.stats.estimate import Estimate, Measured
from uqdet.stats.findings import Findings
from uqdet.stats.resampling import Resamples
from uqdet.stats.seeds import pool, pool_difference
from uqdet.stats.tables import tabulate
from uqdet.stats.verdict import Side
from uqdet.tables.provenance import Provenance

FRAMES = 60
RESAMPLES = Resamples(FRAMES, 300, seed=0)


def trained(rng, seeds, seed_noise, truth):
    """A method's replicates. The frames' noise, which all share, has a standard error of 0.01."""
    values = truth + rng.normal(0, 0.01 * math.sqrt(FRAMES), FRAMES) + rng.normal(0, seed_noise, (seeds, 1))
    values += rng.normal(0, 0.01, values.shape)
    return [Estimate.of(each, FRAMES, "") for each in values @ RESAMPLES.weights / FRAMES]


def interval(own, theirs):
    pooled = pool_difference(own, theirs)
    return Measured(pooled.mean.value, *pooled.mean.interval(0.95)[:2], "", pooled.error, pooled.seeds).interval(0.95)


def simulate(seeds, seed_noise, runs=1000):
    """The share of wrong verdicts, and the mean width. The truth lies on the margin, so every verdict is wrong."""
    rng = np.random.default_rng(seeds)
    found = [interval(*(trained(rng, seeds, seed_noise, truth) for truth in (-0.02, 0))) for _ in range(runs)]
    return np.mean([Side(above=-0.02).verdict(*each) != "inconclusive" for each in found]), np.diff(found).mean()


@pytest.mark.slow
@pytest.mark.parametrize("seed_noise", [0.01, 0.1])
def test_few_verdicts_are_wrong_and_more_seeds_narrow_the_interval(seed_noise):
    wrong, widths = zip(*(simulate(seeds, seed_noise) for seeds in (3, 5, 10)), strict=True)
    assert max(wrong) <= 0.07
    assert widths[0] > widths[1] > widths[2]


def test_without_noise_from_the_frames_it_is_students_interval():
    values = [0.1, 0.3, 0.2, 0.5]
    pooled = pool([Estimate(value) for value in values])
    found = Measured(0.275, 0.275, 0.275, "", pooled.error, pooled.seeds).interval(0.95)
    assert found == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_copies_of_one_model_are_one_seed():
    assert pool(trained(np.random.default_rng(0), 1, 0.1, 0) * 5).seeds == 1


def claim_1(own, theirs, base_seeds=None, last_rate=0.2):
    everything = []
    for group, dropout, estimates in (("nodrop", "none", theirs), ("sn", "subnets", own)):
        for seed, estimate in enumerate(estimates):
            name, rate = group + "+" * seed, last_rate if estimate is own[-1] else 0.2
            made = Provenance(name=name, title=name, classes=(), group=group, dropout=dropout, rate=rate)
            everything.append(Findings(made, {"test": 0}))
            everything[-1].headline("test", "map", estimate)
    tables = {"accuracy": tabulate(everything, Statistics(), {}).metrics}
    if base_seeds:
        training = pd.DataFrame({"variant": ["sn" + "+" * seed for seed in range(len(own))], "value": base_seeds})
        tables["training"] = training.assign(split="train", metric="base_seed", group="")
    return claims(tables, [each.subject for each in everything], 0.95, "nodrop").query("claim == '1'")


@pytest.mark.parametrize(
    ("seeds", "baselines", "base_seeds", "scope"),
    [
        (5, 5, [0] * 5, "5 seeds of one base"),
        (3, 4, [0, 1, 2], "3 seeds"),
        (2, 2, None, "these checkpoints"),
        (5, 1, None, "these checkpoints"),
    ],
)
def test_a_group_is_one_row_with_the_simulated_interval(seeds, baselines, base_seeds, scope):
    rng = np.random.default_rng(0)
    own, theirs = trained(rng, seeds, 0.02, 0), trained(rng, baselines, 0.02, 0)
    (row,) = claim_1(own, theirs, base_seeds).itertuples()
    assert (row.variant, row.scope) == ("sn", scope)
    assert (row.low, row.high) == pytest.approx(interval(own, theirs))


def test_unlike_models_in_one_group_are_judged_apart():
    rng = np.random.default_rng(0)
    rows = claim_1(trained(rng, 3, 0.02, 0), trained(rng, 1, 0.02, 0), last_rate=0.5)
    assert rows["scope"].tolist() == ["this checkpoint"] * 3


def test_frames_cannot_settle_what_the_seeds_leave_open():
    rng = np.random.default_rng(0)
    (row,) = claim_1(trained(rng, 3, 0.5, 0), trained(rng, 3, 0.5, 0)).itertuples()
    assert row.verdict == "inconclusive" and "add seeds" in row.note


@pytest.mark.parametrize(
    ("losses", "fall"),
    [({50: 0.5, 100: 0.4}, 0.2), ({25: 1, 50: 0.5, 75: 0.4, 100: 0.45}, 0), ({1: 9, 6: 0.5, 7: 0.47, 8: 0.45}, 0.1)],
)
def test_the_last_fall_of_a_loss(losses, fall):
    assert final_fall(losses) == pytest.approx(fall)
