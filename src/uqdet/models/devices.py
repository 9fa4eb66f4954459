"""Which device runs the network, and at which precision."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor

from uqdet.core.errors import UqdetError

RIGHT_TORCH = (
    "Install the build of torch that fits your GPU and its driver: see https://pytorch.org/get-started/locally/."
)


def pick_device(name: str = "auto", *, first_of_several: bool = True) -> torch.device:
    """`auto` is CUDA or the CPU: MPS has never been run. Under torchrun, each process takes its local rank's GPU.

    With `first_of_several`, the ranks count on from `cuda:N`. Without it, `cuda:N` is that GPU in every process.
    """
    # torch keeps an index in one byte, so it must not see one that is too large.
    if not (parsed := re.fullmatch(r"(auto|cpu|mps|cuda)(?::([0-9]{1,9}))?", str(name))):
        raise UqdetError(f"device {name!s:.40} is not known. Use auto, cpu, mps, cuda or cuda:N.")
    kind, number = parsed.groups()
    if kind == "cpu" or (kind == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if kind == "mps":
        if not torch.backends.mps.is_available() or "LOCAL_RANK" in os.environ:  # gloo cannot send from MPS
            raise UqdetError(f"device {name} is not available here. Use auto or cpu.")
        return _tried_out(torch.device("mps"))
    if not torch.cuda.is_available():
        raise UqdetError(f"device {name} is not available here: {why_no_gpu()}. Use auto or cpu. {RIGHT_TORCH}")
    index = int(number or 0)
    if first_of_several or number is None:
        index += int(os.environ.get("LOCAL_RANK", 0))
    if index >= (count := torch.cuda.device_count()):
        advice = "Lower runtime.processes or runtime.device." if first_of_several else "Choose another."
        raise UqdetError(f"device cuda:{index} is not available here: the last GPU is cuda:{count - 1}. {advice}")
    return _tried_out(torch.device("cuda", index))


class _FullPrecision:
    """Keeps torch from rounding float32 as coarsely as half precision, which would pass for dropout variance.

    The settings are the whole process's. So the first thread to enter changes them, and the last one restores them.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        backends: Any = torch.backends
        with self._lock:
            self._users += 1
            if self._users > 1:
                return
            operations = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
            for operation in operations:
                self._undo.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
            # torch's older switch must agree with those. It cannot be read once a caller has used the newer ones.
            with suppress(RuntimeError):
                self._undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
                torch.set_float32_matmul_precision("highest")
            for operation in operations:
                operation.fp32_precision = "ieee"

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_FULL_PRECISION = _FullPrecision()


@contextmanager
def running_on(device: torch.device) -> Iterator[None]:
    """Make `device` the current GPU and turn TF32 off. Afterwards both are as the caller had them."""
    with _FULL_PRECISION, torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        yield


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu ({torch.get_num_threads()} threads)" if device.type == "cpu" else str(device)


def why_no_gpu() -> str:
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA"
    return f"torch {torch.__version__} finds no GPU with a driver for CUDA {torch.version.cuda}"


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor to the device. A plain copy to a GPU would wait for all the work that is queued there."""
    return tensor.to(device, non_blocking=torch.device(device).type == "cuda")


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels last, which is faster, except on MPS: there a trained batch norm is wrong with it."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def uses_half(device: torch.device, precision: str) -> bool:
    """Whether to run in float16. That is for CUDA alone: on most CPUs it is slower than float32."""
    return precision == "mixed" and device.type == "cuda"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    if precision == "bfloat16":
        return torch.autocast(device.type, torch.bfloat16)
    return torch.autocast(device.type, torch.float16, enabled=uses_half(device, precision))


def _tried_out(device: torch.device) -> torch.device:
    """Run one convolution, since a GPU counts as available even if this torch has no kernel for it."""
    try:
        ones = torch.ones(1, 8, 8, 8, device=device)
        torch.nn.functional.conv2d(ones, ones).item()
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        raise UqdetError(
            f"torch {torch.__version__} cannot run on {describe(device)}: {reason}. {RIGHT_TORCH} "
            "Or set the device to cpu."
        ) from None
    return device
