"""A frame in, detections out, for any detector. Each architecture has a subclass that says how its model runs."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from uqdet.core.defaults import BOX_PRIOR
from uqdet.fusion.candidates import Candidates, Fused
from uqdet.fusion.fusions import clusters_around, fusion
from uqdet.fusion.nms import nms
from uqdet.fusion.passes import SAME_OBJECT_IOU, merge_views
from uqdet.fusion.shrinkage import shrunk
from uqdet.inference.frames import EncodedFrame, Frame, side_by_side
from uqdet.inference.params import Inference, Method, MomentsScale
from uqdet.inference.results import FrameResult, columns_of
from uqdet.inference.sampling import sample
from uqdet.models.detector import DetectionModel
from uqdet.models.devices import autocast, running_on
from uqdet.models.dropout import mask_keys
from uqdet.models.inputs import pinned
from uqdet.models.threads import Result
from uqdet.tables.provenance import Form, Provenance

PLAIN = 0
"""As a number of passes: one pass with dropout off."""

LoadFrames = Callable[[Sequence[str]], Iterable[Frame]]
"""From names to their frames."""


@dataclass(frozen=True)
class Predictor(ABC):
    """A model with its inference settings: it samples the passes, fuses their boxes, and records how."""

    model: DetectionModel
    settings: Inference
    memory_gb: float = 4.0
    model_hash: str | None = None
    audit: dict[str, Any] | None = None
    """The record of `audited`."""
    fusion_scale: float | None = None
    """The fitted factor on BayesOD's standard deviations."""
    scale: MomentsScale | None = None
    """The fitted scale of the method moments."""

    @abstractmethod
    def encoded(self, frame: Frame) -> EncodedFrame:
        """Start the model on a frame. Callers use `encode`, which sets the precision."""

    @property
    def method(self) -> Literal["plain"] | Method:
        """The method that runs, which the model may not let be the one asked for."""
        return "dense" if self.model.spec.is_stochastic else "plain"

    @property
    def passes(self) -> int:
        """The number of passes over each view. Without dropout, an ensemble has one pass for each member."""
        if self.method not in ("dense", "sparse"):
            return 1
        return self.settings.passes if self.model.spec.drops else self.model.spec.members

    @property
    def has_box_variance(self) -> bool:
        """Whether its boxes have a variance before any fusion."""
        return self.model.spec.box_head.family is not None or self.passes > 1 or self.method == "moments"

    @property
    def fusion(self) -> str:
        """The fusion that runs. BayesOD weighs boxes by their variance, so without one NMS runs."""
        return "nms" if self.settings.fusion == "bayesod" and not self.has_box_variance else self.settings.fusion

    @property
    def pools_boxes(self) -> bool:
        """Whether a detection's variance is that of a few views, members or neighbouring boxes."""
        return self.model.spec.augment is not None or self.fusion == "cluster"

    @property
    def box_prior(self) -> float:
        """The prior that box variances are shrunk toward. It is 0 for a learned or a fused one, which needs none."""
        if not self.pools_boxes or self.model.spec.box_head.family or self.fusion not in ("nms", "cluster"):
            return 0.0
        return BOX_PRIOR if self.settings.box_prior == "fitted" else self.settings.box_prior

    @property
    def form(self) -> Form:
        """The corrections that `settings` asks for and that apply to this model."""
        return Form(box_prior=self.box_prior)

    @property
    def has_countable_cost(self) -> bool:
        """Whether all its multiply-adds are torch's."""
        return True

    def pass_counts(self, asked: Collection[int]) -> list[int]:
        """The numbers of passes in `asked` after which it can give a result, and PLAIN."""
        if not asked or self.method == "plain" or self.model.spec.augment or self.fusion == "bayesod":
            return []
        return [PLAIN, *(count for count in asked if count <= self.passes and self.method != "moments")]

    def with_settings(self, **changes: object) -> Self:
        return replace(self, settings=self.settings.model_copy(update=changes))

    def audited(self, names: Sequence[str], load: LoadFrames, pass_counts: Collection[int] = ()) -> Self:
        """The predictor to run on these frames. Only an approximate method has anything to audit."""
        return self

    def fit_scale(self, frames: Iterable[Frame]) -> MomentsScale | None:
        """Fit the scale of the method moments. None if the model cannot run it, or detects nothing on these frames."""
        return None

    def frame(self, name: str, pixels: np.ndarray) -> Frame:
        frame, augment = self._view(name, pixels), self.model.spec.augment
        for scale, flip in augment.views if augment else ():
            frame.views.append((self._view(name, pixels[:, ::-1] if flip else pixels, scale), flip))
        return frame

    def _view(self, name: str, pixels: np.ndarray, scale: float = 1.0) -> Frame:
        return Frame(name, pixels, pinned(self.model.resize(pixels, scale), self.model.device))

    def run(self, frame: Frame, pass_counts: Collection[int] = (), features: bool = False) -> dict[int, FrameResult]:
        """Predict on a frame. Returns the full result and those after `pass_counts`, by their number of passes."""
        if frame.views:
            return {self.passes: FrameResult.of(frame, self.columns(self.fused(frame)))}
        results = {}
        with self.encode(frame) as image:
            for passes, fused in self.detect(image, pass_counts).items():
                columns = self.columns(fused)
                if features:
                    seen = image.features(torch.from_numpy(fused.candidates.origin).to(self.model.device))
                    columns |= {f"feature_{index}": values for index, values in enumerate(seen.cpu().numpy().T)}
                results[passes] = FrameResult.of(frame, columns)
        return results

    def each(self, run: Callable[[Frame], Result], frames: Iterable[Frame]) -> Iterator[Result]:
        """`map(run, frames)`, on as many at once as pays."""
        return side_by_side(run, frames, self.model.device)

    def columns(self, fused: Fused) -> dict[str, np.ndarray]:
        found = fused.candidates.scaled(self.fusion_scale) if self.fusion_scale else fused.candidates
        fused = Fused(shrunk(found, self.box_prior), fused.label)
        return columns_of(fused, self.model.spec.classes, self.model.scores_every_class)

    def fused(self, frame: Frame) -> Fused:
        """The full result, over all views, before its variance is scaled or shrunk."""
        if not frame.views:
            with self.encode(frame) as image:
                return self.detect(image)[self.passes]
        views = []
        for view, is_mirrored in frame.views:
            with self.encode(view) as image:
                found, label = self.detect(image)[self.passes]
            views.append(Fused(found.mirrored(frame.width) if is_mirrored else found, label))
        return merge_views(views, self.settings.min_score, SAME_OBJECT_IOU, self.settings.max_detections)

    @contextmanager
    def encode(self, frame: Frame) -> Iterator[Any]:
        """Start the model on a frame, without gradients and in the chosen precision. Yields its `EncodedFrame`."""
        device = self.model.device
        with running_on(device), torch.inference_mode(), autocast(device, self.settings.precision):
            yield self.encoded(frame)

    def detect(self, image: EncodedFrame, pass_counts: Collection[int] = ()) -> dict[int, Fused]:
        """One view's detections by number of passes. The threshold and the fusion run anew for each number."""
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
        """The key of each pass's dropout masks, which depends only on the seed and the picture."""
        seeds = ((self.settings.seed, frame.checksum, index) for index in range(self.passes))
        return mask_keys(seeds, self.model.device)

    @property
    def memory_bytes(self) -> float:
        return self.memory_gb * 2**30

    def provenance(self, passes: int | None = None) -> Provenance:
        """The record of what made the full result, or the result after fewer passes."""
        spec = self.model.spec
        passes = self.passes if passes is None else passes
        is_plain = self.method == "plain" or passes == PLAIN
        views = len(spec.augment.views) if spec.augment else 1
        method = "plain" if is_plain else self.method
        if method == "plain" and views > 1:
            method = "dense"
        made = Provenance(
            **spec.model_dump(include=set(Provenance.model_fields)),
            title=spec.title,
            box_family=spec.box_family or (None if method == "plain" else "gaussian"),
            passes=max(passes, 1) * views,
            views=views,
            method=method,
            selection=self.settings.model_dump(include={"min_score", "nms_iou", "max_detections"}),
            form=self.form,
            model_hash=self.model_hash,
            screen=self.audit,
        )
        return self.with_fusion(made)

    def with_fusion(self, made: Provenance) -> Provenance:
        """Record the fusion. It changes the model's hash, so that a calibration of other boxes is refused."""
        if self.fusion == "nms":
            return made
        unscaled = "-unscaled" if self.fusion == "bayesod" and self.fusion_scale is None else ""
        method = fusion[self.fusion]
        version = f"{method.name} {method.digest}" if method.digest else method.name
        fused = {
            "fusion": self.fusion,
            "title": f"{made.title}+{method.title}{unscaled}".removeprefix("noDrop+"),
            "box_family": made.box_family or "gaussian",
            "selection": made.selection | {"cluster_iou": self.settings.cluster_iou},
            "model_hash": hashlib.sha256(f"{made.model_hash} {version}".encode()).hexdigest(),
        }
        return made.model_copy(update=fused)

    def fuse(self, candidates: Candidates, frame: Frame) -> Fused:
        """Cut the boxes to the frame, drop those that are then empty, and fuse the others into detections."""
        boxes = candidates.boxes.clip(0, np.array([frame.width, frame.height] * 2, np.float32))
        inside = replace(candidates, boxes=boxes).take((boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1]))
        settings = self.settings
        centres = nms(inside, settings.min_score, settings.nms_iou, settings.max_detections)
        if self.fusion == "nms":  # it needs no clusters
            return centres
        clusters = clusters_around(centres, inside, settings.min_score, settings.cluster_iou)
        return fusion[self.fusion].value(centres, inside, clusters, settings.cluster_iou)
