"""Seconds per frame of each method, from decoded pixels to detections after NMS."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from statistics import fmean
from unittest.mock import patch

import numpy as np
import torch
import torch.nn.functional as F
from measure import damp, seconds
from torch import Tensor

from uqdet.fusion.nms import select
from uqdet.inference.accumulate import OffsetAccumulator, ScoreAccumulator
from uqdet.inference.predictor import Predictor
from uqdet.inference.retinanet.cells import Plan, Shapes
from uqdet.inference.retinanet.moments import score_moments
from uqdet.inference.retinanet.sparse import passes_at_once, plain_pass
from uqdet.models.retinanet.anchors import level_shapes
from uqdet.models.retinanet.network import RetinaNet
from uqdet.models.retinanet.params import RetinaNetParams
from uqdet.models.shared.dropout import mask_keys
from uqdet.models.shared.inputs import network_input

Setting = Callable[[np.ndarray], AbstractContextManager[None]]


def report_speed(trained: Predictor, frames: Sequence[np.ndarray], thesis_frames: Sequence[np.ndarray]) -> None:
    print(f"\n## Speed, trained model ({len(frames)} frames)\n")
    _report(trained, frames, lambda _: nullcontext(), dense_frames=2)
    print(
        f"\n## Speed, thesis-size network, untrained, with the trained model's scores ({len(thesis_frames)} frames)\n"
    )
    network = RetinaNet(trained.model.spec.model_copy(update={"model": RetinaNetParams()})).place_on(trained.device)
    damp(network)
    large = replace(trained, model=network)
    _report(large, thesis_frames, lambda pixels: _scores_of(trained, large, pixels), dense_frames=1)


def _report(predictor: Predictor, frames: Sequence[np.ndarray], setting: Setting, dense_frames: int) -> None:
    """The dense methods do the same work on any frame, so they are timed on fewer."""
    dense, sparse, moments = (predictor.with_settings(method=name) for name in ("dense", "sparse", "moments"))
    with setting(frames[0]):
        _detect(moments, frames[0])
        _whole_passes(dense, frames[0], dropout=False)
    times: dict[str, list[float]] = {
        name: [] for name in ("whole", "dense", "sparse", "plain", "lean plain", "moments")
    }
    shares = []
    for index, pixels in enumerate(frames):
        with setting(pixels):
            if index < dense_frames:
                times["whole"].append(seconds(lambda p=pixels: _whole_passes(dense, p, dropout=True), predictor.device))
                times["dense"].append(seconds(lambda p=pixels: _detect(dense, p), predictor.device))
            times["sparse"].append(seconds(lambda p=pixels: _detect(sparse, p), predictor.device))
            times["plain"].append(seconds(lambda p=pixels: _whole_passes(dense, p, dropout=False), predictor.device))
            times["lean plain"].append(seconds(lambda p=pixels: _lean_plain_pass(dense, p), predictor.device))
            times["moments"].append(seconds(lambda p=pixels: _detect(moments, p), predictor.device))
            with sparse.encode(sparse.frame("", pixels)) as image:
                cells = image.plain_scores.cells_reaching(sparse.screen_threshold)
                shares.append((len(cells) / len(image.all_cells), Plan(image.shapes, cells).work_share))
    mean = {name: fmean(values) for name, values in times.items()}
    print("seconds per frame: " + ", ".join(f"{name} {value:.3f}" for name, value in mean.items()))
    cells_share, work_share = np.mean(shares, axis=0)
    print(
        f"screen at {sparse.screen_threshold:.4f}: {cells_share:.1%} of the cells, {work_share:.1%} of a subnet's work"
    )
    print(f"sparse against a shared trunk with dense subnets: {mean['dense'] / mean['sparse']:.2f}x")
    print(f"sparse against {predictor.passes} whole passes: {mean['whole'] / mean['sparse']:.2f}x")
    print(f"moments against one plain pass: {mean['moments'] / mean['plain']:.2f}x its time")
    print(f"moments against a plain pass with sparse boxes: {mean['moments'] / mean['lean plain']:.2f}x its time")


def _detect(predictor: Predictor, pixels: np.ndarray) -> None:
    with predictor.encode(predictor.frame("", pixels)) as image:
        predictor.detect(image)


def _lean_plain_pass(predictor: Predictor, pixels: np.ndarray) -> None:
    """What a model without dropout runs: its box subnet computes only the cells that reach the threshold."""
    with predictor.encode(predictor.frame("", pixels)) as image:
        select(image, *plain_pass(image, predictor.settings.min_score), predictor.settings)


def _whole_passes(predictor: Predictor, pixels: np.ndarray, dropout: bool) -> None:
    """The whole network for each pass, with the same layers, masks, accumulation and NMS as the other methods."""
    spec = predictor.model.spec
    with predictor.encode(predictor.frame("", pixels)) as image:
        images = network_input([image.frame.resized], spec, predictor.device)
        scores, offsets = (kind(spec, image.all_cells, dropout) for kind in (ScoreAccumulator, OffsetAccumulator))
        at_once = passes_at_once(image, predictor.memory_gb * 2**30)
        for keys in mask_keys(range(predictor.passes), predictor.device).split(at_once) if dropout else [None]:
            batch = images if keys is None else torch.cat([images] * len(keys))
            for classes, boxes in zip(*predictor.model(batch, keys), strict=True):
                scores.add(classes)
                offsets.add(boxes)
        select(image, scores.snapshot(), offsets.snapshot(), predictor.settings)


@contextmanager
def _scores_of(trained: Predictor, large: Predictor, pixels: np.ndarray) -> Iterator[None]:
    """The large network does all its work, but its class outputs give way to the trained model's, level by level."""
    shapes = level_shapes(*large.frame("", pixels).resized.shape[:2])
    dense = trained.with_settings(method="dense")
    with dense.encode(dense.frame("", pixels)) as image:
        scores = {False: image.plain_scores.mean, True: dense.estimate(image)[dense.passes][0].mean}
        logits = {sampled: _enlarged(mean.logit(), image.shapes, shapes) for sampled, mean in scores.items()}
    add = ScoreAccumulator.add
    with (
        patch.object(ScoreAccumulator, "add", lambda self, _: add(self, logits[self.stochastic][self.cells])),
        patch(
            "uqdet.inference.retinanet.moments.score_moments",
            lambda cells, *_: score_moments(cells, logits[True][cells], 0 * logits[True][cells], 1),
        ),
    ):
        yield


def _enlarged(values: Tensor, shapes: Shapes, target: Shapes) -> Tensor:
    levels = values.flatten(1).split([height * width for height, width in shapes])
    resized = [
        F.interpolate(level.T.reshape(1, -1, *shape), size=size).flatten(2)[0].T
        for level, shape, size in zip(levels, shapes, target, strict=True)
    ]
    return torch.cat(resized).unflatten(1, values.shape[1:])
