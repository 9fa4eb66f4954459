"""`DetectionMetric`: the main numbers of `evaluate` as a torchmetrics `Metric`."""

import io
import math
import pickle
from itertools import zip_longest
from typing import Any, NamedTuple, Unpack

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat
from torchmetrics.utilities.distributed import gather_all_tensors

from uqdet.analysis.params import Statistics
from uqdet.api.evaluate.run import evaluate
from uqdet.core.errors import UqdetError
from uqdet.core.params import validate
from uqdet.io.entries import Entry, per_image
from uqdet.io.memory import entries_of
from uqdet.io.results.options import ReadOptions, Stated
from uqdet.stats.tables import percent

# Outputs and targets of one loop share their conventions. Stated, they are never doubted, as an untrained model's are.
_CONVENTIONS: ReadOptions = {"box_format": "xyxy", "box_scale": "pixels", "class_ids": "labels"}
_SCORES = ("coco_ap", "coco_ap50", "d_ece", "laece", "box_nll", "box_coverage90")


class _Frame(NamedTuple):
    output: Entry
    target: Entry


class DetectionMetric(Metric):
    """mAP, calibration error and box NLL of a validation loop, over all of its processes.

    Args:
        iou: The overlap at which a detection matches an object.
        **options: How to read the outputs, such as `box_format`. See `read_predictions`. By default, boxes are x1, y1,
            x2, y2 in the targets' pixels, and classes are numbered as the targets' are.

    Example:
        >>> metric = uqdet.DetectionMetric()
        >>> target = {"boxes": [[10, 10, 50, 50]], "labels": [1], "image_id": 7}
        >>> metric.update([{"boxes": [[12, 10, 50, 52]], "scores": [0.9], "labels": [1]}], [target])
        >>> float(metric.compute()["map50"])
        1.0
    """

    is_differentiable = False
    full_state_update = False
    batches: list[Tensor]

    def __init__(self, *, iou: float = 0.5, **options: Unpack[ReadOptions]) -> None:
        super().__init__(dist_sync_fn=_gather_bytes)
        # Validated now, and not after the first epoch.
        self.iou, self.options = validate({"iou": iou}, Statistics).iou, _CONVENTIONS | options
        Stated.of(self.options)
        # A state must be tensors, and frames have any columns and any length, so each batch is kept as its bytes.
        self.add_state("batches", default=[], dist_reduce_fx="cat")

    def update(self, preds: Any, target: Any) -> None:
        """Add a batch: the outputs and the targets of its images, each a list or a padded batch as `evaluate` takes."""
        outputs, targets = _entries(preds, "preds", scored=True), _entries(target, "target", scored=False)
        if len(outputs) != len(targets):
            raise UqdetError(
                f"preds has {len(outputs)} images and target has {len(targets)}. Give both for each image."
            )
        rank = torch.distributed.get_rank() if self.distributed_available_fn() else 0
        content = pickle.dumps((rank, list(map(_Frame, outputs, targets))))
        self.batches.append(torch.frombuffer(bytearray(content), dtype=torch.uint8).to(self.device))

    def compute(self) -> dict[str, Tensor]:
        """The numbers by their names in `evaluate`'s summary. One that the frames do not allow is NaN."""
        frames, summary = _in_sampler_order(self._frames_by_process()), {}
        if any(len(frame.target) for frame in frames):
            summary = evaluate(
                [frame.target for frame in frames],
                [frame.output for frame in frames],
                iou=self.iou,
                analyses=["accuracy", "calibration", "regression"],
                intervals=False,
                sequences="none",
                **self.options,
            ).summary
        values = {name: summary.get(name) for name in (f"map{percent(self.iou)}", *_SCORES)}
        numbers = {name: math.nan if value is None else value for name, value in values.items()}
        return {name: torch.tensor(number, device=self.device) for name, number in numbers.items()}

    def _frames_by_process(self) -> list[list[_Frame]]:
        content = dim_zero_cat(self.batches).cpu().numpy().tobytes() if len(self.batches) else b""
        stream, by_rank = io.BytesIO(content), dict[int, list[_Frame]]()
        while stream.tell() < len(content):
            rank, frames = pickle.load(stream)
            by_rank.setdefault(rank, []).extend(frames)
        return list(by_rank.values())


def _entries(batch: Any, where: str, scored: bool) -> list[Entry]:
    if isinstance(batch, list | tuple) and not batch:
        return []
    if (items := per_image(batch, scored)) is None:
        raise UqdetError(f"{where} is not a list with a dict or an array for each image, nor a padded batch. Give one.")
    return entries_of(items, where, scored)


def _gather_bytes(state: Tensor, group: Any = None) -> list[Tensor]:
    """Gather the state as bytes. For a process without batches, torchmetrics would send an empty float tensor."""
    return gather_all_tensors(state.to(torch.uint8), group)


def _in_sampler_order(by_process: list[list[_Frame]]) -> list[_Frame]:
    """Undo a `DistributedSampler`, which deals the frames out in turn and evens the shares with the first ones again.

    Frames with an `image_id` need no guess: the reader keeps each of those once.
    """
    frames = [frame for turn in zip_longest(*by_process) for frame in turn if frame is not None]
    if not frames or len(set(map(len, by_process))) != 1 or any(entry.image_id for entry in frames[0]):
        return frames
    for repeats in range(min(len(by_process), len(frames)) - 1, 0, -1):
        own = frames[:-repeats]
        if all(_repeats(frame, own[turn % len(own)], own) for turn, frame in enumerate(frames[-repeats:])):
            return own
    return frames


def _repeats(frame: _Frame, first: _Frame, frames: list[_Frame]) -> bool:
    """Whether `frame` is a repeat of `first`.

    Outputs may differ from run to run, so it is enough that they share objects which no other frame has.
    """
    if frame.target.columns != first.target.columns:
        return False
    is_unique = len(first.target) > 0 and sum(each.target.columns == first.target.columns for each in frames) == 1
    return is_unique or frame.output.columns == first.output.columns
