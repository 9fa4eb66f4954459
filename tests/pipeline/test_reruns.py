"""A change reruns the stages it affects and no others, with real DVC."""

import json
import re

import pandas as pd
import pytest

from uqdet.core.files import files_within
from uqdet.study.profiles.detection import shipped

NETWORK_STAGES = ("base", "train", "infer", "study_base", "study_train", "study_infer")


def network_stages(stages):
    return {stage for stage in stages if stage.partition("@")[0] in NETWORK_STAGES}


def test_a_second_run_and_a_new_runtime_run_nothing(study):
    """The study was made by the wheel, and these runs hash the checkout."""
    assert study.stages_run("repro") == set()
    assert study.run("git", "status", "--porcelain").stdout == ""
    study.set({"runtime.workers": 0, "runtime.device": "cpu", "runtime.memory_gb": 1})
    assert study.stages_run("repro") == set()


def test_a_leftover_copy_of_the_source_is_never_run(study):
    for folder in ("src/uqdet", "uqdet"):
        (study.folder / folder).mkdir(parents=True)
        (study.folder / folder / "__init__.py").write_text("raise SystemExit('the old copy ran')")
    assert "Running stage 'code'" in study.run("dvc", "repro", "synthetic").stdout
    assert study.run("git", "diff", "--stat").stdout == ""


def test_a_new_rate_runs_its_own_models_and_going_back_runs_none(study, undrawn):
    stages = study.stages_run("exp", "run", "-S", "dropout.p=0.1", "summary", "study_infer")
    assert network_stages(stages) == {"train@sn", "infer@sn", "study_train@quarter", "study_infer@quarter"}
    titles = pd.read_csv(study.folder / "plots/reliability.csv").groupby("variant")["title"].first()
    assert titles["sn"] == "SN-10"
    changed = json.loads(study.forked("dvc", "metrics", "diff", "--json").stdout)
    assert "metrics/summary/sn.json" in changed
    assert "metrics/summary/nodrop.json" not in changed
    study.uqdet("compare", "HEAD", "--experiments", "--out", "../compared")
    differences = pd.read_csv(study.folder / "../compared/differences.csv").set_index("variant")
    assert (differences.drop("sn")[["value", "low", "high"]] == 0).all(axis=None)
    assert (differences.loc["sn", "value"].dropna() != 0).any()
    assert study.stages_run("exp", "run", "-S", "dropout.p=0.2", "infer@sn", "study_infer@quarter") == set()


def test_analysis_params_code_and_a_removed_variant_run_no_network(checkout):
    """An optional variant whose members are gone is left out too. Its two stages write only a line of text."""
    study = checkout
    study.set({"variants.ensemble": shipped("retinanet", "variants")["ensemble"]})
    study.set({"calibration.bins": 12, "autoencoder.code": 2, "variants.bb10": ...})
    study.edit("analysis/referral.py", "report/page.py", "metrics/box_scores.py", "stats/estimate.py")
    stages = study.stages_run("repro", "summary", "autoencoder")
    assert {"calibration", "referral", "autoencoder"} <= stages
    assert network_stages(stages) == {"train@ensemble", "infer@ensemble"}
    assert sorted(path.stem for path in (study.folder / "metrics/summary").iterdir()) == ["nodrop", "sn"]


def test_more_passes_infer_again_and_train_nothing(study):
    study.set({"inference.passes": 4})
    assert study.stages_run("repro", "infer@sn", "study_infer@quarter") == {"infer@sn", "study_infer@quarter"}


def test_an_experiment_in_a_temporary_copy_leaves_the_workspace_alone(study):
    before = study.bytes_of("data/predictions/sn/*")
    assert study.stages_run("exp", "run", "--temp", "-S", "inference.passes=4", "infer@sn") == {"infer@sn"}
    assert study.bytes_of("data/predictions/sn/*") == before


