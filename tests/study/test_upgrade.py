import io
import json
import lzma
import os
import shutil
from itertools import count

import pytest
from ruamel.yaml import YAML

import uqdet
from tests.pipeline.study import REPOSITORY
from tests.study.old_releases import COMMITS, described, files_at
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params, read_yaml
from uqdet.study import trained, upgrade
from uqdet.study.release import RECORD, UNRECORDED, Release, installed_release
from uqdet.study.stages.validation import validate_params

STORED = json.loads(lzma.decompress(UNRECORDED.read_bytes()))
RELEASES = dict(zip(("first", "second", "pixels"), STORED["releases"], strict=True))
# Two files of the first release's source, which stand for all of it.
SOURCE = {"src/uqdet/py.typed": "", "src/uqdet/study/__init__.py": '"""Making a new, self-contained study."""\n'}
OWN_STAGE = """
  # My export
  export:
    cmd: python export.py # slow
    deps: [data/models, src/uqdet/core, export.py]
    outs: [exported]
"""


class Folder:
    def __init__(self, path, release):
        self.path = path
        for name, text in (release["files"] | SOURCE).items():
            self.write(name, text)

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def read(self, name):
        return (self.path / name).read_text()

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write(name, self.read(name).replace(old, new, 1))

    def append(self, name, text):
        self.write(name, self.read(name) + text)

    def files(self):
        paths = (path for path in self.path.rglob("*") if path.is_file())
        return {path.relative_to(self.path).as_posix(): path.read_text() for path in paths}

    def upgrade(self):
        notes = []
        upgrade.upgrade_study(self.path, notes.append)
        return "\n".join(notes)

    def stages(self):
        return read_yaml(self.path / "dvc.yaml")["stages"]


@pytest.fixture(params=["first", "second"])
def old(request, tmp_path):
    return Folder(tmp_path / "study", RELEASES[request.param])


@pytest.fixture
def first(tmp_path):
    return Folder(tmp_path / "study", RELEASES["first"])


def leaves(values, prefix=""):
    found = {}
    for name, value in values.items():
        found |= leaves(value, f"{prefix}{name}.") if isinstance(value, dict) and value else {prefix + name: value}
    return found


def test_what_we_know_of_the_first_releases_is_what_git_holds():
    trees = {version: files_at(version) for version in COMMITS}
    if None in trees.values():
        pytest.skip("git's history of the first releases is not here")
    assert described(trees) == STORED


@pytest.mark.parametrize("release", RELEASES)
def test_an_unedited_study_gets_the_files_of_a_new_one_and_keeps_its_values(tmp_path, release):
    study = Folder(tmp_path, RELEASES[release])
    study.write("src/uqdet/__pycache__/old.pyc", "")
    before = leaves(read_yaml(tmp_path / "params.yaml"))
    assert f"from {RELEASES[release]['version']} to {uqdet.__version__}" in study.upgrade()
    files, new = study.files(), installed_release(release == "pixels").files
    assert files.keys() == {*new, RECORD}
    assert [name for name in new if files[name] != new[name]] in ([], ["params.yaml"])
    assert leaves(read_yaml(tmp_path / "params.yaml")).items() >= before.items()
    assert not (tmp_path / "src").exists()


def test_new_keys_come_with_their_comments_and_new_variants_and_shifts_do_not_come(first):
    first.upgrade()
    text, values = first.read("params.yaml"), read_yaml(first.path / "params.yaml")
    validate_params(Params(values))
    assert "  min_score: 0.05 # lower scores are dropped\n  scores: corrected # DETR: corrected" in text
    assert "\n  fusion: nms # how overlapping boxes" in text
    assert values["inference"]["max_detections"] == 100
    missing = leaves(read_yaml(REPOSITORY / "params.yaml")).keys() - leaves(values).keys()
    assert {key.split(".")[1] for key in missing} == {"laplace_seed1", "laplace_seed2", "ensemble", "bayesod", "fog"}
    assert values["shifts"] == {}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(
    ("if_whole", "if_divided", "by_sequence"),
    [(["base", "train@sn"], ["base", "train@sn"], True), (["base"], ["base", "train@sn"], False), ([], [], True)],
    ids=["photos", "video", "changed data"],
)
def test_old_splits_scores_and_variances_stay_only_for_kept_models(
    tmp_path, monkeypatch, release, if_whole, if_divided, by_sequence
):
    study, used = Folder(tmp_path, RELEASES[release]), []
    assert "keeps each video whole" in study.upgrade()
    text, entry = study.read("params.yaml"), {"deps": [{"path": "src/uqdet/training"}]}
    assert "by_sequence: true" in text

    def unchanged(folder, _):
        used.append(read_yaml(folder / "params.yaml")["splits"]["by_sequence"])
        return if_whole if used[-1] else if_divided, []

    monkeypatch.setattr(trained, "_trained_stages", lambda _: {"base": entry, "train@sn": entry})
    monkeypatch.setattr(trained, "_unchanged", unchanged)
    monkeypatch.setattr(trained, "_dvc", lambda *_: "{}")
    notes, keeps_detectors = "".join(trained.keep_trained(tmp_path)), bool(if_divided) and release != "pixels"
    assert ("divide videos" in notes) != by_sequence and used[-1] == by_sequence
    assert ("give what they gave" in notes) == keeps_detectors
    assert ("scores: corrected" in text and "box_prior: fitted" in text) == (release != "pixels")
    if keeps_detectors:
        text = text.replace("scores: corrected", "scores: published").replace("box_prior: fitted", "box_prior: 0")
    assert study.read("params.yaml") == text.replace("by_sequence: true", f"by_sequence: {str(by_sequence).lower()}")


