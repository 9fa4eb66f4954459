import json
import re
import shutil
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import uqdet
from tests.analysis.simulate import simulate
from tests.api.compare.seeds import reports_a_change, simulated_pairs
from tests.api.compare.studies import commit_pixels, commit_study, git
from tests.cli.inputs import write_inputs
from uqdet.analysis.breakdown import breakdown
from uqdet.analysis.compare.alike import Stored, scored_alike
from uqdet.analysis.compare.differences import Metric, Paired, changes_of, judged
from uqdet.analysis.params import Statistics
from uqdet.api.compare.pictures import image_reader
from uqdet.cli.main import main
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.estimate import Estimate
from uqdet.study.revisions import Revision
from uqdet.tables.provenance import Form

SAMPLED = {"dropout": "subnets"}
TWO = {"nodrop": {}, "sn": SAMPLED}
WORSE = {"nodrop": {}, "sn": SAMPLED | {"score_noise": 4.0}}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def compare(monkeypatch, capsys):
    """Gives what was printed. The page is drawn only on request."""

    def run(line, status=0, draws=False):
        capsys.readouterr()
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            if not draws:
                patch.setattr("uqdet.report.compare.page.write_comparison", lambda *_: None)
            patch.setattr(sys, "argv", ["uqdet", "compare", *line.split(), "--out", "out"])
            main()
        printed = capsys.readouterr()
        assert (stop.value.code or 0) == status, printed
        return printed.out + printed.err

    return run


def rows(**where):
    table = pd.read_csv("out/differences.csv", dtype={"group": "str"}).fillna({"group": ""})
    for column, value in ({"group": ""} | where).items():
        table = table[table[column] == value]
    return table


def evaluated_map(labels, found, **options):
    return uqdet.evaluate(labels, found, analyses=["accuracy"], intervals=False, **options).summary


def test_a_worse_variant_is_named_and_fails_the_gate_and_the_other_differs_by_nothing(root, compare):
    commit_study(root, "before", TWO)
    commit_study(root, "after", WORSE, rate=0.1)
    state = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}

    printed = compare("before workspace --fail-if-worse map50", status=1)

    assert "It changes dropout.p from 0.2 to 0.1." in printed
    assert "Worse: sn's mAP -0." in printed
    assert "Identical predictions: nodrop." in printed
    assert "map50: sn of workspace is worse than in before" in printed
    assert (rows(variant="nodrop")[["value", "low", "high"]] == 0).all(axis=None)
    first, later = (evaluated_map(*simulate(40, 8, name="sn", **each["sn"]))["map50"] for each in (TWO, WORSE))
    assert rows(variant="sn", metric="map")["value"].item() == pytest.approx(later - first, abs=1e-6)
    assert state == {path: path.read_bytes() for path in root.rglob("*") if path.is_file() and "out" not in path.parts}
    assert "Better: sn's mAP +0." in compare("after before --metric map --fail-if-worse map50")
    table = compare("before after --metric map --md").splitlines()
    assert table[2:4] == ["| variant | split | mAP |", "|---|---|--:|"]
    assert table[4].startswith("| sn | test | **worse: -0.")


def test_a_lost_class_fails_the_gate_though_map_rises(root, compare):
    labels, found = simulate(60, 30, score_noise=5.0)
    hits = uqdet.Detections.from_table(labels.boxes.query("label != 'car'").assign(score=0.9), frames=found.frames)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uqdet.report.contents.write_report", lambda *_: None)
        for name, each in {"old": found, "new": hits}.items():
            uqdet.evaluate(labels, each, out=name, analyses=["accuracy"], settings={"statistics.resamples": 100})

    printed = compare("old new --metric map --fail-if-worse map50", status=1)

    assert rows(metric="map")["verdict"].item() == "better"
    assert rows(metric="ap", group="car")["verdict"].item() == "worse"
    assert "Classes that got worse: car (detections)." in printed
    assert "is worse than in old on car" in printed
    assert set(pd.read_csv("out/objects.csv").query("change == 'lost'")["label"]) == {"car"}


