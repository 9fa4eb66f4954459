import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.analysis.cases import box, crowded_split, pycocotools_evaluation, split_of
from uqdet.core.boxes import iou
from uqdet.core.errors import UqdetError
from uqdet.metrics import matching
from uqdet.metrics.matched import MatchedDetections

# Small whole numbers make ties, touching boxes and empty boxes common.
boxes = st.tuples(*[st.integers(0, 4)] * 4).map(lambda n: (n[0], n[1], n[0] + n[2], n[1] + n[3]))
placed = (st.sampled_from("ab"), st.sampled_from(["car", "bus"]), boxes)
scenes = st.builds(
    split_of,
    st.lists(st.tuples(*placed), max_size=12),
    st.lists(st.tuples(*placed, st.sampled_from([0.1, 0.5, 0.9])), max_size=16),
    st.just(["a", "b"]),
)


@settings(max_examples=60)
@given(scenes, st.sampled_from([0.1, 0.5]))
def test_a_match_is_one_to_one_and_no_free_object_was_passed_over(split, threshold):
    match = split.match_at(threshold)
    same = (split.frame[:, None] == split.object_frame) & (split.label[:, None] == split.object_label)
    overlap = iou(split.boxes, split.object_boxes) * same
    rows, taken = np.flatnonzero(match.correct), match.object[match.correct]
    assert len(set(taken)) == len(taken)
    assert match.iou[rows] == pytest.approx(overlap[rows, taken])
    assert (match.iou[rows] >= threshold).all()
    for row, score in enumerate(split.score):
        better = np.flatnonzero((overlap[row] >= threshold) & (overlap[row] > match.iou[row] + 1e-12))
        assert set(better) <= set(match.object[split.score >= score])


@settings(max_examples=40)
@given(scenes)
def test_dropping_low_scores_leaves_the_other_matches_alone(split):
    high = split.score >= 0.5
    fewer = MatchedDetections("test", split.detections[high], split.labels, split.statistics)
    assert fewer.match.object.tolist() == split.match.object[high].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_matches_and_ignored_detections_equal_pycocotools(seed, monkeypatch):
    monkeypatch.setattr(matching, "_PAIRS_AT_ONCE", 7)
    split = crowded_split(seed)
    evaluation = pycocotools_evaluation(split)
    for index in (5, 0):
        match = split.match_at(evaluation.params.iouThrs[index])
        for image in filter(None, evaluation.evalImgs):
            if image["aRng"] == evaluation.params.areaRng[0]:
                rows, ignored = np.array(image["dtIds"], int) - 1, image["dtIgnore"][index].astype(bool)
                assert match.ignored[rows].tolist() == ignored.tolist()
                assert match.object[rows].tolist() == np.where(ignored, -1, image["dtMatches"][index] - 1).tolist()
    assert match.ignored.any() and match.correct.any()


def test_the_match_table_puts_each_object_beside_its_detection():
    table = split_of([("a", "car", box(1))], [("a", "car", box(0), 0.9), ("a", "car", box(1, 8), 0.8)]).match_table()
    assert table["correct"].tolist() == [False, True]
    assert table["iou"].tolist() == pytest.approx([0, 0.64])
    assert table["true_x2"].tolist() == pytest.approx([np.nan, 1010], nan_ok=True)


def test_unknown_classes_and_frames_are_named():
    with pytest.raises(UqdetError, match="no class: 'tram'"):
        split_of([], [("a", "tram", box(0), 0.9)]).match_at(0.5)
    split = split_of([("a", "car", box(0))], [("b", "car", box(0), 0.9)])
    with pytest.raises(UqdetError, match="lack the frame: 'b'"):
        MatchedDetections("test", split.detections, split.labels.select(["a"]), split.statistics)
