"""The training loop: steps, validation, checkpoints."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from uqdet.core.errors import UqdetError
from uqdet.models.shared.runtime import Runtime
from uqdet.models.shared.threads import prefetched
from uqdet.models.shared.trainable import Named, Samples
from uqdet.training.checkpoint import Progress, restore_checkpoint, snapshot, write_checkpoint
from uqdet.training.samples import draws
from uqdet.training.schedule import Plateau, one_cycle
from uqdet.training.trainer import StepResult, Trainer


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
        tqdm.write(f"{name}: resuming at step {progress.step}")
    saved_at = time.monotonic()
    bar = tqdm(
        desc=f"train {name}",
        total=settings.steps,
        initial=progress.step,
        unit="step",
        mininterval=1,
        disable=not distributed.writes,
    )
    with bar, ThreadPoolExecutor(1) as writer:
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
            bar.set_postfix(loss=f"{result.loss:.3f}", refresh=False)
            bar.update()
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
    return UqdetError(
        f"{trainer.model.spec.name}: {what}. Lower learning_rate or set clip_norm. "
        "The last good checkpoint, if one was due, is kept in .scratch/."
    )
