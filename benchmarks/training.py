"""A training step of the thesis's network against torchvision's RetinaNet of the same size."""

import argparse
from statistics import median

import torch
from measure import damp, hardware, seconds
from torchvision.models.detection import RetinaNet as TorchvisionRetinaNet
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from uqdet.models.detector import Sample
from uqdet.models.devices import autocast, pick_device, uses_half
from uqdet.models.distributed import Distributed
from uqdet.models.params import RetinaNetParams
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.models.retinanet.network import RetinaNetSpec
from uqdet.training.params import Train
from uqdet.training.trainer import Trainer

HEIGHT, WIDTH, OBJECTS, CLASSES = 750, 1333, 14, 8
LEARNING_RATE = 1e-7


class TorchvisionTrainer:
    """With our advantages where it can have them: frozen batch norm, channels last, fused Adam, mixed precision."""

    def __init__(self, device: torch.device) -> None:
        backbone = resnet_fpn_backbone(
            backbone_name="resnet50",
            weights=None,
            norm_layer=FrozenBatchNorm2d,
            trainable_layers=5,
            returned_layers=[2, 3, 4],
            extra_blocks=LastLevelP6P7(256, 256),
        )
        self.device = device
        self.model = TorchvisionRetinaNet(backbone, CLASSES).to(device, memory_format=torch.channels_last).train()
        self.optimizer = torch.optim.Adam(self.model.parameters(), LEARNING_RATE, fused=True)
        self.scaler = torch.GradScaler(device.type, enabled=uses_half(device, "mixed"))

    def step(self, samples: list[Sample]) -> float:
        images = [sample.image.to(self.device).permute(2, 0, 1) / 255 for sample in samples]
        targets = [{"boxes": s.boxes.to(self.device), "labels": s.classes.to(self.device)} for s in samples]
        self.optimizer.zero_grad()
        with autocast(self.device, "mixed"):
            loss = sum(self.model(images, targets).values())
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.item()


def random_sample() -> Sample:
    corners = torch.rand(OBJECTS, 2) * torch.tensor([WIDTH - 200, HEIGHT - 200])
    boxes = torch.cat([corners, corners + 20 + 180 * torch.rand(OBJECTS, 2)], dim=1)
    image = torch.randint(256, (HEIGHT, WIDTH, 3), dtype=torch.uint8)
    return Sample("", image, boxes, torch.randint(CLASSES, (OBJECTS,)), 0)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5, help="timed steps of each, taken by turns after one to warm up")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args(words)
    steps = options.steps
    torch.manual_seed(0)
    device = pick_device(options.device)
    samples = [random_sample() for _ in range(Train().batch)]
    spec = RetinaNetSpec(name="nodrop", model=RetinaNetParams(), classes=tuple(map(str, range(CLASSES))))
    ours, theirs = Trainer(RetinaNet(spec), Train(), Distributed(device)), TorchvisionTrainer(device)
    damp(ours.model)
    damp(theirs.model)
    work = (lambda: ours.step(samples, LEARNING_RATE), lambda: theirs.step(samples))
    times = [[seconds(step, device) for step in work] for _ in range(steps + 1)]
    own, other = map(median, zip(*times[1:], strict=True))
    print(f"{hardware(device)}; {len(samples)} frames of {WIDTH}x{HEIGHT}, median of {steps} steps")
    print(f"uqdet {own:.3f} s, torchvision {other:.3f} s: {other / own:.2f}x")


if __name__ == "__main__":
    main()