def test_other_labels_frames_and_settings_come_first_and_move_nothing(root, compare):
    def relabelled(labels):
        return labels[np.arange(len(labels)) % 5 > 0]

    def fewer(labels):
        """The image behind a name has changed."""
        return replace(labels, frames=labels.frames.assign(width=[640.0] * 10 + [1280.0] * 30))

    commit_study(root, "before", {"sn": {}})
    commit_study(root, "labels", {"sn": {}}, edit_labels=relabelled, settings={"calibration": {"bins": 5}})
    commit_study(root, "frames", {"sn": {}}, edit_labels=fewer)
    commit_study(root, "other", {"sn": {}}, seed=1)

    lines = compare("before labels frames").splitlines()

    assert re.match(r"The labels of before and labels differ on \d+ of 40 test frames.* those of before", lines[0])
    assert lines[1].endswith("Both are scored on the 30 that they share.")
    assert "calibration.bins (60 and 5)" in lines[2]
    assert (rows()["value"] == 0).all()
    assert "share no test frame" in compare("before other", status=2)


def test_a_correction_on_one_side_is_named_and_a_refitted_prior_is_not():
    def cautions(*forms):
        sides = ({"test": Stored(*reversed(simulate(20, 4, form=each)))} for each in forms)
        return scored_alike(*sides, ("a", "b"), Statistics(), 0).cautions

    assert cautions(Form(box_prior=0.05), Form(box_prior=0.06)) == []
    scores, prior = cautions(Form(), Form(scores="corrected", box_prior=0.05))
    assert "b as with --scores corrected" in scores and "a was made as with --box-prior 0.0," in prior


def test_a_study_in_another_folder_finds_its_own_images(root):
    labels, found = simulate(1, 2)
    (root / "study/photos").mkdir(parents=True)
    Image.new("RGB", (4, 2), "red").save(photo := root / "study/photos/a.png")
    checksum = f"{zlib.crc32(photo.read_bytes()):08x}-{photo.stat().st_size}"
    labels = replace(labels, frames=labels.frames.assign(source="main", file="a.png", checksum=checksum))
    data = {"source": "files", "images": "photos", "shifted": {"images": None}}
    (root / "study/params.yaml").write_text(json.dumps({"data": data}))
    study = SimpleNamespace(revision=Revision("study", Path("study")))
    split = MatchedDetections("test", found, labels, Statistics())

    read = image_reader(None, study, [breakdown(split, split)])

    assert read(labels.frames["image"].iloc[0]).tolist() == [[[255, 0, 0]] * 4] * 2


def test_replicates_are_pooled_and_their_spread_widens_the_interval(root, compare):
    names = ["laplace", "laplace_seed1", "laplace_seed2"]
    commit_study(root, "before", {name: {"group": "laplace"} for name in names})
    noises = dict(zip(names, [0.1, 0.2, 6.0], strict=True))
    commit_study(root, "after", {name: {"group": "laplace", "score_noise": noises[name]} for name in names})

    assert "They cover the seeds too" in compare("before after --metric map")
    pooled = rows(metric="map").squeeze()
    compare("before after --metric map --variant laplace_seed2")
    alone = rows(metric="map").squeeze()

    assert (pooled["variant"], pooled["verdict"], alone["verdict"]) == ("laplace", "cannot be told", "worse")
    assert pooled["value"] == pytest.approx(alone["value"] / 3, abs=0.01)