def test_the_users_values_and_comments_stay(old):
    old.edit("params.yaml", "  p: 0.2 # the thesis's main rate", "  # tried 0.5\n  p: 3e-1 # best so far")
    old.edit("params.yaml", "  bb: {", "  # bb: {")
    old.edit("params.yaml", "  passes: 30", "  passes: 7")
    old.edit("params.yaml", "  coco: true # COCO AP too\n", "  {}\n")
    old.edit("params.yaml", "  laece_bins: 25 # of LaECE\n", "")
    old.append("params.yaml", "\nexport: {format: onnx} # mine\n# the end\n")
    before = leaves(read_yaml(old.path / "params.yaml"))
    assert "warning" not in old.upgrade()
    text, after = old.read("params.yaml"), leaves(read_yaml(old.path / "params.yaml"))
    assert after.items() >= before.items()
    assert "calibration.laece_bins" not in after
    for kept in ("  # tried 0.5\n  p: 3e-1 # best so far\n", "  # bb: {", "  passes: 7 # T\n"):
        assert kept in text
    assert text.endswith("\nexport: {format: onnx} # mine\n# the end\n")


def test_own_stages_and_edits_to_ours_stay(old):
    yaml, text = YAML(), io.StringIO()
    pipeline = yaml.load(old.read("dvc.yaml"))  # which also lays the file out anew, as `dvc stage add` does
    stages = pipeline["stages"]
    stages["train"]["do"]["cmd"] = "nice " + stages["train"]["do"]["cmd"]
    stages["base"]["frozen"] = True
    stages["prepare"]["deps"].append("my_labels.csv")
    stages["split"]["desc"] = "Mine"
    del stages["losses"]
    yaml.dump(pipeline, text)
    old.write("dvc.yaml", text.getvalue() + OWN_STAGE)

    (warning,) = [note for note in old.upgrade().splitlines() if note.startswith("warning")]
    assert "the stage export used the copy" in warning
    expected = YAML(typ="safe").load(installed_release(of_pixels=False).files["dvc.yaml"])["stages"]
    expected["train"]["do"]["cmd"] = "nice " + expected["train"]["do"]["cmd"]
    expected["base"]["frozen"] = True
    expected["split"]["desc"] = "Mine"
    del expected["losses"]
    expected["export"] = {"cmd": "python export.py", "deps": ["data/models", "export.py"], "outs": ["exported"]}
    stages = old.stages()
    stages["prepare"]["deps"].remove("my_labels.csv")
    assert stages == expected
    assert "  # My export\n  export:\n    cmd: python export.py # slow\n" in old.read("dvc.yaml")


def test_an_edit_that_cannot_be_kept_is_named_and_its_file_is_saved(first):
    first.edit("dvc.yaml", "python src/stage.py base", "python3 -u src/stage.py base")
    first.append("dvc.yaml", "  derive:\n    cmd: mine # my own\n")
    own = first.read("dvc.yaml")
    notes = first.upgrade()
    (backup,) = first.path.glob("dvc.yaml.*.orig")
    assert backup.read_text() == own
    assert f"stages.base.cmd, stages.derive is not kept. Your file is now {backup.name}" in notes
    ours = read_yaml(REPOSITORY / "dvc.yaml")["stages"]
    assert (first.stages()["base"], first.stages()["derive"]) == (ours["base"], ours["derive"])


def test_edits_to_templates_and_to_the_files_of_git_and_dvc_stay(first):
    first.append(".gitignore", "/notes/\n")
    first.append(".dvc/config", "['remote \"shared\"']\n    url = ../remote\n")
    first.write("plots/templates/loss.json", "{}\n")
    first.write("plots/templates/mine.json", "{}\n")
    first.write("plots/dvc.yaml", "plots:\n  - mine: {y: value} # my chart\n")
    config = first.read(".dvc/config")
    assert "Yours stays; ours is plots/templates/loss.json.new" in first.upgrade()
    assert set(first.read(".gitignore").split()) == {"/notes/", *(REPOSITORY / ".gitignore").read_text().split()}
    assert first.read(".dvc/config") == config
    assert first.read("plots/templates/loss.json") == first.read("plots/templates/mine.json") == "{}\n"
    assert first.read("plots/templates/loss.json.new") == (REPOSITORY / "plots/templates/loss.json").read_text()
    charts = read_yaml(first.path / "plots/dvc.yaml")["plots"]
    assert charts == [{"mine": {"y": "value"}}, *read_yaml(REPOSITORY / "plots/dvc.yaml")["plots"]]
    assert "# my chart" in first.read("plots/dvc.yaml")


