import math

import pandas as pd
import pytest

from uqdet.analysis.review.frame_ranking import rank_frames
from uqdet.tables.detections import Detections
from uqdet.tables.provenance import Provenance

LN2 = math.log(2)


def detections(**columns):
    frames = pd.DataFrame({"image": ["empty", "noisy", "disputed"]})
    return Detections(pd.DataFrame(columns), frames, Provenance(name="x", title="x", classes=("car",)))


def test_passes_that_disagree_outrank_passes_that_agree_on_a_half():
    # Every pass says 0.5 on `noisy`. On `disputed`, half say 0 and half say 1.
    ranked = rank_frames(
        detections(
            image=["noisy", "noisy", "disputed"], score=0.5, score_var=[0, 0, 0.25], expected_entropy=[LN2, LN2, 0]
        )
    )
    assert list(ranked["image"]) == ["disputed", "noisy", "empty"]
    assert list(ranked["mutual_information"]) == pytest.approx([LN2, 0, 0])
    assert list(ranked["detections"]) == [1, 2, 0]


def test_without_dropout_entropy_sets_the_order():
    ranked = rank_frames(detections(image=["noisy", "noisy", "disputed", "disputed"], score=[0.5, 0.5, 0.5, 1.0]))
    assert list(ranked["image"]) == ["noisy", "disputed", "empty"]
    assert list(ranked["entropy"]) == pytest.approx([2 * LN2, LN2, 0])
    assert ranked["mutual_information"].isna().all()


def test_frames_are_listed_when_nothing_is_detected():
    ranked = rank_frames(detections(image=[], score=[]))
    assert ranked[["image", "entropy"]].values.tolist() == [["disputed", 0], ["empty", 0], ["noisy", 0]]
