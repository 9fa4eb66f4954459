"""`base`: the model that all variants start from."""

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeInt

from uqdet.params.train import Train


class Base(Train):
    weights: str = "coco"
    split: Literal["train", "pretrain"] = "train"
    steps: NonNegativeInt = 0
    seed: int = 0

    @property
    def weights_file(self) -> Path | None:
        is_named = self.weights in ("scratch", "coco") or self.weights.startswith("hf:")
        return None if is_named else Path(self.weights).expanduser()
