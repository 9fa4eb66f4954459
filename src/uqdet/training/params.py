"""`train` and `base`: how every variant is trained from the base, and the base itself."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from uqdet.core.params import OpenShare, Section


class Train(Section):
    steps: NonNegativeInt = 80_000
    batch: PositiveInt = 2
    optimizer: Literal["adam", "adamw"] = "adam"
    learning_rate: PositiveFloat = 5e-5
    backbone_factor: PositiveFloat = 1.0
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = None
    schedule: Literal["plateau", "one_cycle"] = "plateau"
    check_every: PositiveInt = 4_000
    check_frames: PositiveInt | None = None
    halve_after: PositiveInt = 2
    stop_after: PositiveInt = 3
    frozen_stages: int = Field(default=0, ge=0, le=5)
    batch_norm: Literal["frozen", "trained"] = "frozen"
    flip: bool = True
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


class Base(Train):
    """`base`: the model that all variants start from."""

    weights: str = "coco"
    split: Literal["train", "pretrain"] = "train"
    steps: NonNegativeInt = 0
    seed: int = 0

    @property
    def weights_file(self) -> Path | None:
        is_named = self.weights in ("scratch", "coco") or self.weights.startswith("hf:")
        return None if is_named else Path(self.weights).expanduser()
