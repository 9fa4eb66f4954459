"""What a detector offers: `DetectionModel` to inference, and `TrainableDetector` also to training and the model file.

The architecture `name` has its network in `uqdet.models.name.detector`, and its inference in
`uqdet.inference.name.predictor`. Training imports only the first, so an edit to the second retrains nothing.
"""

import copy
import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from uqdet.models.cache import FrozenCache
from uqdet.models.params import InitialWeights, Learning, Model
from uqdet.models.spec import ModelSpec
from uqdet.models.trainable import BatchLoss, TrainableModel

IGNORE_REGION = -1
"""The class index of a crowd or an ignore region."""


@dataclass(frozen=True)
class Sample:
    """An image to train on."""

    name: str
    image: Tensor
    """`(height, width, 3)` uint8, resized."""
    boxes: Tensor
    """`(n, 4)` xyxy, pixels of the resized image."""
    classes: Tensor
    """`(n,)` indices into the model's classes, or IGNORE_REGION."""
    seed: int
    """The seed of its dropout masks and logit noise."""


class DetectionModel(ABC):
    """All that a `Predictor` needs. A model that only infers has no loss, and need not be a torch module."""

    architecture: ClassVar[str]
    scores_every_class: ClassVar[bool] = True
    """False if a detection has only the score of its own class."""
    spec: ModelSpec

    @property
    @abstractmethod
    def device(self) -> torch.device: ...

    @abstractmethod
    def resize(self, pixels: np.ndarray, scale: float = 1.0) -> Tensor:
        """`(height, width, 3)` uint8 RGB, at `scale` times the size that the network runs at."""

    def with_spec(self, **changes: object) -> Self:
        """The same weights, run in another way."""
        twin = copy.copy(self)
        twin.spec = self.spec.model_copy(update=changes)
        return twin


class TrainableDetector(TrainableModel, DetectionModel):
    """A detector that a study can make, train and store."""

    candidate: ClassVar[str] = "anchor"
    """The architecture's word for a place at which it may detect an object."""
    spec_type: ClassVar[type[ModelSpec]]
    spec: ModelSpec

    @classmethod
    @abstractmethod
    def build(cls, spec: Any, seed: int = 0) -> Self:
        """A model with random weights, from a `spec_type`."""

    @classmethod
    @abstractmethod
    def initial(cls, spec: ModelSpec, settings: Model, weights: InitialWeights, seed: int) -> Self:
        """A study's base, before any training."""

    @classmethod
    def restore(cls, spec: Any, tensors: dict[str, Tensor]) -> Self:
        """The inverse of `stored_tensors`."""
        model = cls.build(spec)
        model.load_state_dict(tensors)
        return model

    @property
    def method_files(self) -> list[str]:
        return self.spec.method_files

    def stored_tensors(self) -> dict[str, Tensor]:
        return self.state_dict()

    def use_cache(self, cache: FrozenCache) -> None:
        """Offer a cache, in which the model may keep what its frozen layers give for an image."""

    @abstractmethod
    def inherit(self, parent: Self) -> None:
        """Take over all that `parent` has. New classes and new outputs keep their initial values."""

    @abstractmethod
    def set_trainable(self, settings: Learning) -> None: ...

    @abstractmethod
    def loss(self, samples: Sequence[Sample], settings: Learning, dropout: bool) -> BatchLoss: ...


def architecture_named(name: str) -> type[TrainableDetector] | None:
    """Import the architecture `uqdet.models.<name>`. None if there is none."""
    module = f"uqdet.models.{name}.detector"
    try:
        return getattr(importlib.import_module(module), "DETECTOR", None) if name.isidentifier() else None
    except ModuleNotFoundError as error:
        if not module.startswith(error.name or ""):
            raise
        return None
