"""What a model reads of the sections `train` and `base`."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from uqdet.core.params import OpenShare, Section


class Learning(Section):
    """Which weights learn, and from which loss."""

    frozen_stages: int = Field(default=0, ge=0, le=5)
    batch_norm: Literal["frozen", "trained"] = "frozen"
    positive_iou: OpenShare = 0.5
    negative_iou: OpenShare = 0.4
    best_anchor: bool = False
    focal_alpha: OpenShare = 0.25
    focal_gamma: NonNegativeFloat = 2.0
    smooth_l1_beta: NonNegativeFloat = 1 / 9
    logit_samples: int = Field(default=10, ge=2, multiple_of=2)
    precision: Literal["float32", "mixed", "bfloat16"] = "mixed"

    @model_validator(mode="after")
    def _negatives_lie_below_positives(self) -> Self:
        if self.negative_iou > self.positive_iou:
            raise ValueError(f"negative_iou ({self.negative_iou}) is above positive_iou ({self.positive_iou}).")
        return self
