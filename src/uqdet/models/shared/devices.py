"""Which device runs the network, and at which precision."""

import os

import torch

from uqdet.core.errors import UqdetError


def pick_device(name: str = "auto") -> torch.device:
    """Under torchrun, each process takes the GPU of its local rank."""
    has_mps = torch.backends.mps.is_available() and "LOCAL_RANK" not in os.environ  # gloo cannot send from MPS
    available = {"cuda": torch.cuda.is_available(), "mps": has_mps, "cpu": True}
    if name == "auto":
        name = next(kind for kind, present in available.items() if present)
    if not available.get(name.partition(":")[0]):
        raise UqdetError(f"device {name} is not available here. Use auto or cpu.")
    device = torch.device(name)
    if device.type != "cuda":
        return device
    index = (device.index or 0) + int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise UqdetError(f"device cuda:{index} is not available here. Lower runtime.processes or runtime.device.")
    torch.cuda.set_device(index)
    # TF32 would round the float32 output layers as coarsely as half precision.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda", index)


def uses_half(device: torch.device, precision: str) -> bool:
    """Mixed precision is for CUDA alone: on most CPUs it is slower than float32."""
    return precision == "mixed" and device.type == "cuda"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    if precision == "bfloat16":
        return torch.autocast(device.type, torch.bfloat16)
    return torch.autocast(device.type, torch.float16, enabled=uses_half(device, precision))
