import numpy as np
import pytest
from scipy.stats import multivariate_normal

from tests.analysis.cases import split_of
from tests.metrics.scenes import scene
from uqdet.analysis.literature import split_pdq
from uqdet.metrics.heat_map import gaussian_heat_map
from uqdet.metrics.matching import Boxes
from uqdet.metrics.pdq import assign_by_quality
from uqdet.tables.labels import ANY_CLASS

PARTS = ["quality", "spatial", "label", "foreground", "background", "tp", "fp", "fn"]
METRICS = ["pdq", *(f"pdq_{part}" for part in PARTS)]
# From david2611/pdq_evaluation at 08688a7, with --bbox_gt, on scene(1).
THEIRS = {
    ("diagonal", 0): (0.230067, 0.448335, 0.431098, 0.528512, 0.510568, 0.844894, 39, 32, 5),
    ("diagonal", 0.5): (0.249727, 0.499454, 0.465817, 0.613602, 0.535237, 0.814888, 26, 8, 18),
    ("full", 0): (0.228682, 0.445636, 0.427388, 0.528512, 0.507717, 0.843953, 39, 32, 5),
    ("plain", 0): (0.051529, 0.113077, 0.043068, 0.553655, 0.183075, 0.497564, 36, 35, 8),
}
CAR, ELSEWHERE = (10, 10, 30, 30), (100, 100, 120, 120)


def values(split, *metrics, threshold=0):
    scores = split_pdq(split, threshold)
    return [scores[metric].value for metric in metrics]


@pytest.mark.parametrize(("boxes", "threshold"), THEIRS)
def test_pdq_and_its_parts_equal_the_authors(boxes, threshold):
    found = values(scene(1).stating(boxes).split(), *METRICS, threshold=threshold)
    assert found == pytest.approx(THEIRS[boxes, threshold], abs=5e-5)


def test_narrow_sides_and_corners_outside_the_image_score_as_the_authors_do_and_are_counted():
    scores = split_pdq(scene(1, std=(0.05, 1.0)).split(), 0)
    theirs = (0.235892, 0.517652, 0.597455, 0.529941, 0.624728, 0.952382, 36, 35, 8)
    assert [scores[metric].value for metric in METRICS] == pytest.approx(theirs, abs=1e-6)
    assert "right or bottom border" in scores["pdq"].note
    assert "border" not in split_pdq(scene(1, std=(1.5, 5.0)).split(), 0)["pdq"].note


@pytest.mark.parametrize("correlation", [(0, 0), (0.6, -0.3), (-0.99, 0.95), (0, 0.8)])
@pytest.mark.parametrize("box", [(9.3, 8.6, 27.2, 25.9), (0.4, 1.2, 39.0, 12.0)], ids=["inside", "at the border"])
def test_the_heat_map_is_the_chance_that_both_corners_enclose_a_pixel(box, correlation):
    std, size = np.array([1.5, 0.2, 0.9, 2.5]), np.array([40, 36])
    pixel = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1).astype(float)
    first, second = (
        multivariate_normal(box[at : at + 2], np.outer(*[std[at : at + 2]] * 2) * [[1, rho], [rho, 1]])
        for at, rho in zip((0, 2), correlation, strict=True)
    )
    expected = first.cdf(pixel + 1, lower_limit=[0, 0]) * second.cdf(pixel * 0 + size - 1, lower_limit=pixel - 1)

    heat, found = gaussian_heat_map(box, std, correlation, size), np.zeros(size[::-1])
    (left, *_, right), (top, *_, bottom) = columns, rows = heat.columns.astype(int), heat.rows.astype(int)
    found[top:bottom, left:right] = heat.chance.repeat(np.diff(rows), axis=0).repeat(np.diff(columns), axis=1)
    assert np.abs(found - expected)[expected > 0.003].max() < 2e-3  # what the authors' window cuts off
    assert not found[expected < 0.0025].any()


def test_a_perfect_box_has_the_root_of_its_score_and_each_mistake_counts_once():
    objects = [("a", "car", CAR), ("b", "car", CAR)]
    split = split_of(objects, [("a", "car", CAR, 0.64), ("a", "car", ELSEWHERE, 0.1)])
    assert values(split, "pdq", "pdq_spatial", "pdq_fp", "pdq_fn") == pytest.approx([0.8 / 3, 1, 1, 1], abs=1e-4)
    assert values(split, "pdq", threshold=0.64) == pytest.approx([0.8 / 2], abs=1e-4)


@pytest.mark.parametrize(("columns", "label"), [({}, 0.2), ({"score_mean_bus": 0.09}, 0.09)])
def test_a_wrong_class_has_the_detectors_own_score_or_a_share_of_the_rest(columns, label):
    split = split_of([("a", "bus", CAR)], [("a", "car", CAR, 0.6)], classes=("car", "bus", "bike"), **columns)
    assert values(split, "pdq_label") == pytest.approx([label])


def test_the_assignment_has_the_highest_sum_where_a_greedy_one_has_not():
    both, label = Boxes(np.array([CAR, CAR], float), np.zeros(2, int)), np.array([[0.9, 0.8], [0.8, 0.0]])
    assigned = assign_by_quality(both, None, both, lambda row, target: label[row, target], np.array([[50, 50]]))
    assert assigned.object.tolist() == [1, 0]


@pytest.mark.parametrize(("region", "counts"), [("car", [2, 0, 0]), (ANY_CLASS, [1, 0, 0])])
def test_a_crowd_is_an_object_and_an_ignore_region_excuses(region, counts):
    detections = [("a", "car", CAR, 0.9), ("a", "car", ELSEWHERE, 0.9)]
    split = split_of([("a", "car", CAR)], detections, regions=[("a", region, ELSEWHERE)])
    assert values(split, "pdq_tp", "pdq_fp", "pdq_fn") == counts


@pytest.mark.parametrize("variance", [0, 1e-20, 1e12])
def test_extreme_variances_and_boxes_beyond_the_image_give_a_number(variance):
    inside, beyond = (10.5, 10.5, 29.5, 29.5), (2000, 10, 2020, 30)
    columns = {f"box_var_{side}": variance for side in ("left", "top", "right", "bottom")}
    objects = [("a", "car", inside), ("a", "car", beyond)]
    split = split_of(objects, [("a", "car", inside, 1.0), ("a", "car", beyond, 1.0)], **columns)
    assert values(split, "pdq") == pytest.approx([0 if variance > 1 else 1 / 3], abs=1e-4)


def test_without_detections_pdq_is_0_and_without_anything_there_is_none():
    assert values(split_of([("a", "car", CAR)], []), "pdq", "pdq_fn") == [0, 1]
    assert split_pdq(split_of([], [], frames=["a"]), 0)["pdq"].note.startswith("there are no objects")


def test_there_is_no_pdq_without_the_images_size():
    made = scene(1)
    del made.labels["images"][3]["width"], made.labels["images"][3]["height"]
    estimate = split_pdq(made.split(), 0)["pdq"]
    assert not estimate.known and "--image-size" in estimate.note
