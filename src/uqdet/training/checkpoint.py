"""All that a run needs to go on exactly where it stopped."""

import io
from copy import copy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from uqdet.core.files import write_bytes
from uqdet.training.schedule import Plateau
from uqdet.training.trainer import Trainer

_CURVE_POINTS = 40


@dataclass
class Progress:
    plateau: Plateau
    step: int = 0
    best_step: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    train_losses: list[float] = field(default_factory=list)
    """One for each step."""
    val_losses: dict[int, float] = field(default_factory=dict)
    """By step."""
    objects: int = 0
    uncovered: int = 0

    def curves(self) -> dict[str, dict[int, float]]:
        """The `train` and `val` losses by step. The first is averaged over windows."""
        window, losses = max(1, self.step // _CURVE_POINTS), self.train_losses
        starts = range(0, len(losses), window)
        means = {min(start + window, len(losses)): fmean(losses[start : start + window]) for start in starts}
        return {"train": means, "val": self.val_losses}


def snapshot(trainer: Trainer, progress: Progress) -> dict[str, Any]:
    """A copy on the host, which can be written while training goes on."""
    return {
        "model": {name: value.to("cpu", copy=True) for name, value in trainer.model.state_dict().items()},
        "optimizer": [value.to("cpu", copy=True) for value in trainer.optimizer.state_dict()],
        "scaler": trainer.scaler.state_dict(),
        "progress": {name: copy(value) for name, value in vars(progress).items()}
        | {"plateau": asdict(progress.plateau)},
    }


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    # Through memory: writing a file itself, torch reports a full disk as a failed assertion.
    torch.save(state, buffer := io.BytesIO())
    write_bytes(path, buffer.getbuffer())


def restore_checkpoint(path: Path, trainer: Trainer) -> Progress | None:
    """Bring `trainer` to the checkpoint's state, if there is one. All processes take the first one's."""
    is_here = trainer.distributed.rank == 0 and path.exists()
    state = trainer.distributed.first(torch.load(path, map_location="cpu", weights_only=True) if is_here else None)
    if state is None:
        return None
    trainer.model.load_state_dict(state["model"])
    trainer.optimizer.load_state_dict(state["optimizer"])
    if state["scaler"]:
        trainer.scaler.load_state_dict(state["scaler"])
    return Progress(**state["progress"] | {"plateau": Plateau(**state["progress"]["plateau"])})
