import math
from pathlib import Path

import pandas as pd
import pytest

import uqdet
from uqdet.analysis.review.frame_ranking import rank_frames, varied_frames
from uqdet.tables.detections import Detections
from uqdet.tables.provenance import Provenance

LN2 = math.log(2)
MOT = Path(__file__).parents[3] / "shared/data/mot17/yolox_x.zip"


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


def spread(images):
    """The videos, and the least distance between two frames of one."""
    parts = images.str.rpartition("/")
    return set(parts[0]), parts[2].astype(int).sort_values().groupby(parts[0]).diff().min()


def test_the_frames_to_label_come_from_every_video_and_lie_apart():
    names = [f"{video}/{frame}" for video in "abc" for frame in range(200)]
    rows = pd.DataFrame({"image": names, "score": [0.5] * 200 + [0.8] * 400})
    found = Detections(rows, rows[["image"]], Provenance(name="x", title="x", classes=("car",)))
    ranked = varied_frames(found, "folder")["image"]
    assert ranked[0].startswith("a/") and sorted(ranked) == sorted(names)
    videos, gap = spread(ranked[:9])
    assert videos == set("abc") and gap >= 30 and spread(ranked[:50])[1] >= 8
    assert varied_frames(found, "none").equals(rank_frames(found))


@pytest.mark.slow
@pytest.mark.skipif(not MOT.exists(), reason="needs mot17")
def test_on_mot17_the_top_50_come_from_every_video_and_none_are_neighbours():
    images = uqdet.review(None, MOT)["image"]
    videos, gap = spread(images[:50])
    assert videos == spread(images)[0] and len(videos) > 1 and gap > 1
