import numpy as np
import pytest

from uqdet.core.covariance import to_matrices, to_rows
from uqdet.fusion.candidates import Candidates
from uqdet.fusion.fusions import clusters_around, fusion
from uqdet.fusion.nms import nms

BOXES = np.array([[0, 0, 100, 100], [4, 0, 104, 100], [2, 6, 102, 106], [25, 0, 125, 100], [300, 0, 360, 60]], float)
SCORES = np.array([[0.9, 0], [0.6, 0], [0.01, 0.5], [0.7, 0], [0.4, 0]])
"""The first two are one car. The third is of another class, and the fourth lies outside the cluster."""


def fuse(name, boxes=BOXES, scores=SCORES, **variances):
    candidates = Candidates(np.arange(len(boxes)), boxes, scores, **variances)
    centres = nms(candidates, 0.05, 0.5, 100)
    return fusion[name].value(centres, candidates, clusters_around(centres, candidates, 0.05, 0.7), 0.7).candidates


def test_a_cluster_gives_its_mean_and_adds_its_spread():
    found = fuse("cluster", aleatoric=np.array([[1.0], [3], [9], [9], [9]]).repeat(4, axis=1))
    assert found.scores.max(axis=1).tolist() == [0.9, 0.5, 0.4]
    assert found.boxes[0].tolist() == [2, 0, 102, 100]
    assert (found.aleatoric[0].tolist(), found.epistemic[0].tolist()) == ([2] * 4, [8, 0, 8, 0])
    assert found.epistemic[2] == pytest.approx((0.3 * 60) ** 2 / 12)


def test_bayesod_weighs_by_precision_and_keeps_the_two_parts_apart():
    ones = np.ones((5, 4))
    found = fuse("bayesod", aleatoric=ones * [[1], [1], [1], [1], [7]], epistemic=ones * [[0], [2], [0], [0], [2]])
    assert found.boxes[0] == pytest.approx([1, 0, 101, 100], abs=1e-3)
    assert (found.aleatoric + found.epistemic)[0] == pytest.approx(1 / (1 + 1 / 3), abs=1e-3)
    assert found.epistemic[0] == pytest.approx(2 / 16, abs=1e-3)
    assert (found.boxes[2], found.aleatoric[2]) == (pytest.approx(BOXES[4]), pytest.approx(7))


def test_bayesod_is_the_product_of_full_gaussians():
    factors = np.random.default_rng(0).normal(size=(5, 4, 4))
    covariance = factors @ factors.transpose(0, 2, 1) + np.eye(4)
    first, second = covariance[:2]
    gain = first @ np.linalg.inv(first + second)  # a Kalman update gives the same by another road
    found = fuse("bayesod", aleatoric=to_rows(covariance))
    assert found.boxes[0] == pytest.approx(BOXES[0] + gain @ (BOXES[1] - BOXES[0]), abs=1e-3)
    assert to_matrices(found.aleatoric)[0] == pytest.approx(first - gain @ first, abs=1e-3)


@pytest.mark.parametrize("name", ["cluster", "bayesod"])
def test_an_image_without_candidates(name):
    assert fuse(name, BOXES[:0], SCORES[:0], aleatoric=np.ones((0, 10))).aleatoric.shape == (0, 10)


def test_mirroring_a_covariance_is_that_of_the_mirrored_boxes():
    rng = np.random.default_rng(0)
    boxes = rng.normal(size=(50, 4)) @ rng.normal(size=(4, 4))
    drawn = Candidates(np.arange(50), boxes, np.ones((50, 1)), aleatoric=to_rows(np.cov(boxes.T))[None]).mirrored(99)
    assert to_matrices(drawn.aleatoric)[0] == pytest.approx(np.cov(drawn.boxes.T))
