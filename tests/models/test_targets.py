import torch

from tests.training.frames import spec, squares
from uqdet.models.retinanet.losses import IGNORE_REGION, assign

# Against the box (0, 0, 10, 10) these have an IoU of 1, 0.5, 0.45, 0.2 and 0.
ANCHORS = torch.tensor([[0, 0, 10, 10], [0, 0, 10, 5], [0, 0, 10, 4.5], [0, 0, 10, 2], [50, 50, 60, 60]])


def assigned(boxes, classes, best_anchor=False):
    return assign(ANCHORS, torch.tensor(boxes).float().view(-1, 4), torch.tensor(classes).long(), 0.5, 0.4, best_anchor)


def test_anchors_between_the_thresholds_count_neither_way():
    targets = assigned([[0, 0, 10, 10]], [3])
    assert targets.positives.tolist() == [0, 1]
    assert targets.classes.tolist() == [3, 3]
    assert targets.counted.tolist() == [True, True, False, True, True]


def test_an_uncovered_object_is_reported_and_gets_an_anchor_only_on_request():
    small = [[52, 52, 55, 55]]
    assert assigned(small, [1]).positives.tolist() == []
    targets = assigned(small, [1], best_anchor=True)
    assert (targets.positives.tolist(), targets.covered.tolist()) == ([4], [False])


def test_an_ignore_region_is_not_background():
    targets = assigned([[40, 40, 90, 90]], [IGNORE_REGION])
    assert targets.counted.tolist() == [True, True, True, True, False]
    assert len(targets.positives) == 0


def test_a_frame_without_objects_is_all_background():
    assert assigned([], []).counted.all()


def test_a_flipped_box_stays_on_its_object():
    sample = squares(spec()).load(1, flip=True)
    rows, columns = (sample.image[..., 0] > 128).nonzero().T
    assert sample.boxes.tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
