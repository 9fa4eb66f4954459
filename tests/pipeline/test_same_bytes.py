"""However a stage gets to its end, its outputs are the same."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.forked import Forked
from tests.pipeline.study import declared_params
from uqdet.study.stages.scratch import scratch_folder


def kill_once_there_is(study, pattern, sign, *arguments):
    with Forked(["uqdet", "stage", *arguments], study.folder, study.environment) as process:
        while not list(study.folder.glob(pattern)):
            assert process.poll() is None, "the stage ended before it could be interrupted"
            time.sleep(0.005)
        process.send_signal(sign)
    assert process.returncode != 0


def test_training_goes_on_after_each_kind_of_kill(study, capsys):
    expected = study.bytes_of("data/base/*")
    shutil.rmtree(study.folder / "data/base")
    study.set({"runtime.checkpoint_seconds": 0})
    kill_once_there_is(study, ".scratch/base-*/checkpoint", signal.SIGKILL, "base")
    for sign in (signal.SIGTERM, signal.SIGINT):
        for unfinished in study.folder.glob(".scratch/base-*/.*.partial"):
            unfinished.unlink()
        kill_once_there_is(study, ".scratch/base-*/.*.partial", sign, "base")
    study.stage("base")
    assert "resuming at step" in capsys.readouterr().out
    assert study.bytes_of("data/base/*") == expected


def test_a_kill_of_dvc_before_it_records_a_stage_loses_nothing(study, capsys):
    study.set({"train.steps": 5})
    command = ["dvc", "repro", "--single-item", "train@sn"]
    with subprocess.Popen(command, cwd=study.folder, env=study.environment, start_new_session=True) as dvc:
        while not list(study.folder.glob(".scratch/train-sn-*/")):
            assert dvc.poll() is None
            time.sleep(0.005)
        dvc.send_signal(signal.SIGSTOP)
        try:
            deadline = time.monotonic() + 300
            while not list(study.folder.glob(".scratch/train-sn-*/finished")) and time.monotonic() < deadline:
                time.sleep(0.005)
        finally:
            os.killpg(dvc.pid, signal.SIGKILL)
    expected = study.bytes_of("data/models/sn.*")
    study.stages_run("repro", "train@sn")
    assert "resuming at step 5" in capsys.readouterr().out
    assert study.bytes_of("data/models/sn.*") == expected
    assert study.stages_run(*command[1:], "--force") == {"train@sn"}
    assert "resuming" not in capsys.readouterr().out
    assert study.bytes_of("data/models/sn.*") == expected


def test_inference_goes_on_after_a_kill(study, capsys):
    expected = study.bytes_of("data/predictions/bb10/**/*")
    shutil.rmtree(study.folder / "data/predictions/bb10")
    kill_once_there_is(study, ".scratch/infer-*/val-*.parquet", signal.SIGKILL, "infer", "bb10")
    study.stage("infer", "bb10")
    assert "resuming" in capsys.readouterr().out
    assert study.bytes_of("data/predictions/bb10/**/*") == expected


@pytest.mark.parametrize("change", ["param", "data", "source"])
def test_changed_inputs_get_a_new_scratch_folder(study, monkeypatch, change):
    monkeypatch.chdir(study.folder)
    before = scratch_folder(declared_params("train", "sn"), "train", "sn")
    study.set({"runtime.workers": 7, "dropout.p_low": 0.3})
    (study.folder / "data/code/.train.swp").write_text("stray")
    assert scratch_folder(declared_params("train", "sn"), "train", "sn") == before
    if change == "param":
        study.set({"dropout.p": 0.3})
    else:
        with (study.folder / {"data": "data/splits/train.parquet", "source": "data/code/train"}[change]).open(
            "a"
        ) as file:
            file.write("\n")
    assert scratch_folder(declared_params("train", "sn"), "train", "sn") != before


def test_two_processes_give_the_predictions_of_one(loopback_only, study):
    expected = study.bytes_of("data/predictions/sn/**/*")
    shutil.rmtree(study.folder / "data/predictions/sn")
    study.set({"runtime.processes": 2, "runtime.workers": 0, "runtime.address": f"127.0.0.1:{loopback_only}"})
    study.run("uqdet", "stage", "infer", "sn")
    assert study.bytes_of("data/predictions/sn/**/*") == expected
