"""A frame in, detections out, for any detector. An architecture with faster methods has a subclass."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from uqdet.data.detections.table import Provenance
from uqdet.fusion.candidates import Candidates, Fused
from uqdet.fusion.fusions import FUSIONS
from uqdet.fusion.passes import merge_views
from uqdet.inference.params import Inference, Method
from uqdet.inference.results import FrameResult, columns_of
from uqdet.inference.sampling import sample
from uqdet.models.shared.detector import DetectionModel, EncodedFrame
from uqdet.models.shared.devices import autocast
from uqdet.models.shared.dropout import mask_keys
from uqdet.models.shared.inputs import Frame, pinned

PLAIN = 0
"""As a number of passes: one pass with dropout off."""

_SAME_OBJECT_IOU = 0.5

LoadFrames = Callable[[Sequence[str]], Iterable[Frame]]
"""From names to their frames."""


@dataclass(frozen=True)
class Predictor:
    model: DetectionModel
    settings: Inference
    memory_gb: float = 4.0
    model_hash: str | None = None
    audit: dict[str, Any] | None = None
    """The record of `audited`."""

    @property
    def method(self) -> Literal["plain"] | Method:
        """The method that runs, which the model may not let be the one asked for."""
        return "dense" if self.model.spec.is_stochastic else "plain"

    @property
    def passes(self) -> int:
        """Of each view. Without dropout, an ensemble has one pass for each member."""
        if self.method not in ("dense", "sparse"):
            return 1
        return self.settings.passes if self.model.spec.drops else self.model.spec.members

    def with_settings(self, **changes: object) -> Self:
        return replace(self, settings=self.settings.model_copy(update=changes))

    def audited(self, names: Sequence[str], load: LoadFrames, pass_counts: Collection[int] = ()) -> Self:
        """The predictor to run on these frames. Only an approximate method has anything to audit."""
        return self

    def frame(self, name: str, pixels: np.ndarray) -> Frame:
        frame, augment = self._view(name, pixels), self.model.spec.augment
        for scale, flip in augment.views if augment else ():
            frame.views.append((self._view(name, pixels[:, ::-1] if flip else pixels, scale), flip))
        return frame

    def _view(self, name: str, pixels: np.ndarray, scale: float = 1.0) -> Frame:
        return Frame(name, pixels, pinned(self.model.resize(pixels, scale), self.model.device))

    def run(self, frame: Frame, pass_counts: Collection[int] = (), features: bool = False) -> dict[int, FrameResult]:
        """By number of passes: the full result, and those after `pass_counts`, which may hold PLAIN."""
        if frame.views:
            return {self.passes: FrameResult.of(frame, columns_of(self._merged(frame), self.model.spec.classes))}
        results = {}
        with self.encode(frame) as image:
            for passes, fused in self.detect(image, pass_counts).items():
                columns = columns_of(fused, self.model.spec.classes)
                if features:
                    seen = image.features(torch.from_numpy(fused.candidates.origin).to(self.model.device))
                    columns |= {f"feature_{index}": values for index, values in enumerate(seen.cpu().numpy().T)}
                results[passes] = FrameResult.of(frame, columns)
        return results

    def _merged(self, frame: Frame) -> Fused:
        views = []
        for view, is_mirrored in frame.views:
            with self.encode(view) as image:
                found, label = self.detect(image)[self.passes]
            views.append(Fused(found.mirrored(frame.width) if is_mirrored else found, label))
        return merge_views(views, self.settings.min_score, _SAME_OBJECT_IOU, self.settings.max_detections)

    @contextmanager
    def encode(self, frame: Frame) -> Iterator[Any]:
        """It gives the model's own kind of `EncodedFrame`."""
        with torch.inference_mode(), autocast(self.model.device, self.settings.precision):
            yield self.model.encode(frame)

    def detect(self, image: EncodedFrame, pass_counts: Collection[int] = ()) -> dict[int, Fused]:
        """The threshold and the fusion run anew for each number of passes."""
        if self.method == "plain":
            candidates = {self.passes: self.plain_pass(image)}
        else:
            candidates = self.sample(image, {self.passes, *pass_counts} - {PLAIN})
        if PLAIN in pass_counts:
            candidates[PLAIN] = self.plain_pass(image)
        return {passes: self.fuse(each, image.frame) for passes, each in candidates.items()}

    def plain_pass(self, image: Any) -> Candidates:
        return sample(image.passes(None, self.memory_bytes), {1}, self.settings.min_score, stochastic=False)[1]

    def sample(self, image: Any, pass_counts: Collection[int]) -> dict[int, Candidates]:
        return sample(image.passes(self.keys(image.frame), self.memory_bytes), pass_counts, self.settings.min_score)

    def keys(self, frame: Frame) -> Tensor:
        """Of each pass's dropout masks."""
        seeds = ((self.settings.seed, frame.checksum, index) for index in range(self.passes))
        return mask_keys(seeds, self.model.device)

    @property
    def memory_bytes(self) -> float:
        return self.memory_gb * 2**30

    def provenance(self, passes: int | None = None) -> Provenance:
        """Of the full result, or of that after fewer passes."""
        spec = self.model.spec
        passes = self.passes if passes is None else passes
        is_plain = self.method == "plain" or passes == PLAIN
        views = len(spec.augment.views) if spec.augment else 1
        method = "plain" if is_plain else self.method
        if method == "plain" and views > 1:
            method = "dense"
        return Provenance(
            **spec.model_dump(include=set(Provenance.model_fields)),
            title=spec.title,
            box_family=spec.box_head.family or (None if method == "plain" else "gaussian"),
            passes=max(passes, 1) * views,
            views=views,
            method=method,
            selection=self.settings.model_dump(include={"min_score", "nms_iou", "max_detections"}),
            model_hash=self.model_hash,
            screen=self.audit,
        )

    def fuse(self, candidates: Candidates, frame: Frame) -> Fused:
        """Boxes are cut to the frame first. One that is empty within it is no box."""
        boxes = candidates.boxes.clip(0, np.array([frame.width, frame.height] * 2, np.float32))
        inside = replace(candidates, boxes=boxes).take((boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1]))
        settings = self.settings
        return FUSIONS[settings.fusion](inside, settings.min_score, settings.nms_iou, settings.max_detections)
