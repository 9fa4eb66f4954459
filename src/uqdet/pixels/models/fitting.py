"""What a model takes from its data beside its weights."""

from collections.abc import Sequence

import numpy as np

from uqdet.pixels.models.base import PixelModel
from uqdet.pixels.models.sampling import SCALED, sample
from uqdet.pixels.split import Split
from uqdet.pixels.studies import VOID


def class_shares(split: Split, rows: Sequence[int]) -> tuple[float, ...]:
    """A class without pixels counts as the rarest one that has some, so that its logarithm is finite."""
    assert split.targets is not None
    counts = np.zeros(len(split.classes))
    for row in rows:
        counts += np.bincount(split.targets[row].ravel() - VOID, minlength=len(counts) + 1)[1:]
    counts = counts.clip(min=counts[counts > 0].min(initial=max(counts.sum(), 1)))
    return tuple((counts / counts.sum()).tolist())


def typical_depth(split: Split, rows: Sequence[int]) -> float:
    assert split.targets is not None
    logs = [np.log(depths).mean() for row in rows if len(depths := split.targets[row][split.targets[row] != VOID])]
    return float(np.exp(np.mean(logs))) if logs else 1.0


def relative_scale(model: PixelModel, val: Split) -> float:
    """The likeliest `Spec.relative_scale`, with dropout off. A learned scale alone follows the training errors."""
    assert val.targets is not None
    total, pixels = 0.0, 0
    for image, truth in zip(val.images, val.targets, strict=True):
        [(_, predicted)] = sample(model, image[None], truth.shape, [SCALED], seed=0)
        errors = (np.abs(truth - predicted.prediction[0]) / np.sqrt(predicted.aleatoric[0] / 2))[truth != VOID]
        total, pixels = total + float(errors.sum(dtype=float)), pixels + len(errors)
    return model.spec.relative_scale * total / pixels
