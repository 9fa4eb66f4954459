"""The predictor of a detector that gives finished detections. Its passes are merged by overlap, as views are."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor

from uqdet.fusion.candidates import Candidates, Fused
from uqdet.fusion.passes import SAME_OBJECT_IOU, merge_views
from uqdet.inference.frames import Frame
from uqdet.inference.predictor import PLAIN, Predictor
from uqdet.inference.wrapped.canvas import on_canvas, unscaled
from uqdet.inference.wrapped.model import Wrapped
from uqdet.models.threads import Result
from uqdet.tables.provenance import Form, Provenance


@dataclass(frozen=True)
class WrappedPredictor(Predictor):
    model: Wrapped

    def __post_init__(self) -> None:
        """The detector has run its own NMS, so no box is suppressed again, and none is left to fuse."""
        object.__setattr__(self, "settings", self.settings.model_copy(update={"fusion": "nms", "nms_iou": 1.0}))

    def encoded(self, frame: Frame) -> Any:
        return SimpleNamespace(frame=frame)

    def each(self, run: Callable[[Frame], Result], frames: Iterable[Frame]) -> Iterator[Result]:
        """Run one frame at a time in the caller's thread, since few libraries are thread-safe."""
        return map(run, frames)

    @property
    def has_countable_cost(self) -> bool:
        return self.model.adapter.network is not None

    @property
    def form(self) -> Form:
        augment = self.model.spec.augment
        return Form(box_prior=self.box_prior, canvas=augment is not None and min(augment.scales) < 1)

    def detect(self, image: Any, pass_counts: Collection[int] = ()) -> dict[int, Fused]:
        frame, settings = image.frame, self.settings
        if self.method == "plain":
            return dict.fromkeys([self.passes, *pass_counts], self._pass(frame, None))
        passes = [self._pass(frame, key) for key in self.keys(frame).split(1)]
        results = {PLAIN: self._pass(frame, None)} if PLAIN in pass_counts else {}
        for count in {self.passes, *pass_counts} - {PLAIN}:
            if count == 1:
                results[count] = _without_spread(passes[0])
            else:
                merged = merge_views(passes[:count], settings.min_score, SAME_OBJECT_IOU, settings.max_detections)
                results[count] = merged
        return results

    def _pass(self, frame: Frame, key: Tensor | None) -> Fused:
        spec, settings = self.model.spec, self.settings
        view, size = frame.resized.numpy(), (frame.width, frame.height)
        masks = None if key is None else spec.masks(key)
        boxes, score, label = self.model.detect(
            frame.name, on_canvas(view, size), settings.min_score, settings.max_detections, masks
        )
        is_inside, boxes = unscaled(boxes, view.shape[1::-1], size)
        boxes = boxes.clip(0, np.tile(size, 2)).astype(np.float32)
        rows = np.flatnonzero(is_inside & (boxes[:, 2:] > boxes[:, :2]).all(axis=1))
        rows = rows[np.argsort(-score[rows], kind="stable")[: settings.max_detections]]
        scores = np.zeros((len(rows), len(spec.classes)), np.float32)
        scores[np.arange(len(rows)), label[rows]] = score[rows]
        return Fused(Candidates(rows, boxes[rows], scores), label[rows])

    def provenance(self, passes: int | None = None) -> Provenance:
        spec = self.model.spec
        title = f"{spec.group or spec.name}+{spec.title}".removesuffix("+noDrop")
        own = {"title": title, "head": None, "outside": True, "has_own_cut": self.model.adapter.has_own_cut}
        return super().provenance(passes).model_copy(update=own)


def _without_spread(one: Fused) -> Fused:
    """Give a single dropout pass the columns of several, with NaN for its variances."""
    found = one.candidates
    unknown = {"score_variance": found.scores * np.nan, "epistemic": found.boxes * np.nan}
    return Fused(replace(found, expected_entropy=found.entropy, **unknown), one.label)


PREDICTOR = WrappedPredictor
