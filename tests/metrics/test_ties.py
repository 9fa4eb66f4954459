import numpy as np

from uqdet.metrics.error_kinds import best_of_each
from uqdet.metrics.matching import Boxes, find_overlaps


def test_pairs_go_by_score_then_detection_then_overlap_then_the_later_object():
    rng = np.random.default_rng(0)
    starts, score = rng.integers(3, size=(2, 60, 2)), rng.integers(3, size=60) / 2
    detections, objects = (Boxes(np.hstack([each, each + 4.0]), rng.integers(4, size=60)) for each in starts)
    found = find_overlaps(detections, score, objects, 0)
    keys = list(zip(-score[found.detection], found.detection, -found.iou, -found.object, strict=True))
    assert len(keys) == (detections.key[:, None] == objects.key).sum()
    assert keys == sorted(keys)


def test_the_best_of_a_group_is_the_first_of_its_highest_values():
    group, value = np.array([5, 2, 5, 2, 5, 0]), np.array([1, -np.inf, 3, -np.inf, 3, 0])
    assert best_of_each(group, value).tolist() == [5, 1, 2]
    assert best_of_each(group[:0], value[:0]).tolist() == []
