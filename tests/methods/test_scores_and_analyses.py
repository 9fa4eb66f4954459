"""An uncertainty score and an analysis, each added by a file in a study's methods/."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from scipy.stats import ks_2samp, mannwhitneyu

from tests.analysis.simulate import QUICK, simulate, simulated_run, simulated_split, write_study
from tests.api.compare.studies import commit_study, git
from tests.methods.examples import EXAMPLES
from tests.pipeline.study import declared_params
from uqdet.analysis.calibration import calibration
from uqdet.analysis.inputs import Inputs
from uqdet.analysis.own_analysis import named_analysis
from uqdet.analysis.params import Calibration, Referral, Shift
from uqdet.analysis.referral import referral
from uqdet.analysis.scores import named_scores
from uqdet.analysis.shift import shift
from uqdet.api.compare.run import compare
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params, read_yaml
from uqdet.metrics.matched import MatchedDetections
from uqdet.report import contents
from uqdet.report.compare.words import markdown
from uqdet.stats.sequences import find_sequences
from uqdet.study.profiles.detection import apply_profile
from uqdet.study.stages import report
from uqdet.study.stages.code import record_code
from uqdet.study.stages.declared import declared_stages
from uqdet.study.stages.entry import run_stage
from uqdet.study.stages.validation import validate_params

TITLE = "<i>a|b</i> {0} $x"
SPREAD = f"""
from uqdet.methods import Score, score

@score("spread", title="{TITLE} spread")
class Spread(Score):
    needs = ["score_var"]
    power = 2

    def compute(self, detections):
        rows = detections.rows
        return -((rows["score"] * (1 - rows["score"])) ** self.power) / rows["score_var"]
"""
MISTAKES = f"""
from uqdet.methods import FrameAnalysis, analysis

@analysis("mistakes", title="{TITLE} mistakes")
class Mistakes(FrameAnalysis):
    better = "lower"
    threshold = 0.5

    def measure(self, frame):
        return (~frame.detections["correct"] & (frame.detections["score"] >= self.threshold)).sum()
