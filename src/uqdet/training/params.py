"""`train` and `base`: how every variant is trained from the base, and the base itself."""

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from uqdet.core.files import study_root
from uqdet.core.params import Section
from uqdet.models.params import Learning, Precision


class Optimisation(Section):
    """What the training loop reads, whatever the network."""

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
    flip: bool = True
    precision: Precision = "mixed"


class Train(Optimisation, Learning):
    """`train`, for a detector."""


class Base(Train):
    """`base`: the model that all variants start from."""

    weights: str = "coco"
    split: Literal["train", "pretrain"] = "train"
    steps: NonNegativeInt = 0
    seed: int = 0

    @property
    def weights_file(self) -> Path | None:
        """The file or folder that `weights` names. A relative path starts at the study, also under `--temp`."""
        is_named = self.weights in ("scratch", "coco") or self.weights.startswith("hf:")
        return None if is_named else study_root() / Path(self.weights).expanduser()

    @property
    def source(self) -> str:
        """`weights`, with a path made absolute."""
        return str(self.weights_file or self.weights)
