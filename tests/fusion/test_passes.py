"""Merged passes have the spread that they were drawn with."""

import numpy as np
import pytest

from uqdet.fusion.candidates import Candidates, Fused
from uqdet.fusion.passes import ABSENT, cluster, merge_views

BOX = [10.0, 10.0, 50.0, 30.0]


def view(boxes, scores, label=None, **variances):
    boxes, scores = np.array(boxes, float).reshape(-1, 4), np.array(scores, float)
    label = np.zeros(len(boxes), int) if label is None else np.array(label)
    by_class = np.eye(2)[label] * scores[:, None]
    stated = {name: np.full((len(boxes), 4), value) for name, value in variances.items()}
    return Fused(Candidates(np.arange(len(boxes)), boxes, by_class, **stated), label)


def merged(*views, min_score=0.05, max_detections=100):
    return merge_views(views, min_score, 0.5, max_detections)


def test_a_pass_that_missed_the_object_counts_as_zero_and_has_no_say_in_the_box():
    found, _ = merged(view(BOX, [0.9]), view(np.add(BOX, [2, 0, 0, 0]), [0.6]), view([], []))
    np.testing.assert_allclose(found.scores[:, 0], [0.5])
    np.testing.assert_allclose(found.score_variance[:, 0], [np.var([0.9, 0.6, 0], ddof=1)])
    np.testing.assert_allclose(found.boxes, [[11, 10, 50, 30]])
    np.testing.assert_allclose(found.epistemic, [[2, 0, 0, 0]])


def test_a_box_that_one_pass_found_is_not_called_certain():
    found, _ = merged(view(BOX, [0.8]), view([], []))
    np.testing.assert_allclose(np.sqrt(found.epistemic), [np.array([20, 10, 20, 10]) / np.sqrt(12)])


def test_what_the_passes_state_themselves_is_kept():
    first, second = view(BOX, [0.9], aleatoric=1, epistemic=2), view(np.add(BOX, 2), [0.9], aleatoric=3, epistemic=4)
    found, _ = merged(first, second)
    np.testing.assert_allclose(found.aleatoric, [[2] * 4])
    np.testing.assert_allclose(found.epistemic, [[2 + 3] * 4])


def test_classes_stay_apart_and_the_limits_apply_to_the_means():
    views = view([BOX, BOX], [0.9, 0.3], [0, 1]), view(BOX, [0.7], [0])
    assert list(merged(*views).label) == [0, 1]
    assert list(merged(*views, min_score=0.2).label) == [0]
    assert list(merged(*views, max_detections=1).label) == [0]
    assert len(merged(view([], []), view([], [])).label) == 0


def test_a_weak_duplicate_does_not_take_the_place_of_the_objects_own_box():
    found, _ = merged(view(BOX, [0.9]), view([BOX, np.add(BOX, 1)], [0.06, 0.8]), min_score=0.01)
    np.testing.assert_allclose(found.scores[:, 0], [0.85, 0.03])


def test_every_box_joins_one_cluster_with_at_most_one_box_of_each_pass():
    rng = np.random.default_rng(0)
    boxes = np.array(BOX) + rng.normal(0, 4, (200, 4))
    label, source = rng.integers(2, size=200), rng.integers(5, size=200)
    members = cluster(boxes, label, rng.random(200), source, 5, 0.5)
    assert sorted(members[members != ABSENT]) == list(range(200))
    for line in members:
        rows = line[line != ABSENT]
        assert len(set(source[rows])) == len(rows) and len(set(label[rows])) == 1


@pytest.mark.parametrize("part", ["aleatoric", "epistemic"])
def test_mirroring_swaps_left_and_right(part):
    own = Candidates(np.zeros(1), np.array([BOX]), np.ones((1, 1)), **{part: np.array([[1.0, 2, 3, 4]])}).mirrored(100)
    assert own.boxes.tolist() == [[50, 10, 90, 30]]
    assert getattr(own, part).tolist() == [[3, 2, 1, 4]]
