"""The detector protocol: all that training, the samplers and the model file know of an architecture.

The architecture `name` is the class `DETECTOR` of `uqdet.models.name.detector`.
"""

import copy
import importlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from torch import Tensor

from uqdet.models.cache import FrozenCache
from uqdet.models.inputs import Frame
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
    """Of its dropout masks and logit noise."""


class PassOutputs(NamedTuple):
    """A batch of passes on one image. A candidate is an anchor or a query, and is the same one in every pass."""

    boxes: Tensor
    """`(passes, candidates, 4)` xyxy, pixels of the original image."""
    scores: Tensor
    """`(passes, candidates, classes)` from 0 to 1."""
    box_variance: Tensor | None = None
    """`(passes, candidates, 4 or 10)` square pixels as in `core.covariance`, if it is learned."""
    logit_variance: Tensor | None = None
    """`(passes, candidates, classes)`, if it is learned."""


class EncodedFrame(Protocol):
    """One image on its way through a model. What all passes share is computed once."""

    frame: Frame

    def passes(self, keys: Tensor | None, memory_bytes: float) -> Iterator[PassOutputs]:
        """In batches: one pass for each key of dropout masks, or without keys one pass with dropout off."""

    def features(self, candidates: Tensor) -> Tensor:
        """`(candidates, features)` what the model saw at these candidates, with dropout off."""


class DetectionModel(TrainableModel):
    architecture: ClassVar[str]
    candidate: ClassVar[str] = "anchor"
    """What it calls a place at which it may detect an object."""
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

    def stored_tensors(self) -> dict[str, Tensor]:
        return self.state_dict()

    def use_cache(self, cache: FrozenCache) -> None:
        """A model may keep what its frozen layers give for an image there."""

    @abstractmethod
    def inherit(self, parent: Self) -> None:
        """Take over all that `parent` has. New classes and new outputs keep their initial values."""

    @abstractmethod
    def resize(self, pixels: np.ndarray, scale: float = 1.0) -> Tensor:
        """`(height, width, 3)` uint8 RGB, at `scale` times the size that the network runs at."""

    @abstractmethod
    def set_trainable(self, settings: Learning) -> None: ...

    @abstractmethod
    def loss(self, samples: Sequence[Sample], settings: Learning, dropout: bool) -> BatchLoss: ...

    @abstractmethod
    def encode(self, frame: Frame) -> EncodedFrame: ...

    def with_spec(self, **changes: object) -> Self:
        """The same weights, run in another way."""
        twin = copy.copy(self)
        twin.spec = self.spec.model_copy(update=changes)
        return twin


def architecture_named(name: str) -> type[DetectionModel] | None:
    module = f"uqdet.models.{name}.detector"
    try:
        return getattr(importlib.import_module(module), "DETECTOR", None) if name.isidentifier() else None
    except ModuleNotFoundError as error:
        if not module.startswith(error.name or ""):
            raise
        return None
