"""One image's boxes as a validation loop holds them: a dict, an array, an array per class, or a library's object."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.io.results.jsonrows import stated_covariance
from uqdet.tables.boxes import columns_of, plain
from uqdet.tables.detections import covariance_columns
from uqdet.tables.frame_objects import frame_arrays, is_frame_object
from uqdet.tables.names import identifier

_KEYS = {
    "score": ("scores", "confidence"),
    "label": ("labels", "classes"),
    "ignore": ("iscrowd",),
    "area": ("area",),
    "track_id": ("track_id", "track_ids"),
    "score_var": ("score_var",),
}
"""What a dict may call each column. The second names of the first two are Keras'."""
_TRACKED = [*CORNERS, "track_id", "score", "label"]
_PADDING = (0, -1)


@dataclass(frozen=True)
class Entry:
    columns: dict[str, list[Any]]
    """The corners and `label`, and what else it has: columns of Detections or Labels, and `class_name`."""
    image_id: str | None = None
    path: str | None = None
    """What Ultralytics calls the image. The frames of a video share it."""
    size: tuple[float, float] = (math.nan, math.nan)

    def __len__(self) -> int:
        return len(self.columns["x1"])

    def numbers(self, *names: str) -> np.ndarray:
        """`(boxes, names)`, with NaN for what is no number."""
        try:
            return np.array([self.columns[name] for name in names], float).T.reshape(len(self), len(names))
        except (TypeError, ValueError):
            return np.full((len(self), len(names)), np.nan)


def per_image(given: Any, scored: bool = True) -> Sequence[Any] | None:
    """What each image has, if `given` is a list of that or a padded batch. Otherwise None."""
    if is_frame_object(given):
        return [given]
    if isinstance(given, Mapping):
        return _unbatched(given)
    if len(_shape(given)) == 3 or (len(_shape(given)) in (1, 2) and getattr(given, "dtype", None) == np.dtype(object)):
        given = list(given)
    if not isinstance(given, list | tuple) or not given:
        return None
    # An array without rows does not show what its columns are.
    telling = next((each for each in given if _shape(each)[:1] != (0,)), given[0])
    return given if _is_entry(given[0], scored) and _is_entry(telling, scored) and not _is_coco_array(telling) else None


def entry_of(item: Any, scored: bool) -> Entry:
    """Convert one image's boxes to an Entry, without the rows that only pad a batch. Raises ValueError."""
    if isinstance(item, Entry):
        return item
    if not _is_entry(item, scored):
        raise ValueError(f"it is neither a dict with `boxes` nor an array of {5 + scored} columns")
    if (fields := frame_arrays(item)) is not None:
        entry = replace(_of_dict(fields, scored), path=fields.get("image"), size=fields.get("size", Entry.size))
        return replace(entry, columns=entry.columns | {"class_name": plain(fields.get("names", [None] * len(entry)))})
    if isinstance(item, Mapping):
        return _without_padding(_of_dict(item, scored))
    if scored and _is_per_class(item):
        rows = [[*row, label] for label, own in enumerate(item) for row in plain(own)]
    else:
        rows = plain(item)
    names = [*CORNERS, "score", "label"] if scored else [*CORNERS, "label"]
    if rows and len(rows[0]) == len(_TRACKED):
        if not _is_tracked(np.array(rows, float)):
            raise ValueError(
                "its 7 columns are not x1, y1, x2, y2, track id, score, class. Give six columns: x1, y1, x2, y2, "
                "score, class"
            )
        names = _TRACKED
    return _without_padding(Entry({name: [row[column] for row in rows] for column, name in enumerate(names)}))


def _shape(item: object) -> tuple[int, ...]:
    return tuple(getattr(item, "shape", ()))


def _is_entry(item: Any, scored: bool) -> bool:
    if isinstance(item, Mapping):
        return "boxes" in item and len(_shape(item["boxes"])) < 3
    if isinstance(item, pd.DataFrame | Entry):
        return isinstance(item, Entry)
    widths = [(6,), (7,)] if scored else [(5,)]
    shape = _shape(item)
    return shape == (0,) or shape[1:] in widths or is_frame_object(item) or (scored and _is_per_class(item))


def _is_per_class(item: Any) -> bool:
    """Whether it holds an array of x1, y1, x2, y2, score for each class, as in mmdetection 2 and cleanlab."""
    is_nested = len(_shape(item)) == 3 or (isinstance(item, np.ndarray) and item.dtype == object and item.ndim == 1)
    shapes = [_shape(each) for each in item] if is_nested or isinstance(item, list | tuple) else []
    return any(shape[1:] == (5,) for shape in shapes) and all(shape[1:] == (5,) or shape == (0,) for shape in shapes)


