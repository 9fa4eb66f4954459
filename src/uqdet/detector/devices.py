"""Which device runs the network, and at which precision."""

import os

import torch

from uqdet.core.errors import UqdetError


def pick_device(name: str = "auto") -> torch.device:
    """Under torchrun, each process takes the GPU of its local rank."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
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
    return torch.device("cuda", index)


def uses_half(device: torch.device, precision: str) -> bool:
    """Mixed precision is for CUDA alone: on most CPUs it is slower than float32."""
    return precision == "mixed" and device.type == "cuda"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.float16, enabled=uses_half(device, precision))
