"""Several seeds of a pixel study: the command, what a seed changes, and verdicts that allow for it."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.pipeline.study import declared_params
from tests.pixels.files import save_dinov2
from tests.pixels.test_stages import PARAMS, make, run, summary
from uqdet.analysis.compare.differences import Side
from uqdet.api.compare.pixels import PixelComparer
from uqdet.api.compare.sources import Source
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params, read_yaml
from uqdet.pixels.analysis.claims import claims_of, verdicts
from uqdet.pixels.analysis.roles import Roles
from uqdet.pixels.models.encoders import Dinov2
from uqdet.pixels.models.file import read_model
from uqdet.pixels.params import validate_params
from uqdet.stats.estimate import Estimate
from uqdet.stats.findings import Findings
from uqdet.stats.resampling import Resamples
from uqdet.study.profiles.pixels import profile_values
from uqdet.study.replicates import set_replicates
from uqdet.study.stages.entry import run_stage
from uqdet.study.stages.pixels import train

IMAGES = 60
RESAMPLES = Resamples(IMAGES, 100, seed=0)


def with_seeds(study, seeds):
    """`seeds` is by variant."""
    values = profile_values(study, "laptop")
    for name, count in seeds.items():
        entry = values["variants"][name]
        values["variants"] |= {f"{name}_seed{seed}": entry | {"group": name, "seed": seed} for seed in range(1, count)}
    return values


@pytest.mark.parametrize(
    ("study", "names", "expected"),
    [
        ("camvid", [], {"baseline", "aleatoric", "epistemic", "combined", "half", "quarter"}),
        ("nyu-depth", ["quarter"], {"baseline", "combined", "quarter"}),
        ("mnist", ["ip_quarter"], {"none", "ip", "ip_quarter", "ip_quarter_short"}),
    ],
)
def test_a_variant_brings_those_that_it_is_compared_with_and_one_seed_restores_the_file(study, names, expected):
    make(study)
    before = PARAMS.read_text()
    set_replicates(PARAMS, 3, names)
    assert read_yaml(PARAMS)["variants"] == with_seeds(study, dict.fromkeys(expected, 3))["variants"]
    set_replicates(PARAMS, 1)
    assert PARAMS.read_text() == before


def test_the_command_mends_the_replicates_of_an_edited_original(command):
    make("camvid")
    assert command("replicates", 3, "--own-base")[0] == command("replicates", 3, "combind")[0] == 2
    set_replicates(PARAMS, 3)
    PARAMS.write_text(PARAMS.read_text().replace("fraction: 0.5", "fraction: 0.6", 1))
    with pytest.raises(UqdetError, match="half_seed1: it is a replicate of half, but differs in fraction"):
        validate_params(Params(read_yaml(PARAMS)))
    set_replicates(PARAMS, 3)
    assert read_yaml(PARAMS)["variants"]["half_seed2"]["fraction"] == 0.6


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"group": "baseline"}, "baseline has the seed 0 too"),
        ({"group": "nothing", "seed": 1}, "no original nothing"),
        ({"group": "baseline_seed1", "seed": 2}, "no original baseline_seed1"),
    ],
)
def test_what_is_no_replicate_is_refused(entry, message):
    values = with_seeds("camvid", {"baseline": 2})
    values["variants"]["mine"] = {"rate": "dropout.none"} | entry
    with pytest.raises(UqdetError, match=message):
        validate_params(Params(values))


def simulated(seeds, runs, gain=0.0):
    """Claims 1 and 3a where no method differs, but for `gain`. A seed moves a figure by 10%, and the images by 1%."""
    roles, rng, tables = Roles.of(Params(with_seeds("camvid", seeds))), np.random.default_rng(0), []
    for number in range(runs):
        findings = {name: Findings(SimpleNamespace(name=name), {}) for name in roles.groups}
        for name, group in roles.groups.items():
            for metric, better in (("miou", "combined"), ("epistemic", "quarter")):
                values = rng.lognormal(gain * (group == better), 0.1) * rng.normal(1, 0.01 * IMAGES**0.5, IMAGES)
                findings[name].add("test", metric, Estimate.of(values @ RESAMPLES.weights / IMAGES, IMAGES, ""))
        claims = [claim for claim in claims_of("camvid", findings, roles) if claim.name in ("1", "3a")]
        tables.append(verdicts(claims, 0.95, IMAGES, "synthetic").assign(run=number))
    return pd.concat(tables)


def share_with_a_verdict(table):
    """By claim: the share of studies in which any of its rows has one."""
    return (table["verdict"] != "inconclusive").groupby([table["claim"], table["run"]]).any().groupby("claim").mean()


@pytest.mark.slow
def test_the_chance_of_training_alone_gives_no_verdicts():
    names = ("baseline", "aleatoric", "epistemic", "combined", "quarter")
    assert share_with_a_verdict(simulated({}, 30)).min() > 0.6
    for seeds in (dict.fromkeys(names, 3), dict.fromkeys(names, 3) | {"combined": 5}):
        table = simulated(seeds, 300)
        assert set(table["scope"]) == {"3 seeds"}
        assert share_with_a_verdict(table).max() <= 0.07
    assert (simulated(dict.fromkeys(names, 5), 20, gain=0.7)["verdict"] == "holds").mean() > 0.9


def test_a_verdict_rests_on_the_seeds_of_the_model_that_has_fewest():
    scopes = simulated({"combined": 4, "baseline": 4, "aleatoric": 2, "epistemic": 3}, 1)["scope"]
    assert scopes.tolist() == ["4 seeds", "these checkpoints", "3 seeds", "these checkpoints"]


@pytest.mark.slow
def test_replicates_from_the_command_to_the_report(tmp_path, monkeypatch, drawn_once):
    both = "rate: dropout.p, aleatoric: true"
    variants = (
        f"variants={{baseline: {{rate: dropout.none}}, combined: {{{both}}}, quarter: {{{both}, fraction: 0.25}}}}"
    )
    encoder = f"model.encoder={save_dinov2(tmp_path / 'dino')}", "model.layers=[2]"
    make("nyu-depth", variants, *encoder, "train.steps=3", "data.generated=24", "inference.passes=2")
    run("download", "prepare")
    for stage in ("train", "infer"):
        run_stage(stage, declared_params(stage, "baseline"), "baseline")
    set_replicates(PARAMS, 3, ["quarter"])
    started, fit = {}, train.fit

    def recording(trainer, samples, val, seed, *others, **options):
        started[trainer.model.spec.name] = (
            trainer.model.decoder.project.weight[0, 0].item(),
            seed,
            tuple(samples.chosen),
        )
        return fit(trainer, samples, val, seed, *others, **options)

    monkeypatch.setattr(train, "fit", recording)
    monkeypatch.setattr(Dinov2, "__call__", lambda *_: pytest.fail("the cache holds every image"))
    run("train", "infer", "analyse", "report")

    quarters = [started[f"quarter{suffix}"] for suffix in ("", "_seed1", "_seed2")]
    assert [len(set(each)) for each in zip(*quarters, strict=True)] == [3, 3, 3]
    assert read_model(Path("data/models/quarter_seed1.safetensors")).spec.variant.group is None

    rel = {
        name: np.array([summary(name + each)["rel"] for each in ("", "_seed1", "_seed2")])
        for name in started
        if "_" not in name
    }
    results = pd.read_csv("metrics/results.csv").query("split == 'test' and variant == 'combined'").set_index("metric")
    claim = (
        pd.read_csv("metrics/claims.csv", dtype={"claim": str}).query("claim == '1' and variant == 'baseline'").iloc[0]
    )
    students = stats.ttest_rel(rel["combined"], rel["baseline"]).confidence_interval()
    assert claim["scope"] == "3 seeds"
    assert claim["value"] == pytest.approx(np.mean(rel["combined"] - rel["baseline"]), abs=1e-4)
    assert claim["low"] < students.low + 5e-4 and students.high - 5e-4 < claim["high"]
    row = results.loc["rel_minus_baseline_replicate_mean"]
    assert [row["low"], row["high"]] == pytest.approx([claim["low"], claim["high"]], rel=1e-4)
    page = Path("report/index.html").read_text()
    assert "3 for baseline, combined and quarter" in page and f"{rel['combined'].mean():.3f}" in page

    # A revision whose `combined` is this one's `baseline` changes it by the same difference, the other way round.
    def source(file):
        values = read_yaml(PARAMS)
        groups = Roles.of(Params(values)).groups
        return Source(Side("", "", {}), {"statistics": values["statistics"]}, groups, None, SimpleNamespace(file=file))

    swapped = source(lambda path: Path(str(path).replace("combined", "baseline")))
    (change,) = PixelComparer(source(Path), 1, ["rel"], ["combined"], "depth").changes(swapped)
    assert (change.variant, change.difference.seeds) == ("combined", 3)
    assert change.difference.interval(0.95) == pytest.approx((-claim["high"], -claim["low"]), rel=1e-4)
