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

from uqdet.inference.retinanet import sparse
from uqdet.inference.retinanet.moments import score_moments
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.inference.sampling import sample
from uqdet.models.retinanet.anchors import level_shapes
from uqdet.models.retinanet.cells import Plan, Shapes
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.models.retinanet.subnet import Subnet
from uqdet.models.shared.dropout import Masks
from uqdet.models.shared.inputs import network_input
from uqdet.models.shared.params import RetinaNetParams

Setting = Callable[[np.ndarray], AbstractContextManager[None]]


def report_speed(
    trained: RetinaNetPredictor, frames: Sequence[np.ndarray], thesis_frames: Sequence[np.ndarray]
) -> None:
    print(f"\n## Speed, trained model ({len(frames)} frames)\n")
    _report(trained, frames, lambda _: nullcontext(), dense_frames=2)
    print(
        f"\n## Speed, thesis-size network, untrained, with the trained model's scores ({len(thesis_frames)} frames)\n"
    )
    network = RetinaNet(trained.model.spec.model_copy(update={"model": RetinaNetParams()})).place_on(
        trained.model.device
    )
    damp(network)
    large = replace(trained, model=network)
    _report(large, thesis_frames, lambda pixels: _scores_of(trained, large, pixels), dense_frames=1)


def _report(predictor: RetinaNetPredictor, frames: Sequence[np.ndarray], setting: Setting, dense_frames: int) -> None:
    """The dense methods do the same work on any frame, so they are timed on fewer."""
    dense, screened, moments = (predictor.with_settings(method=name) for name in ("dense", "sparse", "moments"))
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
                times["whole"].append(
                    seconds(lambda p=pixels: _whole_passes(dense, p, dropout=True), predictor.model.device)
                )
                times["dense"].append(seconds(lambda p=pixels: _detect(dense, p), predictor.model.device))
            times["sparse"].append(seconds(lambda p=pixels: _detect(screened, p), predictor.model.device))
            times["plain"].append(
                seconds(lambda p=pixels: _whole_passes(dense, p, dropout=False), predictor.model.device)
            )
            times["lean plain"].append(seconds(lambda p=pixels: _lean_plain_pass(dense, p), predictor.model.device))
            times["moments"].append(seconds(lambda p=pixels: _detect(moments, p), predictor.model.device))
            with screened.encode(screened.frame("", pixels)) as image:
                cells = image.all_cells[image.best_plain_score >= screened.screen_threshold]
                shares.append((len(cells) / len(image.all_cells), Plan(image.shapes, cells).work_share))
    mean = {name: fmean(values) for name, values in times.items()}
    print("seconds per frame: " + ", ".join(f"{name} {value:.3f}" for name, value in mean.items()))
    cells_share, work_share = np.mean(shares, axis=0)
    print(f"screen at {screened.screen_threshold:.4f}: {cells_share:.1%} of cells, {work_share:.1%} of a subnet's work")
    print(f"sparse against a shared trunk with dense subnets: {mean['dense'] / mean['sparse']:.2f}x")
    print(f"sparse against {predictor.passes} whole passes: {mean['whole'] / mean['sparse']:.2f}x")
    print(f"moments against one plain pass: {mean['moments'] / mean['plain']:.2f}x its time")
    print(f"moments against a plain pass with sparse boxes: {mean['moments'] / mean['lean plain']:.2f}x its time")


def _detect(predictor: RetinaNetPredictor, pixels: np.ndarray) -> None:
    with predictor.encode(predictor.frame("", pixels)) as image:
        predictor.detect(image)


def _lean_plain_pass(predictor: RetinaNetPredictor, pixels: np.ndarray) -> None:
    """What a model without dropout runs: its box subnet computes only the cells that reach the threshold."""
    with predictor.encode(predictor.frame("", pixels)) as image:
        predictor.fuse(predictor.plain_pass(image), image.frame)


def _whole_passes(predictor: RetinaNetPredictor, pixels: np.ndarray, dropout: bool) -> None:
    """The whole network for each pass, with the same layers, masks, accumulation and NMS as the other methods."""
    model = predictor.model
    with predictor.encode(predictor.frame("", pixels)) as image:
        images = network_input([image.frame.resized], model.spec, model.device)
        batches = predictor.keys(image.frame).split(image.passes_at_once(predictor.memory_bytes)) if dropout else [None]
        outputs = (model(images if keys is None else torch.cat([images] * len(keys)), keys) for keys in batches)
        passes = map(image.as_passes, outputs)
        count = predictor.passes if dropout else 1
        predictor.fuse(sample(passes, {count}, predictor.settings.min_score, dropout)[count], image.frame)


@contextmanager
def _scores_of(trained: RetinaNetPredictor, large: RetinaNetPredictor, pixels: np.ndarray) -> Iterator[None]:
    """The large network does all its work, but its class outputs give way to the trained model's, level by level."""
    shapes = level_shapes(*large.frame("", pixels).resized.shape[:2])
    unscreened = trained.with_settings(method="sparse", screen=0.0)
    with unscreened.encode(unscreened.frame("", pixels)) as image:
        sampled = unscreened.estimate(image, {unscreened.passes})[unscreened.passes][0].mean
        plain, sampled = (_enlarged(mean.logit(), image.shapes, shapes) for mean in (image.plain_scores[0], sampled))
    subnet, from_hidden, run_on_cells = large.model.class_subnet, Subnet.from_hidden, sparse.run_on_cells

    def everywhere(self: Subnet, levels: list[Tensor], masks: Masks | None = None) -> Tensor:
        outputs = from_hidden(self, self.last_hidden(levels, masks))
        return (
            (plain if masks is None else sampled)[: outputs.shape[1]].expand_as(outputs) if self is subnet else outputs
        )

    def on_cells(which: Subnet, plan: Plan, features: Tensor, masks: Masks | None) -> Tensor:
        outputs = run_on_cells(which, plan, features, masks)
        return sampled[plan.cells].expand_as(outputs) if which is subnet else outputs

    with (
        patch.object(Subnet, "forward", everywhere),
        patch.object(sparse, "run_on_cells", on_cells),
        patch(
            "uqdet.inference.retinanet.moments.score_moments",
            lambda cells, *_: score_moments(cells, sampled[cells], 0 * sampled[cells], 1),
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
