import numpy as np
import pytest
import torch
from torchvision.ops import nms as torchvision_nms

from uqdet.fusion.candidates import Candidates
from uqdet.fusion.nms import nms


@pytest.mark.parametrize("count", [0, 1, 40, 1500])
@pytest.mark.parametrize(("iou", "limit"), [(0.5, 100), (0.5, 10_000), (0.0, 10_000), (1.0, 700)])
def test_it_keeps_what_torchvision_keeps_in_each_class(count, iou, limit):
    rng = np.random.default_rng(count)
    corner = rng.uniform(0, 100, (count, 2))
    boxes = np.hstack([corner, corner + rng.uniform(5, 60, (count, 2))]).astype(np.float32)
    scores = (rng.permutation(3 * count).reshape(count, 3) / max(3 * count, 1)).astype(np.float32)
    kept = [
        (scores[row, label], row, label)
        for label in range(3)
        for row in torchvision_nms(torch.tensor(boxes), torch.tensor(scores[:, label]), iou).tolist()
        if scores[row, label] >= 0.2
    ]
    found, labels = nms(Candidates(np.arange(count), boxes, scores), 0.2, iou, limit)
    assert list(zip(found.origin, labels, strict=True)) == [each[1:] for each in sorted(kept, reverse=True)[:limit]]
    assert np.array_equal(found.boxes, boxes[found.origin])


def test_of_equal_scores_the_first_candidate_wins():
    boxes = np.array([[0, 0, 10, 10], [1, 0, 11, 10]], np.float32)
    assert nms(Candidates(np.arange(2), boxes, np.full((2, 1), 0.5)), 0.1, 0.5, 9).candidates.origin.tolist() == [0]
