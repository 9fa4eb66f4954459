"""`inference` and `features`: from a model to its cached predictions."""

from typing import Literal, Self

from pydantic import PositiveFloat, PositiveInt

from uqdet.core.params import OpenShare, Section, Share
from uqdet.core.variants import BoxPrior, MethodName, ScoreForm
from uqdet.models.params import Precision

Method = Literal["dense", "sparse", "moments"]


class Frames(Section):
    val: PositiveInt | None = None
    test: PositiveInt | None = None
    shifted: PositiveInt | None = 1_000


class Inference(Section):
    method: Method = "dense"
    passes: PositiveInt = 30
    seed: int = 0
    min_score: OpenShare = 0.05
    scores: ScoreForm = "published"
    box_prior: BoxPrior | Literal["fitted"] = 0.0
    fusion: MethodName = "nms"
    nms_iou: Share = 0.5
    cluster_iou: OpenShare = 0.7
    max_detections: PositiveInt = 100
    frames: Frames = Frames()
    screen: Share = 0.5
    audit_frames: PositiveInt = 3
    audit_min_kept: Share = 0.999
    moments_frames: PositiveInt = 16
    precision: Precision = "mixed"

    def for_corrected_scores(self) -> Self:
        """DETR's low scores fall to a tenth when they are corrected. So does `min_score`, to keep its detections."""
        return self.model_copy(update={"min_score": round(self.min_score / 10, 15)})


class Features(Section):
    """`features`: on how many frames of each split the novelty model's features are cached."""

    known_train: PositiveInt | None = 4_000
    known_val: PositiveInt | None = 1_000
    known_test: PositiveInt | None = 1_000
    novel: PositiveInt | None = 1_000


class MomentsScale(Section):
    """For the method moments: sampled over propagated standard deviation, fitted on `val`."""

    logit: PositiveFloat = 1.0
    box: PositiveFloat = 1.0
