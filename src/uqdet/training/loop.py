"""The training loop: steps, validation, checkpoints."""

import io
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_bytes
from uqdet.core.progress import step
from uqdet.models.params import Runtime
from uqdet.models.threads import prefetched
from uqdet.models.trainable import Named, Samples
from uqdet.training.optimizer import Plateau, one_cycle
from uqdet.training.samples import draws
from uqdet.training.trainer import StepResult, Trainer

_CURVE_POINTS = 40


@dataclass
class Progress:
    """How far a training has come. A checkpoint holds it, beside the weights and the optimizer."""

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
    """A copy of the training's state on the host, which can be written while training goes on."""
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


def fit(
    trainer: Trainer,
    train: Samples,
    val: Samples,
    seed: int,
    checkpoint: Path,
    runtime: Runtime,
    keep_best: bool = True,
) -> Progress:
    """Train `trainer.model` in place. With `keep_best` it ends with the weights of its lowest validation loss."""
    settings, distributed, name = trainer.settings, trainer.distributed, trainer.model.spec.name
    progress = restore_checkpoint(checkpoint, trainer) or Progress(Plateau(settings.halve_after, settings.stop_after))
    if progress.step and distributed.writes:
        print(f"{name}: resuming at step {progress.step}", flush=True)
    saved_at = time.monotonic()
    training = step(f"training {name}", "step", total=settings.steps, resumed_at=progress.step)
    with training as done, ThreadPoolExecutor(1) as writer:
        written = writer.submit(lambda: None)
        for samples in _batches(trainer, train, seed, progress.step, runtime.workers):
            if settings.schedule == "plateau" and progress.plateau.exhausted:
                break
            result = _step(trainer, samples, progress)
            if len(val) and (progress.step % settings.check_every == 0 or progress.step == settings.steps):
                _validate(trainer, val, progress, runtime.workers)
            if distributed.rank == 0 and time.monotonic() - saved_at >= runtime.checkpoint_seconds:
                written.result()
                written = writer.submit(write_checkpoint, checkpoint, snapshot(trainer, progress))
                saved_at = time.monotonic()
            done.note = f"loss {result.loss:.3f}"
            done.add()
    written.result()
    if distributed.rank == 0:
        write_checkpoint(checkpoint, snapshot(trainer, progress))
    if keep_best and progress.best_weights:
        trainer.model.load_state_dict(progress.best_weights)
    else:
        progress.best_step = progress.step
    trainer.enter_evaluation_mode()
    return progress


def _batches(trainer: Trainer, source: Samples, seed: int, start: int, workers: int) -> Iterator[list[Named]]:
    settings = trainer.settings
    planned = islice(draws(len(source), settings.batch, seed, settings.flip), start, settings.steps)
    return prefetched(lambda batch: [source.load(*draw) for draw in trainer.distributed.share(batch)], planned, workers)


def _step(trainer: Trainer, samples: list[Named], progress: Progress) -> StepResult:
    settings = trainer.settings
    factor = progress.plateau.factor if settings.schedule == "plateau" else one_cycle(progress.step, settings.steps)
    result = trainer.step(samples, settings.learning_rate * factor)
    progress.step += 1
    if not result.finite:
        names = [name for share in trainer.distributed.gather([sample.name for sample in samples]) for name in share]
        raise _diverged(
            trainer, f"the loss or its gradient is not finite at step {progress.step}, on {', '.join(names)}"
        )
    progress.train_losses.append(result.loss)
    progress.objects += result.objects
    progress.uncovered += result.uncovered
    return result


def _validate(trainer: Trainer, val: Samples, progress: Progress, workers: int) -> None:
    loss = trainer.validation_loss(prefetched(val.load, trainer.distributed.share(range(len(val))), workers))
    if not math.isfinite(loss):
        raise _diverged(trainer, f"the validation loss is not finite at step {progress.step}")
    progress.val_losses[progress.step] = loss
    if progress.plateau.record(loss):
        progress.best_step = progress.step
        progress.best_weights = {name: value.to("cpu", copy=True) for name, value in trainer.model.state_dict().items()}


def _diverged(trainer: Trainer, what: str) -> UqdetError:
    files = " and ".join(trainer.model.method_files)
    advice = f"Check {files}, lower" if files else "Lower"
    return UqdetError(
        f"{trainer.model.spec.name}: {what}. {advice} learning_rate or set clip_norm. "
        "The last good checkpoint, if one was due, is kept in .scratch/."
    )
