"""Seconds per frame of each method, from decoded pixels to detections after NMS."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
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
from uqdet.models.dropout import Masks
from uqdet.models.inputs import network_input
from uqdet.models.params import RetinaNetParams
from uqdet.models.retinanet.anchors import level_shapes
from uqdet.models.retinanet.cells import Plan, Shapes
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.models.retinanet.pyramid import Subnet

Setting = Callable[[np.ndarray], AbstractContextManager[None]]
_WHOLE_PASSES = 6
"""Whole passes all do the same work, so this many are timed, and stand for the rest."""


def report_speed(
    trained: RetinaNetPredictor, frames: Sequence[np.ndarray], thesis_frames: Sequence[np.ndarray]
) -> None:
    print(f"\n## Speed, trained model ({len(frames)} frames)\n")
    _report(trained, frames, lambda _: nullcontext())
    print(
        f"\n## Speed, thesis-size network, untrained, with the trained model's scores ({len(thesis_frames)} frames)\n"
    )
    network = RetinaNet(trained.model.spec.model_copy(update={"model": RetinaNetParams()})).place_on(
        trained.model.device
    )
    damp(network)
    large = replace(trained, model=network)
    _report(large, thesis_frames, lambda pixels: _scores_of(trained, large, pixels))


def _report(predictor: RetinaNetPredictor, frames: Sequence[np.ndarray], setting: Setting) -> None:
    """Each frame is one repeat, in which the methods take turns."""
    dense, screened, moments = (predictor.with_settings(method=name) for name in ("dense", "sparse", "moments"))
    few = dense.with_settings(passes=min(_WHOLE_PASSES, dense.passes))
    methods: dict[str, Callable[[np.ndarray], None]] = {
        "whole": partial(_whole_passes, few, dropout=True),
        "dense": partial(_detect, dense),
        "sparse": partial(_detect, screened),
        "plain": partial(_whole_passes, dense, dropout=False),
        "lean plain": partial(_lean_plain_pass, dense),
        "moments": partial(_detect, moments),
    }
    if _has_bfloat16(predictor.model.device):
        methods["whole, bfloat16"] = partial(_whole_passes, few.with_settings(precision="bfloat16"), dropout=True)
        methods["sparse, bfloat16"] = partial(_detect, screened.with_settings(precision="bfloat16"))
    with setting(frames[0]):
        methods["moments"](frames[0])
        methods["plain"](frames[0])
    times, shares = [], []
    for pixels in frames:
        with setting(pixels):
            times.append([seconds(partial(method, pixels), predictor.model.device) for method in methods.values()])
            shares.append(_shares(screened, pixels))
    mean = dict(zip(methods, np.mean(times, axis=0), strict=True))
    mean |= {name: value * dense.passes / few.passes for name, value in mean.items() if name.startswith("whole")}
    print("seconds per frame: " + ", ".join(f"{name} {value:.3f}" for name, value in mean.items()))
    cells_share, work_share, least = np.mean(shares, axis=0)
    print(f"screen at {screened.screen_threshold:.4f}: {cells_share:.1%} of cells, {work_share:.1%} of a subnet's work")
    print(f"the cells that hold a candidate need {least:.1%} of a subnet's work")
    print(f"sparse against a shared trunk with dense subnets: {mean['dense'] / mean['sparse']:.2f}x")
    print(f"sparse against {predictor.passes} whole passes: {mean['whole'] / mean['sparse']:.2f}x")
    print(f"moments against one plain pass: {mean['moments'] / mean['plain']:.2f}x its time")
    print(f"moments against a plain pass with sparse boxes: {mean['moments'] / mean['lean plain']:.2f}x its time")
    if "sparse, bfloat16" in mean:
        for whole in ("whole", "whole, bfloat16"):
            print(f"sparse, bfloat16 against {whole}: {mean[whole] / mean['sparse, bfloat16']:.2f}x")
    else:
        print("bfloat16 is not timed: this device has no instructions for it")


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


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


def _shares(predictor: RetinaNetPredictor, pixels: np.ndarray) -> tuple[float, float, float]:
    """The cells that pass the screen and their work, and the work for the cells that hold a candidate."""
    with predictor.encode(predictor.frame("", pixels)) as image:
        cells = image.all_cells[image.best_plain_score >= predictor.screen_threshold]
        _, offsets = predictor.with_settings(method="moments").estimate(image, ())[1]
        return len(cells) / len(image.all_cells), *(
            Plan(image.model.class_subnet, image.shapes, own).work_share for own in (cells, offsets.cells)
        )


@contextmanager
def _scores_of(trained: RetinaNetPredictor, large: RetinaNetPredictor, pixels: np.ndarray) -> Iterator[None]:
    """The large network does all its work, but its class outputs give way to the trained model's in the same pass."""
    shapes = level_shapes(*large.frame("", pixels).resized.shape[:2])
    with trained.encode(trained.frame("", pixels)) as image:
        keys, own = trained.keys(image.frame), trained.model
        # The large network may have more sizes of anchor. Each takes the scores of the nearest one.
        count = large.model.class_subnet.anchors
        nearest = torch.arange(count, device=own.device) * own.class_subnet.anchors // count
        plain = own.class_subnet(image.levels)[:, :, nearest]
        passes = torch.cat([own.class_subnet(image.levels, own.masks("subnets", key)) for key in keys.split(1)])
        passes = passes[:, :, nearest]
        source = _enlarged(image.all_cells.float()[:, None], image.shapes, shapes).long()[:, 0]
        mean = passes.sigmoid().mean(dim=0).logit()
    subnet, from_hidden, run_on_cells = large.model.class_subnet, Subnet.from_hidden, sparse.run_on_cells

    def logits(masks: Masks | None, cells: Tensor) -> Tensor:
        chosen = plain if masks is None else passes[(masks.keys[:, None] == keys).nonzero()[:, 1]]
        return chosen[:, cells]

    def everywhere(self: Subnet, levels: list[Tensor], masks: Masks | None = None) -> Tensor:
        outputs = from_hidden(self, self.last_hidden(levels, masks))
        return logits(masks, source[: outputs.shape[1]]) if self is subnet else outputs

    def on_cells(which: Subnet, plan: Plan, features: Tensor, masks: Masks | None) -> Tensor:
        outputs = run_on_cells(which, plan, features, masks)
        return logits(masks, source[plan.cells]) if which is subnet else outputs

    with (
        patch.object(Subnet, "forward", everywhere),
        patch.object(sparse, "run_on_cells", on_cells),
        patch(
            "uqdet.inference.retinanet.moments.score_moments",
            lambda cells, *_: score_moments(cells, mean[source[cells]], 0 * mean[source[cells]], 1),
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