def _is_tracked(rows: np.ndarray) -> bool:
    return bool((np.nan_to_num(rows[:, 4]) % 1 == 0).all())


def _is_coco_array(item: Any) -> bool:
    """Whether seven columns are pycocotools' array of all images: image_id, x, y, width, height, score, class."""
    if isinstance(item, Mapping) or _shape(item)[1:] != (7,):
        return False
    rows = np.array(plain(item), float).reshape(-1, 7)
    are_corners = (rows[:, 2:4] >= rows[:, :2]).all()
    return bool((rows[:, 0] % 1 == 0).all() and not (len(rows) and are_corners and _is_tracked(rows)))


def _unbatched(batch: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """Split a dict whose `boxes` are `(images, rows, 4)` into a dict for each image. None for any other dict."""
    shape = _shape(batch.get("boxes"))
    if len(shape) != 3:
        return None
    own = {key: value for key, value in batch.items() if _shape(value)[:1] == shape[:1] or isinstance(value, list)}
    own = {key: value for key, value in own.items() if len(value) == shape[0]}
    return [{key: value[position] for key, value in own.items()} for position in range(shape[0])]


def _of_dict(item: Mapping[str, Any], scored: bool) -> Entry:
    needed, optional = (["score", "label"], ["score_var"]) if scored else (["label"], ["ignore", "area"])
    wanted = dict(_keys_in(item, needed, [*optional, "track_id"]))
    own = columns_of(item.get("boxes"), {key: item.get(key) for key in wanted})
    own |= _box_spreads(item, len(own["x1"])) if scored else {}
    count = None if item.get("num_detections") is None else int(_single(item["num_detections"]))
    image_id = None if item.get("image_id") is None else identifier(_single(item["image_id"]), "image_id")
    return Entry({wanted.get(key, key): values[:count] for key, values in own.items()}, image_id)


def _box_spreads(item: Mapping[str, Any], count: int) -> dict[str, list[Any]]:
    """The columns of the box variance, from `bbox_std`, `bbox_covar` and `bbox_family` as in COCO results."""
    std, matrices = _array(item, "bbox_std", (count, 4)), _array(item, "bbox_covar", (count, 4, 4))
    if not count or (std is None and matrices is None):
        return {}
    if std is not None and (std < 0).any():
        raise ValueError("bbox_std is negative; it must be a standard deviation in pixels, not its logarithm")
    rows = np.full((count, 4), np.nan) if std is None else std**2
    rows = rows if matrices is None else stated_covariance(rows, matrices)
    family = np.broadcast_to(np.array(item.get("bbox_family"), object), count).tolist()
    return dict(zip(covariance_columns("box"), rows.T.tolist(), strict=False)) | {"bbox_family": family}


def _array(item: Mapping[str, Any], key: str, shape: tuple[int, ...]) -> np.ndarray | None:
    if item.get(key) is None:
        return None
    try:
        return np.array(plain(item[key]), float).reshape(shape)
    except (TypeError, ValueError):
        raise ValueError(f"`{key}` must be numbers of the shape {shape}") from None


def _keys_in(item: Mapping[str, Any], needed: list[str], optional: list[str]) -> Iterator[tuple[str, str]]:
    """Each column's key in the dict, and its name."""
    for name in (*needed, *optional):
        key = next((key for key in _KEYS[name] if item.get(key) is not None), None)
        if key or name in needed:
            yield key or _KEYS[name][0], name


def _single(value: Any) -> Any:
    return next(iter(np.ravel(plain(value)).tolist()), None)


def _without_padding(entry: Entry) -> Entry:
    """Drop the rows of 0 or -1 that fill up a batch. Some tools set only the class, to -1, and a score of 0."""
    boxes = entry.numbers(*CORNERS)
    is_padding = np.isin(boxes[:, 0], _PADDING) & (boxes == boxes[:, :1]).all(axis=1)
    has_no_class = np.array([label == -1 for label in entry.columns["label"]], bool)
    if "score" in entry.columns:
        is_padding = (is_padding | has_no_class) & np.isin(entry.numbers("score")[:, 0], _PADDING)
    else:  # targets may have been resized with their padding
        is_padding |= has_no_class & (boxes[:, :2] == boxes[:, 2:]).all(axis=1)
    if not is_padding.any():
        return entry
    kept = np.flatnonzero(~is_padding).tolist()
    return replace(entry, columns={name: [values[row] for row in kept] for name, values in entry.columns.items()})
