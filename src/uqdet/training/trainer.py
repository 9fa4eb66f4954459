"""One optimisation step, and the validation loss."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from uqdet.models.retinanet.anchors import make_anchors
from uqdet.models.retinanet.losses import summed_losses
from uqdet.models.retinanet.network import RetinaNet
from uqdet.models.retinanet.targets import assign
from uqdet.models.shared import devices
from uqdet.models.shared.distributed import Distributed
from uqdet.models.shared.dropout import mask_keys
from uqdet.models.shared.inputs import network_input
from uqdet.training.params import Train
from uqdet.training.samples import Sample

_P6_STRIDE = 64


@dataclass(frozen=True)
class StepResult:
    loss: float
    objects: int
    uncovered: int
    finite: bool


class Trainer:
    def __init__(self, model: RetinaNet, settings: Train, distributed: Distributed) -> None:
        self.model, self.settings, self.distributed = model.place_on(distributed.device), settings, distributed
        self._enter_training_mode()
        self.network: nn.Module = DistributedDataParallel(model) if distributed.size > 1 else model
        trained = {name: value for name, value in model.named_parameters() if value.requires_grad}
        self.trained = list(trained.values())
        backbone = [value for name, value in trained.items() if name.startswith("backbone.")]
        rest = [value for name, value in trained.items() if not name.startswith("backbone.")]
        optimizer = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[settings.optimizer]
        self.optimizer = optimizer(
            [{"params": backbone}, {"params": rest}], weight_decay=settings.weight_decay, fused=True
        )
        self.scaler = torch.GradScaler(
            distributed.device.type, enabled=devices.uses_half(distributed.device, settings.precision)
        )

    def step(self, samples: Sequence[Sample], learning_rate: float) -> StepResult:
        """Learn from this process's share of a batch. A step that is not finite leaves the weights as they were."""
        backbone, rest = self.optimizer.param_groups
        backbone["lr"], rest["lr"] = learning_rate * self.settings.backbone_factor, learning_rate
        self.optimizer.zero_grad()
        summed, counts = self._losses(self.network, samples, dropout=True)
        total, positives, objects, uncovered = self.distributed.sum(torch.cat([summed.detach()[None], counts]))
        positives = positives.clamp(min=1)
        # DistributedDataParallel averages the gradients, and the batch's loss is their sum.
        self.scaler.scale(summed * self.distributed.size / positives).backward()
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([value.grad for value in self.trained if value.grad is not None])
        if self.settings.clip_norm is not None:
            nn.utils.clip_grads_with_norm_(self.trained, self.settings.clip_norm, norm)
        # Under mixed precision an overflowing gradient is routine: the scaler skips that step and adapts.
        finite = bool(total.isfinite() & (norm.isfinite() | self.scaler.is_enabled()))
        if finite:
            self.scaler.step(self.optimizer)
            self.scaler.update()
        return StepResult(float(total / positives), int(objects), int(uncovered), finite)

    @torch.no_grad()
    def validation_loss(self, samples: Iterable[Sample]) -> float:
        """The loss per positive anchor over all processes' samples, with dropout off."""
        self.enter_evaluation_mode()
        sums = torch.zeros(2, device=self.distributed.device)
        for sample in samples:
            summed, counts = self._losses(self.model, [sample], dropout=False)
            sums += torch.stack([summed, counts[0]])
        self._enter_training_mode()
        total, positives = self.distributed.sum(sums).tolist()
        return total / max(positives, 1)

    def enter_evaluation_mode(self) -> None:
        # A trained batch norm has gathered statistics of each process's own share.
        self.distributed.broadcast(self.model.eval().buffers())

    def _enter_training_mode(self) -> None:
        self.model.backbone.set_trainable(self.settings.frozen_stages, self.settings.batch_norm == "trained")

    def _losses(self, network: nn.Module, samples: Sequence[Sample], dropout: bool) -> tuple[Tensor, Tensor]:
        """The summed loss, and the numbers of positive anchors, objects and objects that no anchor covers."""
        spec, settings, device = self.model.spec, self.settings, self.distributed.device
        images = network_input([sample.image for sample in samples], spec, device)
        anchors = make_anchors(spec.model, *images.shape[2:], device).flatten(0, 1)
        rule = (settings.positive_iou, settings.negative_iou, settings.best_anchor)
        targets = [assign(anchors, sample.boxes.to(device), sample.classes.to(device), *rule) for sample in samples]
        seeds = [sample.seed for sample in samples]
        too_narrow = settings.precision == "bfloat16" and images.shape[3] <= _P6_STRIDE
        # torch's CPU kernel gives a strided bfloat16 convolution a garbage gradient if its input is one cell wide.
        with devices.autocast(device, "float32" if too_narrow else settings.precision):
            outputs = network(images, mask_keys(seeds, device) if dropout else None)
        covered = torch.cat([target.covered for target in targets])
        counts = [sum(len(target.positives) for target in targets), len(covered), int((~covered).sum())]
        return summed_losses(outputs, targets, seeds, spec, settings).sum(), torch.tensor(counts, device=device).float()
