"""A change reruns the stages it affects and no others, with real DVC."""

import json

import pandas as pd

from uqdet.core.files import files_within

NETWORK_STAGES = ("base", "train", "infer", "study_base", "study_train", "study_infer")


def network_stages(stages):
    return {stage for stage in stages if stage.partition("@")[0] in NETWORK_STAGES}


def edit(study, *modules):
    for name in modules:
        with (study.folder / "src/uqdet" / name).open("a") as module:
            module.write("# edited\n")


def test_a_second_run_and_a_new_runtime_run_nothing(study):
    assert study.stages_run("repro") == set()
    study.set({"runtime.workers": 0, "runtime.device": "cpu", "runtime.memory_gb": 1})
    assert study.stages_run("repro") == set()


def test_a_new_rate_runs_its_own_models_and_going_back_runs_none(study):
    stages = study.stages_run("exp", "run", "-S", "dropout.p=0.1")
    assert network_stages(stages) == {"train@sn", "infer@sn", "study_train@quarter", "study_infer@quarter"}
    titles = pd.read_csv(study.folder / "plots/reliability.csv").groupby("variant")["title"].first()
    assert titles["sn"] == "SN-10"
    changed = json.loads(study.run("dvc", "metrics", "diff", "--json").stdout)
    assert "metrics/summary/sn.json" in changed
    assert "metrics/summary/nodrop.json" not in changed
    assert study.stages_run("exp", "run", "-S", "dropout.p=0.2", "infer@sn", "study_infer@quarter") == set()


def test_analysis_params_code_and_a_removed_variant_run_no_network(study):
    study.set({"calibration.bins": 12, "autoencoder.code": 2, "variants.bb10": ...})
    edit(study, "analysis/referral.py", "report/page.py", "metrics/families.py", "stats/estimate.py")
    stages = study.stages_run("repro", "summary", "autoencoder")
    assert {"calibration", "referral", "autoencoder"} <= stages
    assert network_stages(stages) == set()
    assert sorted(path.stem for path in (study.folder / "metrics/summary").iterdir()) == ["nodrop", "sn"]


def test_more_passes_infer_again_and_train_nothing(study):
    study.set({"inference.passes": 4})
    assert study.stages_run("repro", "infer@sn", "study_infer@quarter") == {"infer@sn", "study_infer@quarter"}


def test_an_experiment_in_a_temporary_copy_leaves_the_workspace_alone(study):
    before = study.bytes_of("data/predictions/sn/*")
    assert study.stages_run("exp", "run", "--temp", "-S", "inference.passes=4", "infer@sn") == {"infer@sn"}
    assert study.bytes_of("data/predictions/sn/*") == before


def test_an_edit_to_a_label_reader_that_changes_no_label_retrains_nothing(study):
    edit(study, "io/labels/scalabel.py")
    assert study.stages_run("repro") == {"prepare", "split"}


def test_stray_files_and_another_architecture_rerun_nothing(study):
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
            (study.folder / folder / name).write_text("stray")
    for folder in ("data/splits", "data/predictions", "data/predictions/sn", "metrics", "plots"):
        (study.folder / folder / ".DS_Store").write_text("stray")
    assert study.run("git", "ls-files", "--others", "--exclude-standard").stdout == ""
    assert not {path.name for path in files_within(study.folder / "src/uqdet/core")} & set(strays)
    (study.folder / "src/uqdet/models/other").mkdir()
    edit(study, "models/other/detector.py", "models/pretrained/heads.py")
    assert study.stages_run("repro") == set()


def test_an_edit_to_the_studys_own_architecture_trains_again(study):
    edit(study, "models/retinanet/pyramid.py")
    assert study.stages_run("repro", "infer@nodrop") == {"base", "train@nodrop", "infer@nodrop"}


def test_a_replicate_with_its_own_base_starts_from_the_base_of_its_seed(study):
    study.run("uqdet", "replicates", "2", "nodrop", "--own-base")
    study.stage("train", "nodrop_seed1")
    own = study.bytes_of("data/models/nodrop_seed1.safetensors")
    assert json.loads((study.folder / "data/models/nodrop_seed1.history.json").read_text())["base_seed"] == 1
    study.set({"variants.nodrop_seed1.own_base": False, "base.seed": 1})
    study.stage("base")
    study.stage("train", "nodrop_seed1")
    assert study.bytes_of("data/models/nodrop_seed1.safetensors") == own
