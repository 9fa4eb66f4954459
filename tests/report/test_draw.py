import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import ImageColor

from uqdet.report.draw import BARS, LABELLED, PREDICTED, draw_detections
from uqdet.tables.detections import Detections, variance_columns
from uqdet.tables.provenance import Provenance

BLACK = np.zeros((120, 180, 3), np.uint8)
ZOOM = 4


def one_box(kind="custom", score=0.9, **variances):
    row = {"image": "a", "label": "car", "x1": 40, "y1": 30, "x2": 130, "y2": 90, "score": score}
    for part, variance in variances.items():
        row |= dict.fromkeys(variance_columns(part), variance)
    provenance = Provenance(name="x", title="x", classes=("car",), data_kind=kind)
    return Detections(pd.DataFrame([row]), pd.DataFrame({"image": ["a"]}), provenance)


def extent(picture, colour):
    """Of a colour within the frame, in the original's pixels."""
    y, x = np.nonzero((np.array(picture)[: ZOOM * len(BLACK)] == ImageColor.getrgb(colour)).all(axis=-1))
    return [x.min() / ZOOM, y.min() / ZOOM, x.max() / ZOOM, y.max() / ZOOM] if len(x) else None


def test_each_kind_of_bar_reaches_one_standard_deviation():
    picture = draw_detections(BLACK, one_box(aleatoric=100.0, epistemic=9.0))
    assert picture.width == ZOOM * 180
    assert extent(picture, BARS["aleatoric"][0]) == pytest.approx([30, 20, 140, 100], abs=0.5)
    assert extent(picture, BARS["epistemic"][0]) == pytest.approx([37, 27, 133, 93], abs=0.5)


def test_low_scores_and_ignore_regions_are_not_drawn():
    truth = pd.DataFrame({"x1": [10, 0], "y1": [20, 0], "x2": [50, 170], "y2": [60, 110], "ignore": [False, True]})
    picture = draw_detections(BLACK, one_box(score=0.2, aleatoric=4.0), truth)
    assert extent(picture, PREDICTED) is None
    assert extent(picture, LABELLED) == pytest.approx([10, 20, 50, 60], abs=0.5)


def test_synthetic_frames_say_so_below_the_frame():
    real, synthetic = (np.array(draw_detections(BLACK, one_box(kind))) for kind in ("sample", "synthetic"))
    assert np.nonzero(real != synthetic)[0].min() >= ZOOM * len(BLACK)


@pytest.mark.parametrize("shape", [(1, 1), (900, 3), (3, 900)])
def test_any_size_can_be_drawn(shape):
    assert max(draw_detections(np.zeros((*shape, 3), np.uint8), one_box("synthetic", box=1.0)).size) >= 720


def test_it_needs_no_matplotlib():
    check = "import sys, uqdet.report.draw; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
