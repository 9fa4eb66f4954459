"""Which device runs the network, and at which precision."""

import os

import torch
from torch import Tensor

from uqdet.core.errors import UqdetError

RIGHT_TORCH = (
    "Install the build of torch that fits your GPU and its driver: see https://pytorch.org/get-started/locally/."
)


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA or the CPU: MPS has never been run. Under torchrun, each process takes its local rank's GPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind = name.partition(":")[0]
    if kind == "cuda" and not torch.cuda.is_available():
        raise UqdetError(f"device {name} is not available here: {why_no_gpu()}. Use auto or cpu. {RIGHT_TORCH}")
    has_mps = torch.backends.mps.is_available() and "LOCAL_RANK" not in os.environ  # gloo cannot send from MPS
    if kind not in ("cuda", "cpu") and not (kind == "mps" and has_mps):
        raise UqdetError(f"device {name} is not available here. Use auto or cpu.")
    device = torch.device(name)
    if device.type == "cuda":
        device = torch.device("cuda", (device.index or 0) + int(os.environ.get("LOCAL_RANK", 0)))
        if device.index >= torch.cuda.device_count():
            raise UqdetError(f"device {device} is not available here. Lower runtime.processes or runtime.device.")
        torch.cuda.set_device(device)
        # TF32 would round the float32 output layers as coarsely as half precision.
        torch.backends.cudnn.allow_tf32 = False
    if device.type != "cpu":
        _try_out(device)
    return device


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu ({torch.get_num_threads()} threads)" if device.type == "cpu" else str(device)


def why_no_gpu() -> str:
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA"
    return f"torch {torch.__version__} finds no GPU with a driver for CUDA {torch.version.cuda}"


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """A plain copy to a GPU would wait for all the work that is queued there."""
    return tensor.to(device, non_blocking=torch.device(device).type == "cuda")


def memory_format(device: torch.device) -> torch.memory_format:
    """On MPS, a trained batch norm is wrong with channels last."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def uses_half(device: torch.device, precision: str) -> bool:
    """Mixed precision is for CUDA alone: on most CPUs it is slower than float32."""
    return precision == "mixed" and device.type == "cuda"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    if precision == "bfloat16":
        return torch.autocast(device.type, torch.bfloat16)
    return torch.autocast(device.type, torch.float16, enabled=uses_half(device, precision))


def _try_out(device: torch.device) -> None:
    """A GPU counts as available even if this torch has no kernel for it."""
    try:
        ones = torch.ones(1, 8, 8, 8, device=device)
        torch.nn.functional.conv2d(ones, ones).item()
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        raise UqdetError(
            f"torch {torch.__version__} cannot run on {describe(device)}: {reason}. {RIGHT_TORCH} "
            "Or set the device to cpu."
        ) from None
