"""A variant's `detector`, loaded and called: one pass on one image, with the study's classes."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError, log_remarks, some
from uqdet.core.methods import Kind, method_file, naming_method_files
from uqdet.core.variants import TORCHVISION_DETECTORS
from uqdet.inference.wrapped.canvas import scaled
from uqdet.inference.wrapped.dropout import InsertedDropout
from uqdet.inference.wrapped.libraries import Adapter, adapter_of, load_torchvision, load_ultralytics
from uqdet.inference.wrapped.onnx import load_onnx
from uqdet.io.checks.numberings import coco_numberings
from uqdet.io.entries import Entry, entry_of, per_image
from uqdet.io.labels.classes import map_key, resolve
from uqdet.models.detector import DetectionModel
from uqdet.models.dropout import Masks
from uqdet.models.noise import noise
from uqdet.models.recipe import Outside
from uqdet.models.spec import ModelSpec
from uqdet.models.weights import found_weights
from uqdet.tables.labels import FRACTIONS_BELOW
from uqdet.tables.names import identifier
from uqdet.tables.odd_rows import as_probabilities

detector: Kind[Callable[[Any, torch.device], Any]] = Kind("detector")
"""From `weights` and a device to a model of torchvision or Ultralytics, or to a function from an image to its boxes."""
detector("ultralytics")(load_ultralytics)
detector("onnx")(load_onnx)
for _name in TORCHVISION_DETECTORS:
    detector(_name)(partial(load_torchvision, _name))

_BACKGROUND = "__background__"
_NO_CLASS = (_BACKGROUND, "N/A")
"""What torchvision calls an output that stands for none."""
_LEFT_OUT = -1


class Wrapped(DetectionModel):
    """A detector that the study only runs, loaded from the entry of params.yaml that its model file holds."""

    architecture = "wrapped"
    scores_every_class = False

    def __init__(self, path: Path, outside: Outside, device: torch.device) -> None:
        variant = outside.variant
        assert variant.detector is not None
        self.spec = ModelSpec(
            **variant.model_dump(include=set(ModelSpec.model_fields) - {"rate", "classes"}),
            **outside.model_dump(include={"name", "rate", "classes", "data_kind"}),
            initial_weights=f"{variant.detector}:{outside.weights_sha256 or variant.weights or ''}",
            corrected_by_default=True,
        ).with_methods_recorded()
        noise.stored(variant.noise, outside.noise_digest)
        weights = found_weights(path, outside)
        method = detector[variant.detector]
        if method.digest != outside.digest:
            raise UqdetError(f"{method_file(method.name)} has changed since {path} was made. Run `dvc repro`.")
        self._where = method_file(method.name).as_posix() if method.digest else f"variants.{outside.name}"
        self._device, self._class_map, self._lock = device, outside.class_map, threading.Lock()
        self._indices: dict[str, int] = {}
        self._has_run = False
        with self._blamed():
            self.adapter = adapter_of(method.value(weights, device), device)
            self._names = _names_of(self.adapter, variant.classes)
            self._dropout = _inserted(self.adapter, variant.layers) if self.spec.drops else None
            self._review_classes()

    @property
    def device(self) -> torch.device:
        return self._device

    def resize(self, pixels: np.ndarray, scale: float = 1.0) -> Tensor:
        """The detector takes any size, and resizes by itself."""
        return torch.from_numpy(scaled(pixels, scale))

    def detect(
        self, image: str, pixels: np.ndarray, min_score: float, most: int, masks: Masks | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`(n, 4)` boxes in its pixels, their scores, and their classes as indices. The detector may alter `pixels`."""
        with self._blamed(f" on {image}"):
            entry = _entry(self._output(pixels, min_score, most, masks))
            boxes, score = entry.numbers(*CORNERS), entry.numbers("score")[:, 0]
            if not (np.isfinite(boxes).all() and np.isfinite(score).all()):
                raise UqdetError("a box or a score is no finite number. Check the weights.")
            score = as_probabilities(score, lambda row: f"box {row}", "", may_be_few=True)[0]
            if self.adapter.is_function and masks is None:
                _require_corners(boxes[score >= min_score])
            names = entry.columns.get("class_name") or [None] * len(entry)
            label = np.array(list(map(self._index, entry.columns["label"], names)), int)
        kept = (label != _LEFT_OUT) & (score >= min_score)
        return boxes[kept], score[kept], label[kept]

    def _output(self, pixels: np.ndarray, min_score: float, most: int, masks: Masks | None) -> Any:
        dropout = self._dropout.one_pass(masks) if self._dropout and masks else nullcontext()
        # Half precision would round a box by about as much as its uncertainty.
        with self._lock, torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            if masks and not self._has_run:  # a library's first call may run the model twice, and so shift the masks
                self.adapter.detect(pixels.copy(), min_score, most)
            self._has_run = True
            with dropout:
                return self.adapter.detect(pixels, min_score, most)

    def _index(self, label: object, stated: str | None) -> int:
        key = identifier(label, "a class")
        if not key.isdecimal() or key in self._class_map:
            name = key
        elif (name := self._names.get(int(key), "" if self._names else stated or "")) == "":
            advice = "`classes` lacks it. A list counts from 0." if self._names else "it has no name. Give `classes`."
            raise UqdetError(f"it found the class {key}, and {advice}")
        if name not in self._indices:
            self._indices[name] = self._class_of(name)
            if self._indices[name] == _LEFT_OUT and not self._names and map_key(name, self._class_map) is None:
                log_remarks([f"{self.spec.name}: {name} is no class of the study, and is left out. See class_map."])
        return self._indices[name]

    def _class_of(self, name: str) -> int:
        target = resolve(name, self.spec.classes, self._class_map, kitti=True)
        return _LEFT_OUT if target.label is None or target.ignore else self.spec.classes.index(target.label)

    def _review_classes(self) -> None:
        names = [name for name in self._names.values() if name not in _NO_CLASS]
        found = {self._index(key, None) for key in self._names}
        lacking = [name for index, name in enumerate(self.spec.classes) if index not in found]
        if names and len(lacking) == len(self.spec.classes):
            raise UqdetError(
                f"its classes ({some(names)}) are none of the study's ({some(lacking)}). Match them with class_map."
            )
        if names and lacking:
            log_remarks([f"{self.spec.name} has no class for {some(lacking)}, so it misses those. See class_map."])

    @contextmanager
    def _blamed(self, when: str = "") -> Iterator[None]:
        """One line for whatever a library or the user's code raises."""
        try:
            with naming_method_files():
                yield
        except MemoryError:
            raise
        except Exception as error:
            text = str(error) if isinstance(error, UqdetError) else f"{type(error).__name__}: {error}"
            where = f"variants.{self.spec.name}" if text.startswith("methods/") else self._where
            raise UqdetError(f"{where}{when}: {' '.join(text.split()):.600}") from error


