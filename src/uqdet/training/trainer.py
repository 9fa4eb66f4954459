"""One optimisation step, and the validation loss."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from uqdet.models import devices
from uqdet.models.distributed import Distributed
from uqdet.models.trainable import Named, TrainableModel
from uqdet.training.optimizer import Adam
from uqdet.training.params import Optimisation

_MOST_SCALES = 24
"""A gradient that is not finite at any of so many scales, each half the last, is no overflow."""


@dataclass(frozen=True)
class StepResult:
    loss: float
    objects: int
    uncovered: int
    finite: bool


class _Loss(nn.Module):
    """A model's loss as a `forward`, which is the one method that DistributedDataParallel can wrap."""

    def __init__(self, model: TrainableModel, settings: Optimisation) -> None:
        super().__init__()
        self.model, self.settings = model, settings

    def forward(self, samples: Sequence[Named], dropout: bool) -> tuple[Tensor, Tensor]:
        """The summed loss, its divisor, and the numbers of objects and of uncovered ones."""
        summed, *counts = self.model.loss(samples, self.settings, dropout)
        return summed, devices.sent(torch.tensor(counts).float(), self.model.device)


class Trainer:
    """A model with its optimizer, in one of the processes that train it."""

    def __init__(self, model: TrainableModel, settings: Optimisation, distributed: Distributed) -> None:
        self.model, self.settings, self.distributed = model.place_on(distributed.device), settings, distributed
        model.set_trainable(settings)
        self._loss = _Loss(model, settings)
        self._shared_loss = DistributedDataParallel(self._loss) if distributed.size > 1 else self._loss
        trained = {name: value for name, value in model.named_parameters() if value.requires_grad}
        self.trained = list(trained.values())
        backbone = [value for name, value in trained.items() if name.startswith(model.pretrained_prefix)]
        rest = [value for name, value in trained.items() if not name.startswith(model.pretrained_prefix)]
        self.optimizer = Adam(
            backbone, rest, weight_decay=settings.weight_decay, decoupled=settings.optimizer == "adamw"
        )
        self.scaler = torch.GradScaler(
            distributed.device.type, enabled=devices.uses_half(distributed.device, settings.precision)
        )

    def step(self, samples: Sequence[Named], learning_rate: float) -> StepResult:
        """Learn from this process's share of a batch. A step that is not finite leaves the weights as they were."""
        backbone, rest = self.optimizer.param_groups
        backbone["lr"], rest["lr"] = learning_rate * self.settings.backbone_factor, learning_rate
        # Under mixed precision an overflowing gradient is routine: the scaler halves, and the step is tried again.
        for _ in range(_MOST_SCALES if self.scaler.is_enabled() else 1):
            with devices.running_on(self.distributed.device):
                loss, objects, uncovered, norm = self._gradient(samples)
            self.scaler.update()
            if math.isfinite(norm) or not math.isfinite(loss):
                break
        if finite := math.isfinite(loss) and math.isfinite(norm):
            self.optimizer.step()
        return StepResult(loss, int(objects), int(uncovered), finite)

    def _gradient(self, samples: Sequence[Named]) -> list[float]:
        """Compute the weights' gradient. Return the loss, the counts of objects and uncovered ones, and its norm."""
        self.optimizer.zero_grad()
        summed, counts = self._shared_loss(samples, dropout=True)
        sums = self.distributed.sum(torch.cat([summed.detach()[None], counts]))
        divisor = sums[1].clamp(min=1)
        # DistributedDataParallel averages the gradients, and the batch's loss is their sum.
        self.scaler.scale(summed * self.distributed.size / divisor).backward()
        self.scaler.unscale_(self.optimizer)  # type: ignore[arg-type]
        norm = nn.utils.get_total_norm([value.grad for value in self.trained if value.grad is not None])
        if self.settings.clip_norm is not None:
            nn.utils.clip_grads_with_norm_(self.trained, self.settings.clip_norm, norm)
        # The step's one wait for its own results. The scaler's `step` would add another.
        return torch.stack([sums[0] / divisor, sums[2], sums[3], norm]).tolist()

    @torch.no_grad()
    def validation_loss(self, samples: Iterable[Named]) -> float:
        """The loss over all processes' samples, with dropout off."""
        self.enter_evaluation_mode()
        sums = torch.zeros(2, device=self.distributed.device)
        for batch in self.model.validation_batches(samples):
            summed, counts = self._loss(batch, dropout=False)
            sums += torch.stack([summed, counts[0]])
        self.model.set_trainable(self.settings)
        total, divisor = self.distributed.sum(sums).tolist()
        return total / max(divisor, 1)

    def enter_evaluation_mode(self) -> None:
        # A trained batch norm has gathered statistics of each process's own share.
        self.distributed.broadcast(self.model.eval().buffers())
