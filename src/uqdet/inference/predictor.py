"""One interface over the methods: a frame in, detections out."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import torch

from uqdet.data.detections.table import Detections, Provenance
from uqdet.fusion.nms import Selected, select
from uqdet.inference.params import Inference
from uqdet.inference.retinanet.encoded import Encoded, Frame
from uqdet.inference.retinanet.estimates import Offsets, Scores
from uqdet.inference.retinanet.moments import MomentsScale, estimate_moments, supports_moments
from uqdet.inference.retinanet.sparse import plain_pass, sample
from uqdet.models.retinanet.network import RetinaNet
from uqdet.models.shared.devices import autocast
from uqdet.models.shared.dropout import mask_keys

PLAIN = 0
"""As a number of passes: one pass with dropout off."""


@dataclass(frozen=True)
class Predictor:
    """`model` must lie on `device`. `moments` needs a `scale`."""

    model: RetinaNet
    settings: Inference
    device: torch.device
    memory_gb: float = 4.0
    scale: MomentsScale | None = None
    model_hash: str | None = None

    @property
    def method(self) -> Literal["plain", "dense", "sparse", "moments"]:
        """The method that runs, which the model may not let be the one asked for."""
        if not self.model.spec.is_stochastic:
            return "plain"
        if self.settings.method == "moments" and not supports_moments(self.model.spec):
            return "sparse"
        return self.settings.method

    @property
    def passes(self) -> int:
        return self.settings.passes if self.method in ("dense", "sparse") else 1

    @property
    def screen_threshold(self) -> float:
        return self.settings.screen * self.settings.min_score

    def with_settings(self, **changes: object) -> "Predictor":
        return replace(self, settings=self.settings.model_copy(update=changes))

    def frame(self, name: str, pixels: np.ndarray) -> Frame:
        return Frame(name, pixels, self.model.spec.model, self.device)

    @contextmanager
    def encode(self, frame: Frame) -> Iterator[Encoded]:
        with torch.inference_mode(), autocast(self.device, self.settings.precision):
            yield Encoded(self.model, frame, self.device)

    def estimate(self, image: Encoded, pass_counts: Collection[int] = ()) -> dict[int, tuple[Scores, Offsets]]:
        """By number of passes: the full result, and those of `pass_counts`, which may hold PLAIN."""
        min_score = self.settings.min_score
        results = {PLAIN: plain_pass(image, min_score)} if PLAIN in pass_counts else {}
        if self.method == "plain":
            return results | {self.passes: plain_pass(image, min_score)}
        cells = None if self.method == "dense" else image.plain_scores.cells_reaching(self.screen_threshold)
        if self.method == "moments":
            assert cells is not None and self.scale is not None
            return results | {self.passes: estimate_moments(image, cells, self.scale, min_score)}
        keys = mask_keys(
            ((self.settings.seed, image.frame.checksum, index) for index in range(self.passes)), self.device
        )
        stops = {self.passes, *pass_counts} - {PLAIN}
        return results | sample(image, keys, stops, cells, min_score, self.memory_gb * 2**30)

    def detect(self, image: Encoded, pass_counts: Collection[int] = ()) -> dict[int, Selected]:
        """The threshold and NMS run anew for each number of passes."""
        estimates = self.estimate(image, pass_counts)
        return {passes: select(image, *estimate, self.settings) for passes, estimate in estimates.items()}

    def provenance(self, passes: int | None = None) -> Provenance:
        """Of the full result, or of a prefix."""
        spec = self.model.spec
        passes = self.passes if passes is None else passes
        is_plain = self.method == "plain" or passes == PLAIN
        sampled_family: Literal["gaussian"] | None = None if is_plain else "gaussian"
        return Provenance(
            **spec.model_dump(include=set(Provenance.model_fields)),
            title=spec.title,
            box_family=sampled_family if spec.head == "smooth_l1" else spec.head,
            passes=max(passes, 1),
            method="plain" if is_plain else self.method,
            selection=self.settings.model_dump(include={"min_score", "nms_iou", "max_detections"}),
            model_hash=self.model_hash,
        )


@dataclass(frozen=True)
class FrameResult:
    """What is kept of a frame once its pixels are gone."""

    name: str
    width: int
    height: int
    brightness: float
    columns: dict[str, np.ndarray]

    @classmethod
    def of(cls, frame: Frame, columns: dict[str, np.ndarray]) -> "FrameResult":
        return cls(frame.name, frame.width, frame.height, frame.brightness, columns)


def to_detections(results: Sequence[FrameResult], provenance: Provenance) -> Detections:
    frames = pd.DataFrame(
        [(result.name, result.width, result.height, result.brightness) for result in results],
        columns=["image", "width", "height", "brightness"],
    )
    if not results:
        numbers = dict.fromkeys(("x1", "y1", "x2", "y2", "score"), np.empty(0, np.float32))
        return Detections(pd.DataFrame({"image": [], "label": []}, dtype="str").assign(**numbers), frames, provenance)
    columns = {name: np.concatenate([result.columns[name] for result in results]) for name in results[0].columns}
    images = np.repeat(frames["image"].to_numpy(), [len(result.columns["score"]) for result in results])
    rows = pd.DataFrame({"image": images} | columns).astype({"image": "str", "label": "str"})
    return Detections(rows, frames, provenance)
