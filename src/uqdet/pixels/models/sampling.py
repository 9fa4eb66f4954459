"""Monte Carlo passes, and their moments at the size of the image."""

from collections.abc import Collection, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from uqdet.inference.accumulate import Running
from uqdet.models.cache import digest
from uqdet.models.dropout import Masks, mask_keys
from uqdet.pixels.models.base import PixelModel, class_probabilities, depth_and_scale, logit_noise
from uqdet.pixels.models.params import Spec
from uqdet.pixels.prediction import PixelPrediction

SCALED = 0
"""The pass count that stands for one pass with dropout off and the weights scaled."""


@torch.no_grad()
def sample(
    model: PixelModel, images: np.ndarray, size: tuple[int, ...], pass_counts: Collection[int], seed: int
) -> Iterator[tuple[int, PixelPrediction]]:
    """The prediction at `size` after each count of passes. Without dropout, every count gives the same.

    Masks depend on an image's pixels and the seed, so not on its name or on the other images.
    """
    spec, run = model.spec, model.start(images)
    seeds = [(digest([image.tobytes()]), seed) for image in images]
    noise: Tensor | None = None

    def moments(masks: Masks | None) -> tuple[Tensor, Tensor]:
        """The mean `(images, classes or 1, rows, columns)`, and the aleatoric uncertainty with one channel."""
        nonlocal noise
        outputs = run(masks)
        if spec.task == "depth":
            depth, scale = depth_and_scale(outputs, spec)
            return depth[:, None], 2 * scale[:, None] ** 2
        if spec.variant.aleatoric and noise is None:
            # All passes share the draws, or their noise would count as epistemic variance.
            noise = logit_noise(seeds, (spec.logit_samples, len(spec.classes), *outputs.shape[2:])).to(model.device)
        probabilities = class_probabilities(outputs, noise)
        return probabilities, -(probabilities * probabilities.clamp(min=1e-30).log()).sum(1, keepdim=True)

    sampled = sorted(count for count in pass_counts if count != SCALED and spec.rate)
    if unsampled := [count for count in pass_counts if count not in sampled]:
        plain = _prediction(spec, *moments(None), None, size)
        yield from ((count, plain) for count in unsampled)
    means, noises = Running(sampled, with_variance=True), Running(sampled)
    keys = mask_keys(seeds, model.device)
    for salt in mask_keys((("pass", number) for number in range(max(sampled, default=0))), model.device):
        mean, aleatoric = moments(Masks(keys ^ salt, spec.rate))
        means.add(mean[None])
        noises.add(aleatoric[None])
    for count in sampled:
        epistemic = means.variances[count].mean(1, keepdim=True) if count > 1 else None
        yield count, _prediction(spec, means.means[count], noises.means[count], epistemic, size)


def _prediction(
    spec: Spec, mean: Tensor, aleatoric: Tensor, epistemic: Tensor | None, size: tuple[int, ...]
) -> PixelPrediction:
    def resized(maps: Tensor) -> Tensor:
        return maps if maps.shape[2:] == size else interpolate(maps, size, mode="bilinear")

    def array(maps: Tensor) -> np.ndarray:
        return resized(maps)[:, 0].cpu().numpy()

    uncertainties = array(aleatoric), None if epistemic is None else array(epistemic)
    if spec.task == "depth":
        return PixelPrediction(array(mean), *uncertainties)
    probabilities = resized(mean.contiguous(memory_format=torch.channels_last))
    classes = probabilities.permute(0, 2, 3, 1).cpu().numpy().argmax(axis=3)
    return PixelPrediction(classes, *uncertainties, probabilities.cpu().numpy())
