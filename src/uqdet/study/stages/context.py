"""What the stages that run a network share: processes, a device, the images and a scratch folder."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from uqdet.core.allocator import reuse_freed_memory
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params
from uqdet.io.images.reader import FrameReader
from uqdet.models.cache import FrozenCache
from uqdet.models.devices import RIGHT_TORCH, describe, pick_device, why_no_gpu
from uqdet.models.distributed import Distributed, joined
from uqdet.models.params import Runtime
from uqdet.models.threads import loading_threads
from uqdet.study.stages.frames import frame_reader
from uqdet.study.stages.scratch import claimed, scratch_folder, scratch_root

_TOO_MUCH_FOR_A_CPU = 1e10
"""Pixels that a training passes through its whole network. `thesis` has 17 times as many."""


@dataclass(frozen=True)
class RunContext:
    runtime: Runtime
    distributed: Distributed
    params: Params
    scratch: Path

    @cached_property
    def reader(self) -> FrameReader:
        return frame_reader(self.params)

    def require_gpu_for(self, pixels: float) -> None:
        """Refuse a long training that would fall back to the CPU unasked."""
        if pixels >= _TOO_MUCH_FOR_A_CPU and self.runtime.device == "auto" and self.distributed.device.type == "cpu":
            raise UqdetError(
                f"this training would take days or weeks on a CPU, and {why_no_gpu()}. {RIGHT_TORCH} "
                "To train on the CPU all the same, set runtime.device to cpu."
            )

    def frozen_cache(self) -> FrozenCache:
        """Open the cache of frozen layers, which all stages and experiments of a study share."""
        return FrozenCache(scratch_root() / "frozen", self.runtime.cache_gb * 2**30)


@contextmanager
def run_context(params: Params, stage: str, key: str | None = None) -> Iterator[RunContext]:
    """Set up the device, the processes and the scratch folder of a stage.

    If `runtime` asks for several processes, this one becomes torchrun, and each of its processes enters here anew.
    """
    runtime = params.get("runtime", Runtime)
    if runtime.processes * runtime.machines > 1 and "LOCAL_RANK" not in os.environ:
        _become_torchrun(runtime)
    reuse_freed_memory()
    scratch = scratch_folder(params, stage, key)
    with joined(pick_device(runtime.device)) as distributed, claimed(scratch) if distributed.writes else nullcontext():
        if distributed.writes:
            print(f"device: {describe(distributed.device)}", flush=True)
        workers = loading_threads(runtime.workers, distributed.device)
        yield RunContext(runtime.model_copy(update={"workers": workers}), distributed, params, scratch)


def _become_torchrun(runtime: Runtime) -> None:
    host, _, port = (runtime.address or f"127.0.0.1:{_free_port()}").rpartition(":")
    options = {
        "nproc-per-node": runtime.processes,
        "nnodes": runtime.machines,
        "node-rank": runtime.machine_rank,
        "master-addr": host,
        "master-port": port,
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    # torchrun would leave each process one thread.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // runtime.processes)))
    # Each process starts as this one did, so it imports the same package.
    again = ["--no-python", sys.executable, *sys.orig_argv[1:]]
    os.execv(sys.executable, [sys.executable, "-m", "torch.distributed.run", *flags, *again])


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])
