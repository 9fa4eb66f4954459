"""Training data that lives in memory."""

import numpy as np
import pandas as pd

from tests.models.models import small_spec
from uqdet.models.params import RetinaNetParams
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.tables.labels import Labels
from uqdet.training.samples import SampleSource

MODEL = RetinaNetParams(
    depth=10, width=8, pyramid_channels=8, smallest_anchor=16, anchor_scales=1, shorter_side=32, longer_side=64
)


def spec(**changes):
    return small_spec(model=MODEL, **changes)


class Squares:
    """Frame i is 32 x 64 and dark, with a bright 16 px square that starts at column 4 i."""

    def read(self, source, file):
        pixels = np.full((32, 64, 3), 20, np.uint8)
        pixels[4:20, 4 * int(file) : 4 * int(file) + 16] = 240
        return pixels


def squares(model_spec, count=8, reader=None, model=None):
    """The last frame has no label."""
    names = [str(index) for index in range(count)]
    left = 4.0 * np.arange(count)
    boxes = pd.DataFrame({"image": names, "label": "car", "x1": left, "y1": 4.0, "x2": left + 16, "y2": 20.0})
    frames = pd.DataFrame({"image": names, "source": "main", "file": names})
    labels = Labels(frames, boxes.assign(ignore=False)[:-1], model_spec.classes)
    return SampleSource(labels, reader or Squares(), model or RetinaNet(model_spec))
