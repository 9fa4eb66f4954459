"""Choosing a device, on machines that are made to look like others."""

import sys
from pathlib import Path

import pytest
import torch

import uqdet
from tests.forked import run_forked
from tests.models.models import lively_model, noise_image
from tests.pipeline.study import REPOSITORY
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params, read_yaml, validate
from uqdet.models import devices
from uqdet.models.devices import pick_device
from uqdet.models.distributed import Distributed
from uqdet.models.file import write_model
from uqdet.models.params import Runtime
from uqdet.study.stages.context import RunContext
from uqdet.study.stages.fitting import _require_gpu
from uqdet.training.params import Train


def test_auto_leaves_mps_alone(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert pick_device() == torch.device("cpu")


@pytest.mark.parametrize(("build", "reason"), [(None, "built without CUDA"), ("13.0", "a driver for CUDA 13.0")])
def test_a_missing_gpu_is_explained(monkeypatch, build, reason):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    with pytest.raises(UqdetError, match=f"{reason}.*pytorch.org"):
        pick_device("cuda")


def test_a_gpu_without_kernels_is_named(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might be reported later")

    answers = {"is_available": True, "device_count": 1, "set_device": None, "get_device_name": "Tesla V100"}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.raises(UqdetError, match=r"cuda:0 \(Tesla V100\): CUDA error: no kernel image is available\. Install"):
        pick_device()


@pytest.mark.parametrize(
    ("profile", "asked", "refused"), [("thesis", "auto", True), ("thesis", "cpu", False), ("laptop", "auto", False)]
)
def test_only_thesis_is_refused_on_a_cpu_and_only_unasked(profile, asked, refused):
    params = Params({"model": {}, "train": {}} | read_yaml(REPOSITORY / f"src/uqdet/study/profiles/{profile}.yaml"))
    context = RunContext(Runtime(device=asked), Distributed(torch.device("cpu")), params, Path())
    try:
        _require_gpu(context, params, params.get("train", Train))
        message = ""
    except UqdetError as error:
        message = str(error)
    assert ("set runtime.device to cpu" in message) == refused


def test_several_processes_are_refused_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(UqdetError, match="Windows"):
        validate({"processes": 2}, Runtime, "runtime")


@pytest.mark.slow
def test_the_gpu_check_runs_on_a_cpu():
    result = run_forked(["python", REPOSITORY / "benchmarks/gpu_check.py", "--device", "cpu", "--small"])
    for part in ("plain", "dense", "sparse", "moments", "gradient", "DINOv2", "detr", "training: at most"):
        assert part in result.stdout


@pytest.fixture
def two_gpus(monkeypatch):
    """Gives the list of the GPUs that were made the current one, in turn."""
    current = [0]

    def exchange(index):
        current.append(index)
        return current[-2]

    answers = {"is_available": lambda: True, "device_count": lambda: 2, "set_device": exchange}
    for name, answer in (answers | {"_exchange_device": exchange, "_maybe_exchange_device": exchange}).items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(devices, "_tried_out", lambda device: device)
    return current


@pytest.mark.parametrize(
    "name", ["cuda:2", "cuda:256", "cuda:-1", "cpu:x", "cuda:", "cuda:0:1", "", "cuda:" + "9" * 400]
)
def test_a_device_that_does_not_exist_is_refused(two_gpus, name):
    with pytest.raises(UqdetError, match=r"^device .* is not (known|available)"):
        pick_device(name)


def test_the_callers_gpu_is_current_again_afterwards(two_gpus, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    device = pick_device("cuda:1", first_of_several=False)
    assert device == pick_device("cuda") == torch.device("cuda:1") and two_gpus == [0]
    with pytest.raises(KeyError), devices.running_on(device):
        raise KeyError
    assert two_gpus == [0, 1, 0]


def precisions():
    backends = torch.backends
    return [each.fp32_precision for each in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul)]


@pytest.mark.parametrize("switch", ["older", "newer"])
def test_tf32_is_off_while_a_model_runs_and_as_the_caller_set_it_afterwards(tmp_path, switch):
    write_model(lively_model(), tmp_path / "model.safetensors")
    seen = []
    original = precisions()
    try:
        if switch == "older":
            torch.set_float32_matmul_precision("high")
        else:
            torch.backends.cuda.matmul.fp32_precision = "tf32"
        before, detector = precisions(), uqdet.load_model(tmp_path / "model.safetensors", device="cpu")
        detector._source.model.class_subnet.register_forward_hook(lambda *_: seen.append(precisions()))
        detector.predict(noise_image())
        assert before[:2] == ["tf32", "tf32"] and seen == [["ieee"] * 3] and precisions() == before
        assert switch == "newer" or torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
        torch.backends.cuda.matmul.fp32_precision, _, torch.backends.mkldnn.matmul.fp32_precision = original