def _names_of(adapter: Adapter, stated: str | tuple[str, ...] | Mapping[int, str] | None) -> Mapping[int, str]:
    """The name of each class id. A list names the ids from 0, and may leave out torchvision's background."""
    if stated is None:
        if adapter.outputs and not adapter.names:
            raise UqdetError(f"the model does not name its {adapter.outputs} outputs. Give `classes`.")
        return adapter.names
    if isinstance(stated, str):
        coco = {str(key): each for key, each in coco_numberings().items()}[stated]
        stated = tuple(coco.get(key, "N/A") for key in range(max(coco) + 1))
    if isinstance(stated, Mapping):
        # Ids that are off by one would give each class its neighbour's name, and drop the last.
        first, ids = int(bool(adapter.has_background)), [key for key, name in stated.items() if name not in _NO_CLASS]
        if adapter.outputs and (stray := [key for key in ids if not first <= key < adapter.outputs]):
            raise UqdetError(
                f"`classes` names the id {stray[0]}, and the model's classes are {first} to {adapter.outputs - 1}. "
                "Correct the ids."
            )
        return dict.fromkeys(range(adapter.outputs or 0), "N/A") | dict(stated)
    has_background = adapter.has_background
    if has_background is None and adapter.outputs is None and stated[0] not in _NO_CLASS:
        raise UqdetError("this model's class ids may count from 0 or from 1. Give them, as in `classes: {1: car}`.")
    if has_background is None:
        has_background = len(stated) + 1 == adapter.outputs
    names = (_BACKGROUND, *stated) if has_background and stated[0] not in _NO_CLASS else stated
    if adapter.outputs not in (None, len(names)):
        count = adapter.outputs - bool(has_background)
        raise UqdetError(f"the model has {count} classes, and `classes` names {len(stated)}. Name each, in order.")
    return dict(enumerate(names))


def _inserted(adapter: Adapter, layers: tuple[str, ...]) -> InsertedDropout:
    if adapter.network is None:
        raise UqdetError(
            "dropout needs a torch module to be inserted into. Give the model that was not exported, or return "
            "`function, module`. `augment` needs none."
        )
    if not (layers or adapter.default_layers):
        children = [name for name, _ in adapter.network.named_children()]
        raise UqdetError(f"say with `layers` where dropout goes. The model's parts are {some(children, 10)}.")
    return InsertedDropout(adapter.network, layers or adapter.default_layers)


def _entry(output: Any) -> Entry:
    """Read a detector's output: one image's detections, or a batch of that image alone."""
    if isinstance(output, list) and all(isinstance(row, list | tuple) for row in output):
        output = np.array(output, object) if output else np.empty(0)
    batch = per_image(output) if getattr(output, "ndim", 3) == 3 else None
    try:
        return entry_of(batch[0] if batch is not None and len(batch) == 1 else output, scored=True)
    except ValueError as error:
        raise UqdetError(f"it returned a {type(output).__name__}: {error}.") from None


def _require_corners(boxes: np.ndarray) -> None:
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise UqdetError("a box has a negative width or height. Return x1, y1, x2, y2, and leave out such boxes.")
    if len(boxes) and 0 < np.abs(boxes).max() < FRACTIONS_BELOW:
        raise UqdetError("the boxes look like fractions of the image. Return its pixels.")
