"""One way to call a function, or a model of torchvision or Ultralytics; and how their weights are loaded."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from uqdet.core.errors import UqdetError
from uqdet.models.file import read_tensors


@dataclass
class Adapter:
    """A loaded detector of any library: how to call it, and what it says about itself."""

    detect: Callable[[np.ndarray, float, int], Any]
    """From an RGB image, the lowest score and the most detections that are wanted, to any form of `io.entries`."""
    network: nn.Module | None = None
    """What dropout can be inserted into. The multiply-adds are counted only if there is one."""
    default_layers: tuple[str, ...] = ()
    """The layers whose features the detector's heads read."""
    names: Mapping[int, str] = field(default_factory=dict)
    """The name of each class id, where the model states them."""
    outputs: int | None = None
    """How many class ids the model has, where that is known."""
    has_background: bool | None = False
    """Whether id 0 is no class. None: that depends on how it was trained."""
    has_own_cut: bool = False
    """It cannot be told which scores to keep, and how many."""
    is_function: bool = False
    """It is the user's function, which may give its boxes in a wrong form."""


def adapter_of(loaded: Any, device: torch.device) -> Adapter:
    """Adapt what a `detector` returns."""
    if isinstance(loaded, Adapter):
        return loaded
    packages = {kind.__module__.partition(".")[0] for kind in type(loaded).__mro__}
    if "ultralytics" in packages and hasattr(loaded, "overrides"):
        return _of_ultralytics(loaded, device)
    if "torchvision" in packages and hasattr(loaded, "transform"):
        return of_torchvision(loaded, device)
    function, network = loaded if isinstance(loaded, tuple) and len(loaded) == 2 else (loaded, None)
    if not callable(function) or not isinstance(network, nn.Module | None):
        raise UqdetError(
            f"it returned a {type(loaded).__name__}. Return a model of torchvision or Ultralytics, a function from an "
            "image to its detections, or such a function and the torch module that it calls."
        )
    network = function if network is None and isinstance(function, nn.Module) else network
    if network is not None:
        network.to(device).eval()
    return Adapter(lambda pixels, *_: function(pixels), network, has_own_cut=True, is_function=True)


def of_torchvision(model: Any, device: torch.device) -> Adapter:
    model.to(device).eval()
    heads = getattr(model, "roi_heads", model)
    if heads is not model:
        heads.mask_roi_pool = heads.keypoint_roi_pool = None  # only the boxes are read
    candidates = getattr(model, "topk_candidates", 0)

    def detect(pixels: np.ndarray, min_score: float, most: int) -> Any:
        heads.score_thresh, heads.detections_per_img = min_score, most
        if candidates:
            model.topk_candidates = max(candidates, most)
        return model([torch.from_numpy(pixels).to(device).permute(2, 0, 1) / 255])[0]

    outputs, is_softmax = _outputs(model), heads is not model or hasattr(model.head.classification_head, "num_columns")
    return Adapter(detect, model, ("backbone",), outputs=outputs, has_background=is_softmax or None)


def load_torchvision(name: str, weights: Path | None, device: torch.device) -> Adapter:
    """Build the named model from a state_dict, or without one from the weights that torchvision published for COCO."""
    from torchvision.models import get_model, get_model_weights

    if weights is None:
        published = get_model_weights(name)["COCO_V1"]
        try:
            published.get_state_dict(check_hash=True, weights_only=True, map_location="cpu")
        except (OSError, RuntimeError, UnpicklingError) as error:
            raise UqdetError(f"torchvision's COCO weights could not be fetched ({error}). Give a file.") from None
        adapter = of_torchvision(get_model(name, weights=published), device)
        adapter.names = dict(enumerate(published.meta["categories"]))
        return adapter

    def build(outputs: int) -> nn.Module:
        return get_model(name, weights=None, weights_backbone=None, num_classes=outputs)

    tensors = _tensors(weights)
    with torch.device("meta"):
        one, two = (build(outputs).state_dict() for outputs in (1, 2))
    per_class = next(key for key in one if one[key].shape != two[key].shape)
    try:
        model = build(len(tensors[per_class]) // len(one[per_class]))
        model.load_state_dict(tensors)
    except (KeyError, RuntimeError, TypeError):
        raise UqdetError(
            f"{weights.name} does not hold the state_dict of torchvision's {name}. Correct the name, or build the "
            "model in a file of methods/: see docs/own-detector.md."
        ) from None
    return of_torchvision(model, device)


def _tensors(path: Path) -> Mapping[str, Tensor]:
    """A state_dict, or the one in a checkpoint of torchvision's training script."""
    if path.name.lower().endswith(".safetensors"):
        return read_tensors(path)[0]
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except (UnpicklingError, RuntimeError, EOFError, KeyError, IndexError):
        raise UqdetError(f"{path.name} is damaged, or holds more than tensors. Save the model's state_dict.") from None
    return stored.get("model", stored) if isinstance(stored, Mapping) else {}


def _outputs(model: Any) -> int | None:
    """How many class ids a torchvision model has. None if its user has replaced the head by another kind."""
    if hasattr(model, "roi_heads"):
        return getattr(getattr(model.roi_heads.box_predictor, "cls_score", None), "out_features", None)
    head = model.head.classification_head
    return getattr(head, "num_columns", getattr(head, "num_classes", None))


def _of_ultralytics(model: Any, device: torch.device) -> Adapter:
    if model.task not in ("detect", "segment", "pose", "obb"):
        raise UqdetError(f"this Ultralytics model has the task {model.task}, which gives no boxes. Give a detector.")
    model.predictor = None  # that of an earlier call holds a copy of the network, which would get no dropout

    def detect(pixels: np.ndarray, min_score: float, most: int) -> Any:
        threads = torch.get_num_threads()
        try:
            bgr = np.ascontiguousarray(pixels[..., ::-1])
            return model.predict(bgr, conf=min_score, max_det=most, device=device, verbose=False, save=False)[0]
        finally:
            torch.set_num_threads(threads)  # its first call sets them

    if not isinstance(model.model, nn.Module):  # an exported file
        return Adapter(detect, names=model.names, outputs=len(model.names))
    *_, head = model.model.get_submodule("model").children()
    layers = tuple(f"model.{index}" for index in cast(Any, head).f)  # the numbers of the layers that it reads
    return Adapter(detect, model.model, layers, model.names, len(model.names))


def load_ultralytics(weights: Path, device: torch.device) -> Adapter:
    os.environ.setdefault("YOLO_AUTOINSTALL", "false")  # else it installs the packages that a checkpoint names
    try:
        from ultralytics import YOLO
    except ImportError as error:
        raise UqdetError(f"Ultralytics cannot be imported ({error}). Run `pip install ultralytics`.") from None
    # It rewrites some file names, and then downloads the published model of the new name.
    with tempfile.TemporaryDirectory() as folder:
        return _of_ultralytics(YOLO(shutil.copyfile(weights, Path(folder, "weights.pt"))), device)
