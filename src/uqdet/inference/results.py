"""From each frame's fused detections to the Detections table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.fusion.candidates import Fused
from uqdet.inference.frames import Frame
from uqdet.tables.detections import Detections, covariance_columns
from uqdet.tables.provenance import Provenance


def columns_of(fused: Fused, classes: Sequence[str], every_class: bool = True) -> dict[str, np.ndarray]:
    """One frame's columns of `Detections.rows`, without `image`."""
    found, label = fused
    columns = {"label": np.array(classes)[label]} | dict(zip(CORNERS, found.boxes.T, strict=True))
    of_label = {"score": found.scores, "score_var": found.score_variance}
    of_label |= {"expected_entropy": found.expected_entropy, "logit_var": found.logit_variance}
    columns |= {name: values[np.arange(len(label)), label] for name, values in of_label.items() if values is not None}
    for names, values in (
        ([f"score_mean_{name}" for name in classes], found.scores if every_class else None),
        ([f"score_var_{name}" for name in classes], found.score_variance if every_class else None),
        (covariance_columns("aleatoric")[: found.variance_width], found.aleatoric),
        (covariance_columns("epistemic")[: found.variance_width], found.epistemic),
    ):
        if values is not None:
            columns |= dict(zip(names, values.T, strict=True))
    return columns


@dataclass(frozen=True)
class FrameResult:
    """What is kept of a frame once its pixels are gone."""

    name: str
    width: int
    height: int
    brightness: float
    columns: dict[str, np.ndarray]

    @classmethod
    def of(cls, frame: Frame, columns: dict[str, np.ndarray]) -> "FrameResult":
        return cls(frame.name, frame.width, frame.height, frame.brightness, columns)


def to_detections(results: Sequence[FrameResult], provenance: Provenance) -> Detections:
    frames = pd.DataFrame(
        [(result.name, result.width, result.height, result.brightness) for result in results],
        columns=["image", "width", "height", "brightness"],
    )
    if not results:
        numbers = dict.fromkeys(("x1", "y1", "x2", "y2", "score"), np.empty(0, np.float32))
        return Detections(pd.DataFrame({"image": [], "label": []}, dtype="str").assign(**numbers), frames, provenance)
    columns = {name: np.concatenate([result.columns[name] for result in results]) for name in results[0].columns}
    images = np.repeat(frames["image"].to_numpy(), [len(result.columns["score"]) for result in results])
    rows = pd.DataFrame({"image": images} | columns).astype({"image": "str", "label": "str"})
    return Detections(rows, frames, provenance)