@pytest.mark.slow
def test_a_sweep_is_plotted_and_a_paper_gets_a_table_and_figures(root, compare):
    commit_study(root, "before", TWO)
    base = git("rev-parse", "HEAD")
    for name, rate in {"low": 0.05, "high": 0.3}.items():
        commit_study(root, name, TWO | {"sn": SAMPLED | {"score_noise": 10 * rate}}, rate=rate)
        git("update-ref", f"refs/exps/{base[:2]}/{base[2:]}/try-{name}", "HEAD")

    printed = compare("before --experiments --paper --metric map", draws=True)

    assert "try-low (" in printed
    assert "Each metric against dropout.p" in Path("out/index.html").read_text()
    table = Path("out/paper/table.tex").read_text()
    assert base[:10] in table
    assert f"nodrop, before & {evaluated_map(*simulate(40, 8))['map50']:.3f} {{\\scriptsize [" in table
    for name in ("map", "map_sweep_1"):
        assert b"/MediaBox [ 0 0 234 " in Path(f"out/paper/{name}.pdf").read_bytes()
    assert "\\begin{table}" in table
    compare("try-low --paper --variant sn --metric pdq --metric map --metric brier")
    assert re.search(r"(?s)begin{table\*}.*\nsn & 0\.\d+", Path("out/paper/table.tex").read_text())


def test_a_pixel_study_is_compared_on_the_images_and_labels_that_both_have(root, compare):
    rng = np.random.default_rng(0)
    names, truth = [f"image{number}" for number in range(40)], rng.uniform(1, 5, (40, 4, 4))
    near, far = (truth * (1 + rng.uniform(0, error, truth.shape)) for error in (0.1, 0.5))
    commit_pixels(root, "before", names, truth, {"plain": near, "sampled": far})
    kept, relabelled = np.arange(39, 4, -1), truth.copy()
    relabelled[5] += 1
    depths = {"plain": near[kept], "sampled": near[kept]}
    commit_pixels(root, "after", [names[row] for row in kept], relabelled[kept], depths)

    lines = compare("before after --fail-if-worse rel").splitlines()

    assert lines[0].endswith("Both are scored on the 35 that they share.")
    assert "differ on 1 of 35 test images" in lines[1]
    assert (rows(variant="plain")["value"] == 0).all()
    found = rows(variant="sampled", metric="rel").squeeze()
    assert (found["value"], found["verdict"]) == (pytest.approx(((near - far) / truth)[6:].mean()), "better")


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_segmentation_that_loses_a_class_fails_the_gate_though_miou_rises(root, compare, kept):
    rng, classes = np.random.default_rng(0), ["road", "sky", "tree", "car", "person"]
    names, truth = [f"image{number}" for number in range(30)], rng.integers(5, size=(30, 8, 8))
    noisy = np.where((truth < 4) & (rng.random(truth.shape) < 0.5), rng.integers(4, size=truth.shape), truth)
    blind = np.where((truth == 4) & (rng.random(truth.shape) >= kept), 0, truth)
    for branch, own in {"before": noisy, "after": blind}.items():
        commit_pixels(root, branch, names, truth, {"plain": own}, classes)

    printed = compare("before after --fail-if-worse miou --md", status=1)

    assert rows(metric="miou")["verdict"].item() == "better"
    assert rows(metric="iou", group="person")["verdict"].item() == "worse"
    assert "Classes that got worse: person (plain)." in printed
    assert "\n- person: IoU fell from 1.000 to 0." in printed


def test_what_is_missing_or_stale_is_named_with_its_command(root, compare):
    commit_study(root, "before", TWO)
    commit_study(root, "after", WORSE)
    git("update-ref", f"refs/exps/ab/{'c' * 38}/trial", git("commit-tree", "-m", "trial", "after^{tree}"))
    (root / "params.yaml").write_text((root / "params.yaml").read_text().replace("0.2", "0.1"))

    assert compare("before workspace").startswith("The predictions of workspace were made before dropout.p changed")
    assert "absent is no git revision" in compare("before absent", status=2)
    assert "there is no bb. Choose from nodrop, sn" in compare("before after --variant bb", status=2)
    assert "two revisions or more" in compare("before", status=2)
    shutil.rmtree(root / ".dvc/cache")
    assert "`dvc pull --all-branches split infer derive`" in compare("before after", status=2)
    assert "`dvc pull split infer derive`" in compare("HEAD before", status=2)
    git("restore", "--source", "before", "dvc.lock")
    assert "`dvc pull --all-branches split infer derive`" in compare("HEAD workspace", status=2)
    assert "`dvc exp pull . trial`" in compare("trial before", status=2)
    for remote in ("backup", "origin"):
        git("remote", "add", remote, ".")
    assert "`dvc exp pull origin trial`" in compare("trial before", status=2)