"""


def a_score(write, line, header=""):
    lines = ["import numpy as np", "from uqdet.methods import *", '@score("mine")', "class Mine(Score):"]
    body = ["    def compute(self, found):", "        rows = found.rows", f"        {line}", f"    {header}"]
    write("mine.py", "\n".join(lines + body))
    return named_scores({"scores": {"mine": {}}})[0]


def an_analysis(write, line, header=""):
    lines = ["from uqdet.methods import *", '@analysis("mine")', "class Mine(FrameAnalysis):"]
    body = ["    def measure(self, frame):", "        rows = frame.detections", f"        {line}", f"    {header}"]
    write("mine.py", "\n".join(lines + body))
    return named_analysis("mine", {})


def set_params(**sections):
    YAML().dump(read_yaml(Path("params.yaml")) | sections, Path("params.yaml"))


@pytest.mark.slow
def test_a_copy_of_the_variance_gets_its_figures_and_changes_no_other(write):
    added = [a_score(write, "rows['score'] = 0.0; return rows.sort_values('x1')['score_var']", "needs = ['score_var']")]
    runs = [simulated_run(frames=20, per_frame=8, name=name, dropout=name) for name in ("none", "subnets")]
    for analyse, settings in ((calibration, Calibration()), (referral, Referral()), (shift, Shift(permutations=9))):
        table, before = (analyse(runs, settings, QUICK, each).metrics for each in (added, []))
        pd.testing.assert_frame_equal(table.query("group != 'mine'").reset_index(drop=True), before)
        mine, variance = (
            table.query("group == @group and variant == 'subnets'").set_index(["split", "metric"])["value"]
            for group in ("mine", "variance")
        )
        ranked = [key for key in mine.index if key[1] not in ("log_loss_gain", "auroc_gain")]
        assert mine[ranked].notna().sum() >= 5 and mine[ranked].equals(variance[ranked])
        skipped = table.query("group == 'mine' and variant == 'none'")
        assert skipped["value"].isna().all() and set(skipped["note"]) == {"the detector gives no score_var"}


def test_what_a_score_adds_does_not_depend_on_its_scale_and_is_nothing_for_the_detectors_own(write):
    write("spread.py", SPREAD)
    write("steep.py", SPREAD.replace('"spread"', '"steep"').replace("return -(", "return -1e9 * (").rstrip() + " + 5")
    added = [a_score(write, "return 1 - rows['score']"), *named_scores({"scores": {"spread": {}, "steep": {}}})]
    run = simulated_run(shift=None, dropout="subnets", variance_hint=0.5)
    numbers = calibration([run], Calibration(), QUICK, added).numbers
    mirror, spread, steep = (numbers["nodrop", "test", "log_loss_gain", each.name] for each in added)
    assert abs(mirror.value) < 0.005 and spread.low > 0.03 and steep.value == pytest.approx(spread.value)
    assert len({each.title for each in added}) == 3


def test_the_examples_of_the_docs(write):
    for name in ("score_sd.py", "count_error.py"):
        write(name, EXAMPLES[name])
    split = simulated_split(frames=5, dropout="subnets")
    (score,) = named_scores({"scores": {"score_sd": {"power": 0.5}}})
    assert score.of(split) == pytest.approx(np.sqrt(split.column("score_var") / split.score))
    errors = np.bincount(split.frame, split.score >= 0.5) - np.bincount(split.object_frame)
    assert named_analysis("count_error", {}).estimates(split)[""].value == pytest.approx(np.abs(errors).mean())


@pytest.mark.parametrize(("value", "is_share"), [("rare", True), ("1.0 * rare", False)])
def test_the_interval_of_a_share_ends_at_0(write, value, is_share):
    analysis = an_analysis(write, f"rare = frame.attributes['image'].endswith('0'); return {value}")
    low = analysis.estimates(simulated_split(frames=10))[""].measured(0.95).low
    assert low == 0 if is_share else low < 0


def test_a_score_sees_the_detections_alone(write):
    score = a_score(write, "type(self).seen = found; return rows['score']")
    labels, detections = simulate(1)
    score.of(MatchedDetections("test", detections, labels, QUICK))
    pd.testing.assert_frame_equal(score.seen.rows, detections.rows)
    assert list(score.seen.frames) == ["image", "width", "height", "brightness"]


@pytest.mark.parametrize(
    ("make", "line", "header", "said"),
    [
        (a_score, "return rows['score'][1:]", "", "gave the shape"),
        (a_score, "return found.boxes", "", "Return one number for each"),
        (a_score, "return rows['score'].where(rows['score'] > 0.5)", "", "NaN or infinite"),
        (a_score, "return rows['label']", "", "could not convert"),
        (a_score, "return rows['score_var']", "", "line 7: KeyError: 'score_var' .on the test frames of nodrop.*needs"),
        (a_score, "return rows['score'] - rows['score'].mean()", "", "change when other frames are left out"),
        (a_score, "return np.random.default_rng().random(len(rows))", "", "without chance"),
        (a_score, "pass", "needs = 'score_var'", "must be a list"),
        (a_score, "pass", "def compute(self): pass", "compute must be a method that takes .self, detections."),
        (a_score, "pass", "compute = Score.compute", "needs a method `compute"),
        (an_analysis, "return rows['score'][:0].mean()", "", "NaN or infinite .on the test frame test-000000 of"),
        (an_analysis, "return 1 / 0", "", "line 6: ZeroDivisionError"),
        (an_analysis, "return 1", "better = 'less'", "`better` must be"),
        (an_analysis, "return {'a': 1}", "def combine(self, means): return means['b']", "line 7: KeyError: 'b'"),
    ],
)
def test_a_faulty_method_gives_one_line_that_names_its_file(write, make, line, header, said):
    with pytest.raises(UqdetError, match=rf"^methods/mine.py[^\n]*{said}[^\n]*$"):
        method = make(write, line, header)
        (method.of if make is a_score else method.estimates)(simulated_split(frames=4))


@pytest.mark.parametrize(
    ("sections", "said"),
    [
        ({"scores": {"absent": {}}}, "Write methods/absent.py"),
        ({"analyses": {"spread": {}}}, "methods/spread.py adds no analysis"),
        ({"analyses": {"broken": {}}}, "methods/broken.py, line 1: SyntaxError"),
        ({"scores": {"spread": {"powr": 1}}}, "scores.spread.powr: .* Choose from power.$"),
        ({"scores": {"variance": {}}}, "uqdet has this score already"),
        ({"analyses": {"referral": {}}}, "uqdet has this analysis already"),
    ],
)
def test_a_wrong_entry_stops_the_study_before_it_trains(write, sections, said):
    write("spread.py", SPREAD)
    write("broken.py", "def (")
    with pytest.raises(UqdetError, match=said):
        validate_params(Params(read_yaml(Path("params.yaml")) | sections))


def test_a_profile_keeps_the_entries(write):
    own = {"scores": {"spread": {"power": 1}}, "analyses": {"mistakes": {}}}
    set_params(**own)
    apply_profile(Path("params.yaml"), "tiny")
    assert read_yaml(Path("params.yaml")).items() >= own.items()


def test_an_analysis_counts_empty_frames_and_gets_the_interval_of_a_mean(write):
    labels, detections = simulate(200, 1)
    counts = detections.rows["image"].value_counts().reindex(detections.frames["image"], fill_value=0).to_numpy()
    analysis = an_analysis(write, "return len(rows)")
    mean = analysis.estimates(MatchedDetections("test", detections, labels, QUICK))[""].measured(0.95)
    assert counts.min() == 0 and mean.value == pytest.approx(counts.mean())
    assert mean.high - mean.low == pytest.approx(2 * 1.97 * counts.std() / 200**0.5, rel=0.2)

    videos = find_sequences(labels.frames.assign(sequence=np.repeat(list("abcdefghij"), 20)))
    mean = analysis.estimates(MatchedDetections("test", detections, labels, QUICK, videos))[""].measured(0.95)
    error = counts.reshape(10, 20).mean(axis=1).std(ddof=1) / 10**0.5
    assert mean.high - mean.value == pytest.approx(2.262 * error, rel=0.01)


def test_an_analysis_combines_means_and_is_paired_and_pooled_over_seeds(write):
    measure = "return {'found': frame.objects['found_score'] >= 0.5, 'right': rows['correct'][rows['score'] >= 0.5]}"
    analysis = an_analysis(write, measure, "def combine(self, m): return 2 / (1 / m['found'] + 1 / m['right'])")
    names = {"nodrop": None, "a": "noisy", "b": "noisy", "c": "noisy"}
    runs = [simulated_run(shift=None, frames=20, name=name, group=names[name], score_noise=1.0) for name in names]
    numbers = analysis.run(Inputs(runs), Params({"statistics": {"resamples": 50}})).tables.numbers
    f1 = []
    for split in (run.splits["test"] for run in runs):
        accepted = split.score >= 0.5
        f1.append(2 * split.match.correct[accepted].sum() / (accepted.sum() + len(split.objects)))
    assert [numbers[name, "test", "mine", ""].value for name in names] == pytest.approx(f1)
    pooled = numbers["noisy", "test", "mine_minus_baseline_replicate_mean", ""]
    assert pooled.value == pytest.approx(np.mean(f1[1:]) - f1[0]) and pooled.low < pooled.value
    assert numbers["a", "shifted", "mine", ""].note == "there are no shifted frames"


@pytest.mark.slow
def test_an_edit_or_an_option_reaches_only_the_stages_that_use_the_method(write):
    def reached(change):
        record_code()
        before = {path: path.read_bytes() for path in Path("data/code").rglob("*") if path.is_file()}
        change()
        record_code()
        changed = {path for path in before if path.read_bytes() != before[path]}
        return {
            name for name, stage in declared_stages(read_yaml(Path("params.yaml"))).items() if changed & {*stage.deps}
        }

    write("spread.py", SPREAD)
    write("mistakes.py", MISTAKES)
    set_params(scores={"spread": {}}, analyses={"mistakes": {}, "other": {}})
    of_score, of_analysis = (
        {"calibration", "referral", "shift", "summary", "report"},
        {"own_analysis@mistakes", "report"},
    )
    assert reached(lambda: write("spread.py", SPREAD + "#")) == of_score
    assert reached(lambda: set_params(scores={"spread": {"power": 1}})) == of_score
    assert reached(lambda: write("mistakes.py", MISTAKES + "#")) == of_analysis
    assert reached(lambda: set_params(analyses={"mistakes": {"threshold": 0.2}, "other": {}})) == of_analysis


@pytest.mark.slow
def test_both_reach_the_tables_the_summary_the_page_and_the_advice(write, tmp_path, monkeypatch):
    write("spread.py", SPREAD)
    write("mistakes.py", MISTAKES)
    variants = {"nodrop": {"rate": "dropout.none"}, "sn": {"dropout": "subnets", "rate": "dropout.p"}}
    write_study(tmp_path, {"nodrop": variants["nodrop"]}, frames=30, per_frame=12, overconfidence=2.0)
    write_study(tmp_path, {"sn": variants["sn"]}, frames=30, per_frame=12, variance_hint=1.5)
    set_params(variants=variants, statistics={"resamples": 40}, shift={"permutations": 9, "floors": []})
    set_params(scores={"spread": {}}, analyses={"mistakes": {"threshold": 0.6}}, report={"pictures": 0})
    ran = ("accuracy", "calibration", "referral", "shift")
    for stage, key in [*((name, None) for name in ran), ("own_analysis", "mistakes")]:
        run_stage(stage, declared_params(stage, key), key)
    # The other analyses and sections would only take time.
    for name in ("data", "training", "claims", "regression", "literature"):
        Path(f"metrics/{name}.csv").write_text("variant,split,metric,group,value,low,high,data,note\n")
    monkeypatch.setattr(report, "ANALYSES", {name: report.ANALYSES[name] for name in ran})
    monkeypatch.setattr(report, "frame_reader", lambda _: type("NoImages", (), {"read": None}))
    monkeypatch.setattr(contents, "OPENING", {"Advice": contents.OPENING["Quality and cost"][-1:]})
    monkeypatch.setattr(contents, "DETAILS", {name: contents.DETAILS[name] for name in ("Referral", "Shift")})
    for stage in ("summary", "report"):
        run_stage(stage, declared_params(stage))

    matches = {split: pd.read_parquet(f"data/predictions/sn/{split}.parquet") for split in ("test", "shifted")}
    spread = {name: (each["score"] * (1 - each["score"])) ** -2 * each["score_var"] for name, each in matches.items()}
    table = pd.read_csv("metrics/shift.csv").query("variant == 'sn' and group == 'spread' and metric == 'ks'")
    kept = [spread[name][each["score"] >= 0.05] for name, each in matches.items()]
    assert table["value"].item() == pytest.approx(ks_2samp(*kept).statistic)
    split = simulated_split(frames=30, per_frame=12, name="sn", dropout="subnets", score_noise=0.3)
    wrong, is_kept = ~split.match.correct, split.score >= 0.05
    sides = spread["test"][wrong & is_kept], spread["test"][~wrong & is_kept]
    auroc = mannwhitneyu(*sides).statistic / len(sides[0]) / len(sides[1])
    summaries = {name: json.loads(Path(f"metrics/summary/{name}.json").read_text()) for name in variants}
    assert summaries["sn"]["scores.spread"] == round(auroc, 4) and summaries["nodrop"]["scores.spread"] is None
    mistakes = json.loads(Path("metrics/analyses/mistakes/sn.json").read_text())["analyses.mistakes"]
    assert mistakes == pytest.approx((wrong & (split.score >= 0.6)).sum() / 30, rel=1e-3)
    for name in ("risk_coverage", "referral", "referral_corrected", "shift"):
        assert "spread" in set(pd.read_csv(f"plots/{name}.csv")["group"])

    page, advice = (Path("report", name).read_text() for name in ("index.html", "tables/recommendation.tex"))
    assert "<i>a" not in page and "&lt;i&gt;a|b&lt;/i&gt; {0} $x mistakes" in page
    rows = {line.split(" & ")[0][:5]: line.split(" & ")[1] for line in advice.splitlines() if " & " in line}
    assert rows["Lower"] == "SN" and "spread of SN" in advice
    assert all(Path(f"report/figures/{name}.pdf").exists() for name in ("score_spread", "analysis_mistakes"))
    assert all("spread" in Path(f"report/tables/{name}.tex").read_text() for name in ("correction_gains", "ks"))


@pytest.mark.slow
def test_compare_judges_both_with_the_workspaces_files(write, tmp_path, monkeypatch):
    monkeypatch.setattr("uqdet.report.compare.page.write_comparison", lambda *_: None)
    own = {"scores": {"spread": {}}, "analyses": {"mistakes": {}}}
    write("spread.py", SPREAD)
    write("mistakes.py", "raise SystemExit('an earlier revision must not run')")
    write("head.py", "DF = 4")
    write("loss.py", "")
    git("init")
    git("add", "methods")
    commit_study(tmp_path, "before", {"nodrop": {}, "sn": {"dropout": "subnets"}}, settings=own)
    write("mistakes.py", MISTAKES)
    write("head.py", "DF = 8")
    git("add", "methods")
    later = {"nodrop": {"overconfidence": 2.0}, "sn": {"dropout": "subnets", "variance_hint": 1.0, "score_noise": 0.01}}
    commit_study(tmp_path, "after", later, settings=own)
    comparison = compare(["before", "after"], tmp_path / "out", fail_if_worse=["analyses.mistakes"]).comparison
    verdicts = {(each.variant, each.metric): each.verdict for each in comparison.headlines}
    assert verdicts["nodrop", "analyses.mistakes"] == "worse" and verdicts["sn", "scores.spread"] == "better"
    assert ("nodrop", "scores.spread") not in verdicts
    (caution,) = (line for line in comparison.cautions if "another file" in line)
    assert caution.startswith("before has another file or other options for analyses.mistakes.")
    assert "before and after differ in methods/head.py." in comparison.cautions
    assert "<i>" not in "".join(markdown(comparison))
