"""One frame's boxes from other libraries' objects, which are known by their attributes and never imported."""

from typing import Any

import numpy as np


def is_frame_object(output: object) -> bool:
    """Whether it is supervision's `Detections`, or Ultralytics' `Results`, `Boxes` or `OBB`."""
    return is_ultralytics(output) or (hasattr(output, "xyxy") and hasattr(output, "class_id"))


def is_ultralytics(output: object) -> bool:
    return hasattr(output, "orig_shape")


def frame_arrays(output: Any) -> dict[str, Any] | None:
    """The boxes and other fields of such an object as arrays, by name. None for any other object.

    `boxes` is `(n, 4)` x1, y1, x2, y2, around the box if that is rotated. `scores`, `labels` (class ids), `names` (of
    the classes) and `track_id` are `(n,)`. `image` is the path that the library gives, and `size` is width and height.
    """
    if not is_frame_object(output):
        return None
    fields = _of_ultralytics(output) if is_ultralytics(output) else _of_supervision(output)
    return {name: value for name, value in fields.items() if value is not None}


def _of_supervision(found: Any) -> dict[str, Any]:
    names = getattr(found, "data", {}).get("class_name")
    fields = {"boxes": found.xyxy, "scores": found.confidence, "labels": found.class_id, "track_id": found.tracker_id}
    if not len(found.xyxy):
        fields |= {"scores": np.empty(0), "labels": np.empty(0, int)}
    elif found.class_id is None:
        fields["labels"] = names
    return fields | {"names": None if names is None else np.asarray(names, object)}


def _of_ultralytics(result: Any) -> dict[str, Any]:
    found = result if hasattr(result, "xyxy") else getattr(result, "obb" if result.boxes is None else "boxes", None)
    if found is None:  # a classifier's result
        return {}
    # One copy from the device, in place of one for each field. A row ends in track id, confidence and class.
    rows = _on_cpu(found.data)
    is_upright, labels = not hasattr(found, "xywhr"), rows[:, -1].astype(int)
    names = getattr(result, "names", None)
    return {
        "boxes": rows[:, :4] if is_upright else _on_cpu(found.xyxy),
        "scores": rows[:, -2],
        "labels": labels,
        "names": np.array([names[label] for label in labels.tolist()], object) if names else None,
        "track_id": rows[:, -3] if found.is_track else None,
        "image": getattr(result, "path", None),
        "size": tuple(result.orig_shape[1::-1]),
    }


def _on_cpu(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values, float)