@pytest.fixture(scope="module")
def evaluations(tmp_path_factory):
    """Two folders of ten sequences, with a crowd and with a frame on which only the second detects something."""
    folder = write_inputs(tmp_path_factory.mktemp("evaluations"))
    labels, second = (json.loads((folder / name).read_text()) for name in ("labels.json", "second.json"))
    video = {"sequences": r"(\d)$"}
    labels["annotations"][0]["iscrowd"] = 1
    labels["images"].append({"id": 99, "file_name": "99.png", "width": 160, "height": 120})
    second.append(second[0] | {"image_id": 99, "score": 0.999})
    for name, content in {"labels.json": labels, "second.json": second}.items():
        (folder / name).write_text(json.dumps(content))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uqdet.report.contents.write_report", lambda *_: None)
        for name in ("results", "second"):
            uqdet.evaluate(
                folder / "labels.json", folder / f"{name}.json", out=folder / name, analyses=["accuracy"], **video
            )
    both = [folder / "results.json", folder / "second.json"]
    analyses = ["accuracy", "calibration", "regression", "literature"]
    return folder, uqdet.evaluate(folder / "labels.json", both, analyses=analyses, **video).numbers


@pytest.mark.slow
def test_folders_give_the_differences_of_evaluate_without_dvc(root, compare, evaluations, monkeypatch):
    folder, numbers = evaluations
    monkeypatch.setitem(sys.modules, "dvc", None)
    for metric, (analysis, *key) in {
        "map": ("accuracy", "map_minus_baseline", ""),
        "box_nll": ("regression", "nll_minus_reference", "results"),
        "laece0": ("literature", "laece0_minus_baseline", ""),
    }.items():
        compare(f"{folder}/results {folder}/second --metric {metric}")
        expected = numbers[analysis]["second", "test", *key]
        found = rows(metric=metric)[["value", "low", "high"]].squeeze().tolist()
        assert found == pytest.approx([expected.value, expected.low, expected.high], abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("old", [["results"], ["second"], ["results", "second"]])
def test_folders_that_hold_only_match_tables_give_the_same_map(root, compare, evaluations, old):
    folder, numbers = evaluations
    for name in ("results", "second"):
        shutil.copytree(folder / name, name, ignore=shutil.ignore_patterns("scored") if name in old else None)

    printed = compare("results second")

    assert printed.startswith("COCO AP, oLRP, box NLL are left out")
    expected = numbers["accuracy"]["second", "test", "map_minus_baseline", ""].value
    assert rows(metric="map")["value"].item() == pytest.approx(expected, abs=1e-6)


def test_a_difference_that_is_clear_alone_cannot_be_told_among_twenty():
    draws = np.random.default_rng(0).normal(size=2000)
    difference = Estimate(2.5, 2.5 + draws, frames=500, symmetric=True)  # Bonferroni's z for 20 is 3.02
    [change] = changes_of("b", "sn", [{("test", "map", ""): Paired(difference, difference, difference)}], 0.95)
    verdicts = [judged([change] * count, {"map": Metric("mAP", 1)}, 0.95)[0][0].verdict for count in (1, 20)]
    assert verdicts == ["better", "cannot be told"]


@pytest.mark.slow
def test_another_inference_seed_is_seldom_a_change_and_a_real_one_is():
    assert sum(reports_a_change(*pair) for pair in simulated_pairs(30)) <= 4  # 98% of the time at a rate of 5%
    assert all(reports_a_change(*pair) for pair in simulated_pairs(3, std_factor=0.3))
