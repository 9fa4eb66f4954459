"""Read the labels, and join each frame to its image."""

from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from uqdet.core.labels import save_labels
from uqdet.datasets.read import read_labels
from uqdet.params.section import Params
from uqdet.stages.frames import frame_reader, sources
from uqdet.stages.paths import PREPARED, RAW


def run(params: Params) -> None:
    labels = read_labels(sources(params, "labels")["main"], params.get("data.classes", list[str]))
    images = pd.read_parquet(RAW / "images.parquet")
    frames = labels.frames.merge(images.assign(image=[PurePosixPath(file).stem for file in images["file"]]))
    reader = frame_reader(params)
    frames[["height", "width"]] = [reader.read("main", file).shape[:2] for file in frames["file"]]
    size = frames.set_index("image").loc[labels.boxes["image"], ["width", "height"] * 2].to_numpy()
    boxes = labels.boxes.copy()
    boxes[["x1", "y1", "x2", "y2"]] = np.clip(boxes[["x1", "y1", "x2", "y2"]].to_numpy(), 0, size)
    boxes = boxes[(boxes["x2"] > boxes["x1"]) & (boxes["y2"] > boxes["y1"])]
    is_synthetic = params.get("data.source", str) == "synthetic"
    prepared = replace(labels, frames=frames, boxes=boxes, kind="synthetic" if is_synthetic else "sample")
    save_labels(prepared, PREPARED / "labels.parquet")
