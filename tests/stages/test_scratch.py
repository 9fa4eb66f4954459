import os
import shutil

import pytest
from filelock import FileLock

from uqdet.study.stages.scratch import claimed, clear_finished


@pytest.fixture
def work(tmp_path, monkeypatch):
    """A scratch folder of the study, with the present folder as an experiment's copy of that."""
    for name in ("copy", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "dvc.lock").touch()
        os.utime(tmp_path / name / "dvc.lock", (0, 0))
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    monkeypatch.chdir(tmp_path / "copy")
    return tmp_path / ".scratch" / "train-sn-0"


def test_work_that_failed_stays(work, tmp_path):
    with pytest.raises(KeyboardInterrupt), claimed(work):
        raise KeyboardInterrupt
    (tmp_path / "copy/dvc.lock").touch()
    clear_finished()
    assert work.exists()


def test_work_that_another_experiment_takes_over_is_unfinished_again(work, tmp_path, monkeypatch):
    with claimed(work):
        pass
    monkeypatch.chdir(tmp_path / "other")
    with pytest.raises(KeyboardInterrupt), claimed(work):
        raise KeyboardInterrupt
    (tmp_path / "copy/dvc.lock").touch()
    clear_finished()
    assert work.exists()


@pytest.mark.parametrize("end", ["recorded", "removed"])
def test_another_experiment_removes_finished_work_only_once_it_is_done_with(work, tmp_path, monkeypatch, end):
    with claimed(work):
        pass
    monkeypatch.chdir(tmp_path / "other")
    (tmp_path / "other/dvc.lock").touch()
    clear_finished()
    assert work.exists()
    if end == "recorded":
        (tmp_path / "copy/dvc.lock").touch()
    else:
        shutil.rmtree(tmp_path / "copy")
    with FileLock(work.with_suffix(".lock")):
        clear_finished()
    assert work.exists()
    clear_finished()
    assert not work.exists()
