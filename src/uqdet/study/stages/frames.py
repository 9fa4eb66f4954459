"""The reader of frames that the stages share. It imports no label reader, so an edit to one retrains nothing."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from uqdet.core.params import Params
from uqdet.io.images.reader import FrameReader
from uqdet.io.images.source import local_path
from uqdet.study.stages.paths import SYNTHETIC

ReadFrame = Callable[[str, str], np.ndarray]
"""From a frame's `source` and `file` to its pixels."""


def frame_reader(params: Params) -> FrameReader:
    return FrameReader(sources(params, "images"))


def sources(params: Params, content: Literal["images", "labels"]) -> dict[str, Path]:
    """Find where the `main` data set lies, and the `shifted` one if there is a second."""
    if params.get("data.source", str) == "synthetic":
        found = {"main": (SYNTHETIC / f"{content}.zip").absolute()}
    else:
        found = {"main": local_path(params.get(f"data.{content}", str))}
    if params.get(f"data.shifted.{content}", object):
        found["shifted"] = local_path(params.get(f"data.shifted.{content}", str))
    return found