@pytest.mark.parametrize("name", ["src/uqdet/study/__init__.py", "src/uqdet/models/mine/detector.py", "src/stage.py"])
def test_an_edited_copy_of_the_source_is_named_and_stays_until_the_edit_is_gone(first, name):
    first.write(name, "mine = 1\n")
    assert f"you edited or added {name}. " in first.upgrade()
    assert first.files().items() >= (SOURCE | {name: "mine = 1\n"}).items()
    (first.path / name).unlink()
    first.upgrade()
    assert not (first.path / "src").exists()


def test_source_that_the_study_only_links_to_stays(first, tmp_path):
    clone = (first.path / "src/uqdet").rename(tmp_path / "clone")
    (first.path / "src/uqdet").symlink_to(clone)
    first.upgrade()
    assert (clone / "py.typed").exists()


def test_the_users_other_files_in_src_stay(first):
    own = {"src/export.py": "mine", "src/uqdet/study/__init__.py.bak": "mine too"}
    for name, text in own.items():
        first.write(name, text)
    first.upgrade()
    assert {name: text for name, text in first.files().items() if name.startswith("src/")} == own


@pytest.mark.slow
def test_an_upgrade_that_is_stopped_at_any_write_ends_as_one_that_was_not(tmp_path, monkeypatch):
    study = Folder(tmp_path / "study", RELEASES["second"])
    study.edit("params.yaml", "  passes: 30 # T", "  passes: 7 # mine")
    study.edit("dvc.yaml", "python src/stage.py split", "nice python src/stage.py split")
    study.edit("dvc.yaml", "python src/stage.py base", "python3 -u src/stage.py base")
    study.append("dvc.yaml", OWN_STAGE)
    study.append(".gitignore", "/notes/\n")
    start = shutil.copytree(study.path, tmp_path / "start")
    study.upgrade()
    whole, fsync = study.files(), os.fsync
    assert "up to date" in study.upgrade()
    assert study.files() == whole

    for stop in count():
        shutil.rmtree(study.path)
        shutil.copytree(start, study.path)
        writes = count()

        def interrupted(file, stop=stop, writes=writes):
            if next(writes) == stop:
                raise KeyboardInterrupt

        monkeypatch.setattr(os, "fsync", interrupted)
        try:
            study.upgrade()
            break
        except KeyboardInterrupt:
            monkeypatch.setattr(os, "fsync", fsync)
        study.upgrade()
        assert study.files() == whole
    assert stop >= 4


def test_a_later_release_is_merged_by_the_studys_record(first, monkeypatch):
    first.upgrade()
    first.edit("plots/templates/lines.json", "{\n", '{\n  "background": "black",\n')
    first.edit("params.yaml", "  bins: 60 # of D-ECE and the curves", "  bins: 9 # of D-ECE and the curves")
    files = installed_release(of_pixels=False).files
    later = {
        "plots/templates/lines.json": files["plots/templates/lines.json"].removesuffix("}\n") + ', "later": 1}\n',
        "params.yaml": files["params.yaml"].replace("60 # of D-ECE and the curves", "30 # reworded"),
    }
    monkeypatch.setattr(upgrade, "installed_release", lambda _: Release("0.10.0", files | later))
    assert "warning" not in first.upgrade()
    assert json.loads(first.read("plots/templates/lines.json")).items() >= {"background": "black", "later": 1}.items()
    assert "  bins: 9 # reworded\n" in first.read("params.yaml")
    with pytest.raises(UqdetError, match=r"from uqdet 0\.10\.0, .* Install the newer one"):
        first.upgrade()


def test_the_other_commands_stop_until_the_study_is_upgraded(old, command, monkeypatch):
    monkeypatch.chdir(old.path)
    before = old.files()
    for words in ("profile tiny", "replicates 3", "predict a b --out c.json", "inspect labels.json"):
        status, output, error = command(*words.split())
        assert (status, output, error.count("\n")) == (2, "", 1)
        assert "Run `uqdet upgrade` here" in error
    assert old.files() == before
    assert command("profile", "--help")[0] == command("upgrade")[0] == command("profile", "pretrained")[0] == 0


def test_a_clone_of_this_release_is_left_to_git(first):
    first.write("src/uqdet/core/installation.py", "")
    before = first.files()
    assert "git pull" in first.upgrade()
    assert first.files() == before


def test_another_dvc_project_is_left_alone(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dvc.yaml").write_text("stages:\n  get: {cmd: python src/stage.py download}\n")
    (tmp_path / "params.yaml").write_text("seed: 0\n")
    assert "upgrade" not in command("inspect", "labels.json")[2]
    assert "no study" in command("upgrade")[2]
    assert len(list(tmp_path.iterdir())) == 2