@pytest.mark.parametrize("mode", ["--temp", "--queue"])
def test_an_experiment_runs_the_code_of_its_own_copy_and_retrains_nothing_for_it(checkout, mode):
    """Each stage is a process here. The edit to inference shows which copy ran."""
    trace = checkout.folder.with_name("trace")
    checkout.edit("inference/retinanet/encoded.py", line=f"open({str(trace)!r}, 'a').write(__file__)")
    checkout.edit("fusion/nms.py", "analysis/referral.py", "report/page.html", "models/pretrained/heads.py")
    output = checkout.forked("dvc", "exp", "run", mode, "infer@sn").stdout
    if mode == "--queue":
        checkout.run("git", "checkout", "src")
        output = checkout.run("dvc", "exp", "run", "--run-all").stdout
    assert re.findall(r"Running stage '(.+?)'", output) == ["code", "download", "infer@sn"]
    assert re.fullmatch(r".*/\.dvc/tmp/exps/.+/src/uqdet/inference/retinanet/encoded\.py", trace.read_text())
    assert checkout.run("git", "diff", "--stat", "dvc.lock", "uqdet-version.json").stdout == ""


def test_edits_to_a_reader_an_analysis_and_the_report_rerun_those_stages_alone(checkout, undrawn):
    checkout.edit("io/labels/scalabel.py", "analysis/epistemic.py", "report/page.css")
    # `repairs` and `severity` fit the public Calibrator, which can read files.
    readers = {"prepare", "split", "shifts", "results", "repairs", "severity"}
    assert checkout.stages_run("repro") == readers | {"epistemic", "report"}


def test_edits_to_inference_a_fusion_and_the_detections_table_retrain_nothing(checkout):
    checkout.edit("inference/retinanet/encoded.py", "fusion/nms.py", "tables/detections.py", "core/collector.py")
    stages = checkout.stages_run("repro", "infer@sn", "study_infer@quarter")
    assert network_stages(stages) == {"infer@sn", "study_infer@quarter"}


def test_stray_files_another_architecture_and_a_new_version_rerun_nothing(checkout):
    strays = [
        ".DS_Store",
        "._boxes.py",
        ".boxes.py.swp",
        ".#boxes.py",
        "#boxes.py#",
        "boxes.py~",
        "Thumbs.db",
        "4913.bak",
    ]
    for folder in ("src/uqdet/core", "src/uqdet/models/retinanet"):
        for name in strays:
            (checkout.folder / folder / name).write_text("stray")
    for folder in ("data/code", "data/splits", "data/predictions", "data/predictions/sn", "metrics", "plots"):
        (checkout.folder / folder / ".DS_Store").write_text("stray")
    assert checkout.run("git", "ls-files", "--others", "--exclude-standard").stdout == ""
    assert not {path.name for path in files_within(checkout.folder / "src/uqdet/core")} & set(strays)
    (checkout.folder / "src/uqdet/models/other").mkdir()
    (checkout.folder / "src/uqdet/models/other/detector.py").touch()
    checkout.edit("models/pretrained/heads.py", "inference/pretrained/predictor.py")
    checkout.edit("core/installation.py", line='__version__ = "99.0"')
    assert checkout.stages_run("repro") == set()


def test_an_edit_to_the_studys_own_architecture_trains_again(checkout):
    checkout.edit("models/retinanet/pyramid.py")
    assert checkout.stages_run("repro", "infer@nodrop") == {"base", "train@nodrop", "infer@nodrop"}


def test_a_stage_that_runs_without_the_stage_code_is_recorded_with_the_code_that_it_ran(checkout):
    """Under the old hash, the run cache would give its result for the old code too."""
    checkout.edit("study/stages/summary.py")
    checkout.set({"statistics.seed": 1})
    assert checkout.stages_run("repro", "--single-item", "summary") == {"summary"}
    checkout.stages_run("repro", "code")
    assert checkout.stages_run("repro", "--single-item", "summary") == set()
    checkout.run("git", "checkout", "src")
    checkout.stages_run("repro", "code")
    assert checkout.stages_run("repro", "--single-item", "summary") == {"summary"}


def test_a_replicate_with_its_own_base_starts_from_the_base_of_its_seed(study):
    study.uqdet("replicates", "2", "nodrop", "--own-base")
    study.stage("train", "nodrop_seed1")
    own = study.bytes_of("data/models/nodrop_seed1.safetensors")
    assert json.loads((study.folder / "data/models/nodrop_seed1.history.json").read_text())["base_seed"] == 1
    study.set({"variants.nodrop_seed1.own_base": False, "base.seed": 1})
    study.stage("base")
    study.stage("train", "nodrop_seed1")
    assert study.bytes_of("data/models/nodrop_seed1.safetensors") == own
