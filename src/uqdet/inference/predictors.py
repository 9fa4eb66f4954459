"""The predictor of an architecture, and that of a variant made of others, such as a deep ensemble."""

import hashlib
import importlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import torch

from uqdet.core.errors import UqdetError
from uqdet.core.variants import MergePoint
from uqdet.fusion.candidates import Candidates, Fused
from uqdet.fusion.passes import SAME_OBJECT_IOU, merge_views, pool
from uqdet.inference.frames import EncodedFrame, Frame
from uqdet.inference.params import Inference, Method
from uqdet.inference.predictor import Predictor
from uqdet.inference.results import FrameResult
from uqdet.inference.sampling import moments_of, to_candidates
from uqdet.models.cache import FrozenCache
from uqdet.models.detector import DetectionModel
from uqdet.models.file import read_model
from uqdet.models.recipe import Recipe, read_outside
from uqdet.models.threads import Result
from uqdet.tables.provenance import Form, Provenance


@dataclass(frozen=True)
class EnsemblePredictor(Predictor):
    """Several predictors, which weigh the same. `model` is the first one's, as all resize an image alike."""

    members: tuple[Predictor, ...] = ()
    merge: MergePoint = "before_nms"

    @classmethod
    def of(cls, members: Sequence[Predictor], merge: MergePoint) -> Self:
        """Join the members. They sample every anchor, since each one's screen would keep other anchors."""
        own = tuple(member.with_settings(method="dense", fusion="nms") for member in members)
        settings = members[0].settings if merge == "before_nms" else own[0].settings
        whole = hashlib.sha256(" ".join([merge, *sorted(str(member.model_hash) for member in own)]).encode())
        return cls(own[0].model, settings, own[0].memory_gb, whole.hexdigest(), members=own, merge=merge)

    def encoded(self, frame: Frame) -> EncodedFrame:
        return self.members[0].encoded(frame)

    @property
    def method(self) -> Literal["plain"] | Method:
        return "dense"

    @property
    def passes(self) -> int:
        return sum(member.passes for member in self.members)

    @property
    def has_box_variance(self) -> bool:
        return True

    @property
    def pools_boxes(self) -> bool:
        return True

    @property
    def form(self) -> Form:
        is_corrected = any(member.form.scores == "corrected" for member in self.members)
        canvas = self.members[0].form.canvas
        return Form(scores="corrected" if is_corrected else "published", box_prior=self.box_prior, canvas=canvas)

    @property
    def has_countable_cost(self) -> bool:
        return all(member.has_countable_cost for member in self.members)

    def each(self, run: Callable[[Frame], Result], frames: Iterable[Frame]) -> Iterator[Result]:
        return self.members[0].each(run, frames)

    def pass_counts(self, asked: Collection[int]) -> list[int]:
        return []

    def run(self, frame: Frame, pass_counts: Collection[int] = (), features: bool = False) -> dict[int, FrameResult]:
        return {self.passes: FrameResult.of(frame, self.columns(self.fused(frame)))}

    def fused(self, frame: Frame) -> Fused:
        return self._after_nms(frame) if self.merge == "after_nms" else self.fuse(self._pooled(frame), frame)

    def provenance(self, passes: int | None = None) -> Provenance:
        made = [member.provenance() for member in self.members]
        titles = list(dict.fromkeys(member.model.spec.title for member in self.members))
        title = f"DeepEnsemble-{len(made)}{'-afterNMS' if self.merge == 'after_nms' else ''}"
        sampled = next((each for each in made if each.has_dropout), made[0])
        own = {
            "title": title if titles == ["noDrop"] or len(titles) > 1 else f"{titles[0]}+{title}",
            "box_family": sampled.box_family or "gaussian",
            "members": sum(each.members for each in made),
            "networks": len(made),
            "passes": sum(each.passes for each in made),
            "method": "dense",
            "has_own_cut": any(each.has_own_cut for each in made),
            "form": self.form,
            "model_hash": self.model_hash,
        }
        return self.with_fusion(sampled.model_copy(update=own))

    def _after_nms(self, frame: Frame) -> Fused:
        found = [member.fused(frame) for member in self.members]
        return merge_views(found, self.settings.min_score, SAME_OBJECT_IOU, self.settings.max_detections)

    def _pooled(self, frame: Frame) -> Candidates:
        """Pool the members before NMS. An anchor, or a query, is the same one in every member."""
        with ExitStack() as stack:
            moments = []
            for member in self.members:
                image, is_sampled = stack.enter_context(member.encode(frame)), member.method != "plain"
                passes = image.passes(member.keys(frame) if is_sampled else None, member.memory_bytes)
                moments.append(moments_of(passes, {member.passes}, is_sampled)[member.passes])
            mean = torch.stack([scores.mean for scores, _ in moments]).mean(dim=0)
            origin = (mean.amax(dim=1) >= self.settings.min_score).nonzero()[:, 0]
            parts = [to_candidates(origin, scores.at(origin), boxes.at(origin)) for scores, boxes in moments]
        rows = np.arange(len(parts) * len(origin)).reshape(len(parts), len(origin)).T
        return pool(Candidates.joined(parts), rows, SAME_OBJECT_IOU)


def open_network(path: Path, device: torch.device, cache: FrozenCache | None = None) -> DetectionModel:
    """Load the network that a model file holds, or the outside detector that it names."""
    if (outside := read_outside(path)) is None:
        network = read_model(path).place_on(device)
        if cache is not None:
            network.use_cache(cache)
        return network
    if outside.variant.detector is None:
        raise UqdetError(
            f"{path} stands for another tool's results, and holds no model. Run that tool on the images, and give its "
            f"results to `uqdet apply data/calibration/{outside.name}.json`."
        )
    # By its name, so that an edit to it, or to a reader that it uses, reruns no other variant.
    return importlib.import_module("uqdet.inference.wrapped.model").Wrapped(path, outside, device)


def predictor_for(model: DetectionModel, settings: Inference, model_hash: str, memory_gb: float = 4.0) -> Predictor:
    kind = importlib.import_module(f"uqdet.inference.{model.architecture}.predictor").PREDICTOR
    return kind(model, settings, memory_gb, model_hash)


def derived_predictor(recipe: Recipe, members: Sequence[Predictor]) -> Predictor:
    """The predictor of a variant with `of`. It never uses moments, whose scale is fitted for each member alone."""
    settings = members[0].settings
    own = {"fusion": recipe.fusion or settings.fusion, "method": "dense" if settings.method == "dense" else "sparse"}
    named = [
        replace(each.with_settings(**own), model=each.model.with_spec(name=recipe.name, group=recipe.group))
        for each in members
    ]
    return EnsemblePredictor.of(named, recipe.merge) if len(named) > 1 else named[0]
