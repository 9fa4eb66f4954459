"""How closely sparse and moments follow dense sampling, on frames that the audit and the fit did not see."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.stats import spearmanr

from uqdet.inference.retinanet.encoded import EncodedPyramid
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.models.retinanet.detector import RetinaNet

Frames = Mapping[str, Sequence[np.ndarray]]


def audited_on(predictor: RetinaNetPredictor, images: Sequence[np.ndarray]) -> RetinaNetPredictor:
    """As for a split that is larger than these images, which the audit picks from it."""
    names = [str(number) for number in range(len(images) + 1)]
    return predictor.audited(names, lambda _: (predictor.frame("", pixels) for pixels in images))


def report_kept(trained: RetinaNetPredictor, frames: Frames, audited: Frames, rates: Sequence[float]) -> None:
    print("\n## Dense detections that sparse keeps with the same masks (no limit; the trained weights at each rate)\n")
    for rate in rates:
        model = RetinaNet(trained.model.spec.model_copy(update={"rate": rate})).place_on(trained.model.device)
        model.load_state_dict(trained.model.state_dict())
        at_rate = replace(trained, model=model).with_settings(max_detections=sys.maxsize)
        for split, images in frames.items():
            sparse = audited_on(at_rate, audited[split])
            kept = total = 0
            for pixels in images:
                with sparse.encode(sparse.frame("", pixels)) as image:
                    wanted, found = (
                        set(zip(*_origins(method, image), strict=True))
                        for method in (sparse.with_settings(method="dense"), sparse)
                    )
                kept, total = kept + len(wanted & found), total + len(wanted)
            how = f"{sparse.method}, screen at {sparse.screen_threshold:.4f}"
            print(f"rate {rate}, {split}: {kept} of {total} = {kept / max(total, 1):.3%} ({how})")


def report_moments(trained: RetinaNetPredictor, frames: Frames) -> None:
    print(f"\n## Moments, bfloat16 and a second run against {trained.passes} passes, at the first run's detections\n")
    first = trained.with_settings(screen=trained.settings.screen / 2)
    # The others need a value wherever the first run detects: their threshold is lower, and their screen the same.
    lower = first.with_settings(min_score=first.settings.min_score / 4, screen=first.settings.screen * 4)
    methods = {
        "first": first,
        "second run": lower.with_settings(seed=1),
        "moments": lower.with_settings(method="moments"),
        "bfloat16, with the first run's masks": lower.with_settings(precision="bfloat16"),
    }
    for split, images in frames.items():
        values = np.concatenate([_at_detections(methods, pixels) for pixels in images], axis=-1)
        values = values[..., np.isfinite(values).all(axis=(0, 1))]
        for name, (score, std, box_std) in zip(list(methods)[1:], values[1:], strict=True):
            print(
                f"{split}, {name} ({len(score)} detections): score error {np.abs(score - values[0, 0]).mean():.4f}; "
                f"score SD: rank correlation {spearmanr(std, values[0, 1])[0]:.3f}, "
                f"scale {std.mean() / values[0, 1].mean():.3f}; "
                f"box SD: rank correlation {spearmanr(box_std, values[0, 2])[0]:.3f}, "
                f"scale {box_std.mean() / values[0, 2].mean():.3f}"
            )


def _origins(predictor: RetinaNetPredictor, image: EncodedPyramid) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's anchor and class."""
    candidates, label = predictor.detect(image)[predictor.passes]
    return candidates.origin, label


def _at_detections(methods: Mapping[str, RetinaNetPredictor], pixels: np.ndarray) -> np.ndarray:
    """`(methods, 3, detections)`: score, its SD, and the mean box SD. NaN where a method has none."""
    first = methods["first"]
    rows = []
    with first.encode(first.frame("", pixels)) as image:
        origin, label = (torch.from_numpy(part).to(image.device) for part in _origins(first, image))
        cell, anchor = origin // image.anchors.shape[1], origin % image.anchors.shape[1]
        for method in methods.values():
            with method.encode(image.frame) as own:
                scores, offsets = method.estimate(own, {method.passes})[method.passes]
            box_std = torch.full(image.anchors.shape[:2], torch.nan, device=first.model.device)
            box_std[offsets.cells] = offsets.moments.epistemic.sqrt().mean(dim=-1)
            where = torch.searchsorted(scores.cells, cell.contiguous()), anchor, label
            mean, variance, *_ = scores.moments.at(*where)
            rows.append(torch.stack([mean, variance.sqrt(), box_std[cell, anchor]]))
    return torch.stack(rows).cpu().numpy()
