"""DVC writes its lock in place, so a kill can cut it short anywhere."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from dvc.schema import COMPILED_LOCKFILE_SCHEMA

from tests.pipeline.study import REPOSITORY, Study
from uqdet.core.errors import UqdetError
from uqdet.core.params import read_yaml
from uqdet.study.recover import recover_lock


def lock_of(*sizes):
    entry = "  s{0}:\n    cmd: uqdet stage\n    params:\n      params.yaml:\n        p: [1]\n"
    entry += "    outs:\n    - path: out{0}\n      hash: md5\n      md5: abc\n      size: {1}\n"
    return ("schema: '2.0'\nstages:\n" + "".join(entry.format(*each) for each in enumerate(sizes))).encode()


@pytest.fixture
def lock(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dvc.lock").write_bytes(lock_of(10, 20, 30))
    repository = Study(tmp_path)
    repository.run("git", "init", "--quiet")
    repository.run("git", "add", "dvc.lock")
    repository.run("git", "commit", "--message", "Run")
    return Path("dvc.lock")


@pytest.mark.slow
def test_wherever_it_is_cut_the_whole_entries_stay_and_git_fills_in_the_rest(lock):
    new = lock_of(11, 21, 31)
    for length in range(len(new)):
        lock.write_bytes(new[:length])
        recover_lock()
        mended = read_yaml(lock)
        COMPILED_LOCKFILE_SCHEMA(mended)
        whole = new[:length].count(b"\n  s")
        sizes = [entry["outs"][0]["size"] for entry in mended["stages"].values()]
        if new[:length] in (lock_of(11), lock_of(11, 21)):  # a valid lock, whose missing stages DVC restores itself
            assert sizes == [11, 21][:whole]
        else:
            assert sizes == [11, 21][: max(whole - 1, 0)] + [10, 20, 30][max(whole - 1, 0) :]
            assert Path(".scratch/dvc.lock.torn").read_bytes() == new[:length]


def test_a_whole_lock_and_a_merge_conflict_are_left_alone(lock):
    for whole in (lock_of(11, 21, 31), lock_of(11) + b"  notify:\n    cmd: echo done\n"):
        lock.write_bytes(whole)
        recover_lock()
        assert lock.read_bytes() == whole
    lock.write_bytes(conflict := b"<<<<<<< HEAD\n" + lock_of(1) + b"=======\n" + lock_of(2) + b">>>>>>> other\n")
    with pytest.raises(UqdetError, match="merge conflict"):
        recover_lock()
    assert lock.read_bytes() == conflict


def test_make_repro_recovers_by_itself_and_runs_no_finished_stage_again(study):
    study.set({"train.steps": 5})
    study.stages_run("repro", "train@sn")
    trained, lock = study.bytes_of("data/models/sn.*"), study.folder / "dvc.lock"
    whole = lock.read_bytes()
    lock.write_bytes(whole[: whole.index(b"- path", whole.index(b"  train@sn:")) + 4])
    (study.folder / ".dvc/tmp/rwlock").write_text('{"write": {"da')
    assert "dvc.lock" in study.run("dvc", "status", status=1).stderr

    # The Makefile's own recipe, on this environment and up to one stage.
    (venv := study.folder / ".venv/bin").mkdir(parents=True)
    for name, line in {"uqdet": 'uqdet "$@"', "dvc": f'"{sys.executable}" -m dvc "$@" train@sn'}.items():
        (venv / name).write_text(f'#!/bin/sh\nPATH="{study.environment["PATH"]}" exec {line}\n')
        (venv / name).chmod(0o755)
    shutil.copy(REPOSITORY / "Makefile", study.folder)
    output = study.run("make", "--old-file=.venv/installed", "repro").stdout
    assert "dvc.lock was cut short" in output
    assert re.findall(r"Running stage '(.+?)'", output) == ["code", "download"]
    assert study.bytes_of("data/models/sn.*") == trained
