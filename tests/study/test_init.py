import subprocess

import pytest

import uqdet
from tests.pipeline.study import REPOSITORY
from uqdet.core.params import read_yaml


def git(folder, *words):
    return subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("study", ["detection", "mnist"])
def test_a_new_study_is_small_committed_and_current(command, tmp_path, monkeypatch, study):
    assert command("init", tmp_path, "--study", study)[0] == 0
    files = git(tmp_path, "ls-files").split()
    assert {"dvc.yaml", "params.yaml", ".dvc/config", "plots/templates/lines.json"} <= set(files)
    assert len(files) < 60
    assert [name for name in files if name.endswith(".py")] == []
    assert git(tmp_path, "status", "--porcelain", "--ignored") == ""
    assert "src/" not in (tmp_path / "dvc.yaml").read_text()
    assert read_yaml(tmp_path / "uqdet-version.json")["uqdet"] == uqdet.__version__

    monkeypatch.chdir(tmp_path)
    assert "up to date" in command("upgrade")[1]
    assert git(tmp_path, "status", "--porcelain", "--ignored") == ""
    assert command("profile", "tiny")[0] == 0


def test_a_detection_study_gets_every_template(command, tmp_path):
    command("init", tmp_path)
    for template in (REPOSITORY / "plots/templates").glob("*.json"):
        assert (tmp_path / "plots/templates" / template.name).read_text() == template.read_text()


def test_nothing_is_written_if_a_file_is_in_the_way(command, tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    status, _, error = command("init", tmp_path)
    assert status == 2
    assert "params.yaml exists" in error
    assert [path.name for path in tmp_path.iterdir()] == ["params.yaml"]
