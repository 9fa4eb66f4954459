"""ONNX files that Ultralytics or torchvision exported. No other file says how its input is scaled and padded."""

import ast
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from uqdet.core.errors import UqdetError
from uqdet.fusion.candidates import Candidates
from uqdet.fusion.nms import nms
from uqdet.inference.wrapped.canvas import GREY
from uqdet.inference.wrapped.libraries import Adapter

_NMS_IOU = 0.7
"""Ultralytics' default."""
_TORCHVISION = {
    ("tensor(float)", 3): "image",
    ("tensor(float)", 2): "boxes",
    ("tensor(float)", 1): "scores",
    ("tensor(int64)", 1): "labels",
}
"""The input and the outputs of its exports, by type and number of axes. Their names and their order vary."""
_WAY_OUT = "Run it from a function in methods/: see docs/own-detector.md."


def load_onnx(weights: Path, device: torch.device) -> Adapter:
    try:
        import onnxruntime
    except ImportError:
        raise UqdetError("onnxruntime is not installed. Run `pip install onnxruntime`.") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index or 0}))
    session = onnxruntime.InferenceSession(weights, options, providers)
    inputs, outputs, stated = session.get_inputs(), session.get_outputs(), session.get_modelmeta().custom_metadata_map
    if len(inputs) == 1 and stated.get("author") == "Ultralytics":
        return _of_ultralytics(session, stated, weights.name)
    image, *fields = (_TORCHVISION.get((each.type, len(each.shape)), "") for each in (*inputs, *outputs[:3]))
    if image == "image" and inputs[0].shape[0] == 3 and sorted(fields) == ["boxes", "labels", "scores"]:
        return _of_torchvision(session, fields)
    raise UqdetError(
        f"{weights.name} takes {_shapes(inputs)} and gives {_shapes(outputs)}. It is no export of Ultralytics or "
        f"torchvision, so it does not say how to prepare an image and read the boxes. {_WAY_OUT}"
    )


def _of_ultralytics(session: Any, stated: dict[str, str], name: str) -> Adapter:
    """Adapt a YOLO, which gives `(4 + classes, anchors)` with centres and sizes, or `(most, 6)` detections."""
    names, size, arguments = (ast.literal_eval(stated.get(key, "{}")) for key in ("names", "imgsz", "args"))
    given, head = session.get_inputs()[0], stated.get("head", stated.get("description", ""))
    is_finished = stated.get("end2end") == "True" or bool(arguments.get("nms"))
    if stated.get("task") not in ("detect", "segment", "pose") or "RTDETR" in head.upper().replace("-", ""):
        raise UqdetError(f"{name} is no YOLO detector of upright boxes. {_WAY_OUT}")
    if given.shape[1] != 3 or given.type not in ("tensor(float)", "tensor(float16)"):
        raise UqdetError(f"{name} takes {_shapes([given])}, and no RGB image of floats. {_WAY_OUT}")
    batch = given.shape[0] if isinstance(given.shape[0], int) else 1
    stride = None if isinstance(given.shape[2], int) else int(stated["stride"])

    def detect(pixels: np.ndarray, min_score: float, most: int) -> Any:
        image, offset, factor = _letterboxed(pixels, size, stride)
        images = image[None].repeat(batch, axis=0).astype(np.float16 if "16" in given.type else np.float32)
        rows = session.run(None, {given.name: images})[0][0].astype(np.float32)
        if is_finished:
            boxes, scores, labels = rows[:, :4], rows[:, 4], rows[:, 5].astype(int)
        else:
            boxes, scores, labels = _suppressed(rows[: 4 + len(names)].T, min_score, most)
        return {"boxes": (boxes - offset) / factor, "scores": scores, "labels": labels}

    # Rows of width 6 do not show which kind they are, and older exports do not say.
    last = session.get_outputs()[0].shape[-1]
    if isinstance(last, int) and not is_finished and last == 6:
        raise UqdetError(f"{name} gives rows of 6 numbers, and does not say that NMS made them. Export it again.")
    return Adapter(detect, names=names, outputs=len(names), has_own_cut=is_finished)


def _suppressed(rows: np.ndarray, min_score: float, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run NMS on a YOLO's anchors. As in Ultralytics, an anchor has only its best class."""
    centre, half, scores = rows[:, :2], rows[:, 2:4] / 2, rows[:, 4:]
    best = scores * (np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True))
    anchors = Candidates(np.arange(len(rows)), np.hstack([centre - half, centre + half]), best)
    kept, labels = nms(anchors, min_score, _NMS_IOU, most)
    return kept.boxes, kept.scores.max(axis=1), labels


def _of_torchvision(session: Any, keys: list[str]) -> Adapter:
    """Adapt an export of torchvision, which prepares the image itself and returns detections in its pixels."""
    given = session.get_inputs()[0]
    size = given.shape[1:] if all(isinstance(side, int) for side in given.shape) else None

    def detect(pixels: np.ndarray, min_score: float, most: int) -> Any:
        image, offset, factor = _letterboxed(pixels, size or pixels.shape[:2])
        found = dict(zip(keys, session.run(None, {given.name: image}), strict=False))
        return found | {"boxes": (found["boxes"] - offset) / factor}

    return Adapter(detect, has_background=None, has_own_cut=True)


def _letterboxed(pixels: np.ndarray, size: Any, stride: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`(3, height, width)` from 0 to 1, centred in grey; and the offset and the factor that this gives a box's corners.

    `size` is a height and a width. With `stride`, it is padded only to a multiple of that.
    """
    own = np.array(pixels.shape[:2])
    inner = np.maximum(np.round(own * (size / own).min()), 1).astype(int)
    spare = (size - inner) % stride if stride else size - inner
    (top, left), (bottom, right) = spare // 2, spare - spare // 2
    # Without antialiasing, as in OpenCV.
    image = F.interpolate(torch.from_numpy(pixels).permute(2, 0, 1)[None].float(), inner.tolist(), mode="bilinear")
    image = F.pad(image[0].round(), [left, right, top, bottom], value=GREY) / 255
    return image.contiguous().numpy(), np.tile([left, top], 2), np.tile((inner / own)[::-1], 2)


def _shapes(values: Any) -> str:
    return ", ".join(f"{each.name} {tuple(each.shape)}" for each in values)
