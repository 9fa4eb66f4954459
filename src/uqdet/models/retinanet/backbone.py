"""ResNet with dropout before the last convolution of each block. Names follow torchvision's and timm's."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uqdet.models.dropout import Masks
from uqdet.models.retinanet.convolution import Convolution

_BLOCKS = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


def conv_norm(features: Tensor, conv: Convolution, norm: nn.BatchNorm2d) -> Tensor:
    """A frozen batch norm is folded into the weights, which saves a pass over the features each way."""
    if norm.training:
        return norm(conv(features))
    assert norm.running_var is not None and norm.running_mean is not None
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    bias = norm.bias - norm.running_mean * scale
    return conv.with_weights(features, conv.weight * scale[:, None, None, None], bias)


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        shapes = [(inputs, width, 3, stride), (width, width, 3, 1)]
        if bottleneck:
            shapes = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        self.layers = [_layer(*shape) for shape in shapes]
        for number, (conv, norm) in enumerate(self.layers, start=1):
            self.add_module(f"conv{number}", conv)
            self.add_module(f"bn{number}", norm)
        self.projection = _layer(inputs, self.outputs, 1, stride) if stride > 1 or inputs != self.outputs else None
        self.downsample = nn.Sequential(*self.projection or ())

    def before_dropout(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The shortcut, and the input of the last convolution."""
        shortcut = conv_norm(features, *self.projection) if self.projection else features
        for layer in self.layers[:-1]:
            features = conv_norm(features, *layer).relu_()
        return shortcut, features

    def from_dropout(self, shortcut: Tensor, hidden: Tensor, masks: Masks | None, site: str) -> Tensor:
        if masks is not None:
            hidden = masks.drop(hidden, site)
        return conv_norm(hidden, *self.layers[-1]).add_(shortcut).relu_()


class ResNet(nn.Module):
    def __init__(self, depth: int, width: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _layer(3, width, 7, 2)
        self.stages: list[list[Block]] = []
        channels = width
        for index, count in enumerate(_BLOCKS[depth]):
            stage: list[Block] = []
            for position in range(count):
                stride = 2 if index > 0 and position == 0 else 1
                stage.append(Block(channels, width * 2**index, stride, bottleneck=depth >= 50))
                channels = stage[-1].outputs
            self.stages.append(stage)
            self.add_module(f"layer{index + 1}", nn.ModuleList(stage))
        self.output_channels = [stage[-1].outputs for stage in self.stages[1:]]

    def prefix(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """All that comes before the first dropout layer, and so is the same in every pass."""
        stem = F.max_pool2d(conv_norm(images, self.conv1, self.bn1), 3, 2, 1).relu_()
        return self.stages[0][0].before_dropout(stem)

    def forward(self, prefix: tuple[Tensor, Tensor], masks: Masks | None = None, stages: int = 4) -> list[Tensor]:
        """C3, C4 and C5, at strides 8, 16 and 32, or as many of them as the first `stages` give."""
        outputs = [self._stage(0, self.stages[0][0].from_dropout(*prefix, masks, "backbone.0.0"), masks, first=1)]
        for index in range(1, stages):
            outputs.append(self._stage(index, outputs[-1], masks))
        return outputs[1:]

    def completed(self, outputs: list[Tensor]) -> list[Tensor]:
        """C3, C4 and C5 with dropout off, from the first of them."""
        for index in range(len(outputs) + 1, len(self.stages)):
            outputs = [*outputs, self._stage(index, outputs[-1], None)]
        return outputs

    def _stage(self, index: int, features: Tensor, masks: Masks | None, first: int = 0) -> Tensor:
        for position, block in enumerate(self.stages[index][first:], start=first):
            features = block.from_dropout(*block.before_dropout(features), masks, f"backbone.{index}.{position}")
        return features

    def parts(self) -> list[nn.ModuleList]:
        """The stem and the four stages."""
        return [nn.ModuleList([self.conv1, self.bn1]), *map(nn.ModuleList, self.stages)]

    def set_trainable(self, frozen_stages: int, batch_norm: bool) -> None:
        """Freeze the first `frozen_stages` of the stem and the four stages, and all batch norm unless `batch_norm`."""
        for index, part in enumerate(self.parts()):
            trained = index >= frozen_stages
            for module in part.requires_grad_(trained).modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.requires_grad_(trained and batch_norm).train(trained and batch_norm)


def _layer(inputs: int, outputs: int, size: int, stride: int) -> tuple[Convolution, nn.BatchNorm2d]:
    return Convolution(inputs, outputs, size, stride, bias=False), nn.BatchNorm2d(outputs)
