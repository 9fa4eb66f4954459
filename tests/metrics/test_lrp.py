"""LRP, LaECE₀ and LaACE₀."""

import numpy as np
import pytest

from tests.analysis.cases import box, split_of
from tests.metrics.scenes import scene
from uqdet.analysis.literature import errors_at, fit_thresholds, optimal_errors
from uqdet.tables.labels import ANY_CLASS

KEEP_ALL = np.full(2, np.nan)
# From fiveai/detection_calibration at bf59c92, on scene(1), with thresholds from scene(2) and no calibrator.
OPTIMAL = {
    "": (0.644865230, 0.162596817, 0.144444444, 0.401973684),
    "car": (0.627655285, 0.185834147, 0.333333333, 0.157894737, 0.222047291),
    "bus": (0.558514319, 0.181149230, 0.1, 0.25, 0.409995770),
    "bike": (0.393291317, 0.120807073, 0.0, 0.2, 0.513993421),
    "cart": (1.0, np.nan, np.nan, 1.0, np.nan),
}
AT_THRESHOLDS = {
    0.5: {"lrp": 0.734913700, "lrp_loc": 0.162731250, "lrp_fp": 0.176548090, "lrp_fn": 0.515131579},
    0.0: {"lrp0": 0.684922434, "lrp0_loc": 0.272206626, "lrp0_fp": 0.130050505, "lrp0_fn": 0.4625}
    | {"laece0": 0.200337383, "laace0": 0.258760619},
}


def values(scores, *metrics, group=""):
    return [scores[metric, group].value for metric in metrics]


@pytest.mark.parametrize("group", OPTIMAL)
def test_olrp_its_parts_and_its_thresholds_equal_fiveais(group):
    metrics = ("olrp", "olrp_loc", "olrp_fp", "olrp_fn", "olrp_threshold")[: len(OPTIMAL[group])]
    found = values(optimal_errors(scene(1).split()), *metrics, group=group)
    assert found == pytest.approx(OPTIMAL[group], abs=1e-8, nan_ok=True)


@pytest.mark.parametrize("tau", AT_THRESHOLDS)
def test_errors_at_fitted_thresholds_equal_fiveais(tau):
    val = scene(2).split()
    thresholds = fit_thresholds([val.select(val.images[::2]), val.select(val.images[1::2])], tau)
    assert thresholds == pytest.approx([0.236048528, 0.389045745, 0.674754814, np.nan, np.nan], nan_ok=True)
    found = values(errors_at(scene(1).split(), thresholds, tau), *AT_THRESHOLDS[tau])
    assert found == pytest.approx(list(AT_THRESHOLDS[tau].values()), abs=1e-8)


def test_a_threshold_cannot_part_equal_scores():
    split = split_of([("a", "car", box(0))], [("a", "car", box(0), 0.8), ("a", "car", box(1), 0.8)])
    assert values(optimal_errors(split), "olrp", "olrp_fp", "olrp_threshold", group="car") == [0.5, 0.5, 0.8]


def test_only_a_hundred_detections_of_a_class_count_in_a_frame():
    wrong = [("a", "car", box(1 + place), 0.9) for place in range(100)]
    split = split_of([("a", "car", box(0))], [("a", "car", box(0), 0.5), *wrong])
    assert values(optimal_errors(split), "olrp", "olrp_fn") == [1, 1]


def test_at_an_iou_of_zero_a_stray_detection_takes_the_object_from_a_good_one():
    split = split_of([("a", "car", box(0))], [("a", "car", box(1), 0.9), ("a", "car", box(0), 0.5)])
    found = values(errors_at(split, KEEP_ALL, 0), "lrp0_loc", "lrp0_fp", "laace0")
    assert found == pytest.approx([1, 0.5, (0.9 + 0.5) / 2])


def test_a_score_on_a_bins_edge_lies_in_the_lower_bin():
    objects = [("a", "car", box(0))]
    split = split_of(objects, [("a", "car", box(0), 0.2), ("b", "car", box(0), 0.19)])
    assert values(errors_at(split, KEEP_ALL, 0), "laece0") == pytest.approx([0.5 - 0.195])


@pytest.mark.parametrize(
    ("region", "laece0", "laace0"),
    [(("car", box(5)), 0.1, 0.3), ((ANY_CLASS, box(1)), 0.1, 0.1), ((ANY_CLASS, box(5)), 0.3, 0.3)],
    ids=["a crowd elsewhere", "within an ignore region", "an ignore region elsewhere"],
)
def test_what_excuses_a_false_detection_at_an_iou_of_zero(region, laece0, laace0):
    detections = [("a", "car", box(0), 0.9), ("a", "car", box(1), 0.5)]
    split = split_of([("a", "car", box(0))], detections, regions=[("a", *region)])
    assert values(errors_at(split, KEEP_ALL, 0), "laece0", "laace0") == pytest.approx([laece0, laace0])


def test_a_class_without_error_stays_in_the_mean():
    objects = [("a", "car", box(0)), ("a", "bus", box(1))]
    split = split_of(objects, [("a", "car", box(0), 1.0), ("a", "bus", box(1), 0.5)])
    assert values(errors_at(split, KEEP_ALL, 0), "laece0", "laace0") == pytest.approx([0.25, 0.25])


def test_a_class_without_a_threshold_is_named():
    scores = errors_at(scene(1).split(), np.array([0.3, np.nan, 0.3, 0.3, np.nan]), 0)
    assert scores["laece0", ""].note.endswith("no threshold could be fitted, so all detections count: bus")


@pytest.mark.parametrize("tau", [0, 0.5])
def test_without_detections_lrp_is_1_and_without_objects_there_is_none(tau):
    missed, empty = split_of([("a", "car", box(0))], []), split_of([], [("a", "car", box(0), 0.9)])
    name = "lrp" if tau else "lrp0"
    assert values(errors_at(missed, KEEP_ALL, tau), name, f"{name}_fn") == [1, 1]
    assert values(optimal_errors(missed), "olrp", "olrp_fn") == [1, 1]
    for scores in (errors_at(empty, KEEP_ALL, tau), optimal_errors(empty)):
        assert all(not each.known and each.note for each in scores.values())
    assert np.isnan(fit_thresholds([missed, empty], tau)).all()


def test_a_resample_is_the_olrp_of_the_frames_that_it_draws():
    split = scene(1).split()
    weights = dict(zip(split.images, split.resamples.weights[:, 1].astype(int), strict=True))

    def copies(table, *more):
        return [
            (f"{row.image}-{copy}", row.label, (row.x1, row.y1, row.x2, row.y2), *(getattr(row, m) for m in more))
            for row in table.itertuples()
            for copy in range(weights[row.image])
        ]

    crowds = split.labels.boxes[split.labels.boxes["ignore"]]
    drawn = split_of(
        copies(split.objects), copies(split.detections.rows, "score"), classes=split.classes, regions=copies(crowds)
    )
    for key in [("olrp", "car"), ("olrp_loc", "car"), ("olrp_fp", "bus")]:
        assert optimal_errors(split)[key].draws[0] == pytest.approx(optimal_errors(drawn)[key].value)
