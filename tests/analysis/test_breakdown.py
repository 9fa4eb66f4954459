import json
import re

import numpy as np
import pandas as pd
import pytest

import uqdet
from tests.analysis.rivals import failures, rivals
from uqdet.analysis.breakdown import breakdown, judge_classes
from uqdet.io.read import read
from uqdet.metrics.error_kinds import OF_DETECTIONS, classify, map_lost
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.params import Statistics

# From tidecv 1.0.1. Each annotation went through `Data.add_ground_truth` (`add_ignore_region` for a crowd) and each
# result through `Data.add_detection`; then `TIDE(pos_threshold=iou).evaluate(labels, results, mode=TIDE.BOX)`.
# The costs, in percent, are those of `get_all_errors()`, and the counts those of the run's `count_errors()`.
# Both are in the order Cls, Loc, Both, Dupe, Bkg, Miss, and the costs go on with FalsePos and FalseNeg.
TIDE = {
    (0.5, None): (
        [2.864527, 5.654193, 1.595773, 0.161737, 5.229083, 5.346962, 17.059958, 11.655503],
        [349, 1325, 623, 155, 2197, 136],
    ),
    (0.75, None): (
        [1.623549, 23.669043, 1.156858, 0, 3.134361, 4.277008, 10.644607, 20.789750],
        [167, 1789, 796, 0, 2197, 147],
    ),
    (0.5, "car"): (
        [2.933220, 5.541429, 1.594278, 0.159557, 5.099602, 5.646541, 16.779208, 12.316722],
        [338, 1244, 601, 146, 2092, 179],
    ),
}
NAMES = {1: "car", 2: "bus"}


@pytest.fixture(scope="module")
def coco200(shared_data):
    return read(shared_data / "coco200/labels.json", shared_data / "coco200/faster_rcnn.json")


@pytest.mark.parametrize(("iou", "without"), TIDE)
def test_the_kinds_of_error_are_tides_on_coco200(coco200, iou, without):
    found = coco200.detections[coco200.detections.rows["label"] != without]
    split = MatchedDetections("test", found, coco200.labels["test"], Statistics(iou=iou, resamples=0, sequences="none"))
    errors, (costs, counts) = classify(split), TIDE[iou, without]
    assert [100 * each.value for each in map_lost(split, errors).values()] == pytest.approx(costs, abs=1e-5)
    assert [*(errors.rows_of(kind).sum() for kind in OF_DETECTIONS), errors.missed.sum()] == counts


def coco(objects, *detectors, frames=1, videos=None):
    """Each frame has the same objects (class, left) and detections (class, left, score), all 100 pixels square."""
    images = [{"id": n, "file_name": f"{n:04d}.jpg", "width": 9000, "height": 200} for n in range(1, frames + 1)]
    if videos:
        images = [each | {"video_id": each["id"] % videos} for each in images]

    def rows(boxes):
        return [
            {"image_id": n, "category_id": label, "bbox": [left, 0, 100, 100]} | ({"score": score[0]} if score else {})
            for n in range(1, frames + 1)
            for label, left, *score in boxes
        ]

    categories = [{"id": number, "name": name} for number, name in NAMES.items()]
    return {"images": images, "categories": categories, "annotations": rows(objects)}, [rows(d) for d in detectors]


def pair_of(labels, detectors):
    reading = read(labels, *detectors)
    statistics = Statistics(resamples=100, sequences="auto" if "video_id" in labels["images"][0] else "none")
    splits = [MatchedDetections("test", found, reading.labels["test"], statistics) for found in reading.results["test"]]
    return breakdown(*splits)


def test_each_error_gets_its_kind_and_each_lost_object_its_cause():
    cars = [(1, left) for left in (0, 1000, 2000, 3000, 4000)]
    first = [(1, 0, 0.9), (1, 1000, 0.8), (1, 2000, 0.7), (1, 3000, 0.6)]
    later = [(1, 0, 0.9), (1, 5, 0.5), (2, 1000, 0.8), (1, 2060, 0.7), (2, 3060, 0.6), (1, 4000, 0.4), (1, 7000, 0.3)]
    pair = pair_of(*coco([*cars, (2, 8000)], [*first, (2, 8000, 0.9)], [*later, (2, 8000, 0.9)]))
    assert [pair.after["errors", kind].value for kind in (*OF_DETECTIONS, "missed")] == [1] * 6
    assert pair.objects[["x1", "change", "score", "error"]].to_numpy().tolist() == [
        [1000, "lost", 0.8, "wrong_class"],
        [2000, "lost", 0.7, "loose_box"],
        [3000, "lost", 0.6, "missed"],
        [4000, "gained", 0.4, "missed"],
    ]
    assert (pair.differences["objects_lost", "car"].value, pair.differences["objects_lost", "bus"].value) == (3, 0)
    # The later's cars are hits at ranks 1 and 4, of five objects.
    assert pair.differences["ap", "car"].value == pytest.approx((1 + 2 / 4) / 5 - 4 / 5)


def test_a_detector_with_no_detection_has_missed_everything():
    labels, (found, _) = coco([(1, 0), (2, 500)], [(1, 0, 0.9), (2, 500, 0.9)], [], frames=12)
    reading = read(labels, found)
    statistics, known = Statistics(resamples=50, sequences="none"), reading.labels["test"]
    both = reading.detections, reading.detections[np.zeros(24, bool)]
    pair = breakdown(*(MatchedDetections("test", each, known, statistics) for each in both))
    assert pair.differences["map", ""].value == -1 and pair.after["errors", "missed"].value == 24
    assert list(judge_classes([pair], 0.95).worse) == ["car", "bus"]
    assert pair.differences["map_lost", "missed"].note.endswith("never finds: car, bus")


@pytest.mark.parametrize(
    ("cars", "frames", "videos", "is_judged"),
    [
        (1, 4, None, True),
        (1, 3, None, False),
        (4, 3, None, False),
        (4, 30, 3, True),
        (1, 30, 3, False),
        (1, 40, 4, True),
    ],
)
def test_a_class_that_is_gone_fails_unless_luck_explains_it(cars, frames, videos, is_judged):
    # By luck, n of n are lost with a chance of at most 1 / 4**n. Each of the two classes may take 1 / 80.
    objects = [(2, 0), *((1, 500 * n) for n in range(1, cars + 1))]
    found = [(*each, 0.9) for each in objects]
    verdicts = judge_classes([pair_of(*coco(objects, found, found[:1], frames=frames, videos=videos))], 0.95)
    assert (list(verdicts.worse), verdicts.gone) == ((["car"], []) if is_judged else ([], ["car"]))
    assert "car" in " ".join(verdicts.lines())


@pytest.mark.parametrize("is_still_named", [False, True])
def test_a_rare_class_that_is_never_named_any_more_fails(is_still_named):
    labels, (first, later) = coco([(2, 0)], [(2, 0, 0.9), (1, 500, 0.3)], [(2, 0, 0.9)], frames=12)
    labels["annotations"].append({"image_id": 1, "category_id": 1, "bbox": [500, 0, 100, 100]})
    verdicts = judge_classes([pair_of(labels, [first, [*later, first[-1]] if is_still_named else later])], 0.95)
    assert (list(verdicts.worse), verdicts.gone) == (([], ["car"]) if is_still_named else (["car"], []))


@pytest.mark.slow
@pytest.mark.parametrize(
    "scene", [{"sequences": 120, "classes": 12}, {"sequences": 12, "length": 10, "classes": 6, "per_sequence": 20}]
)
def test_equal_detectors_seldom_fail_and_a_harmed_class_does(scene):
    # At a true rate of 5%, more than 7 of 60 has a chance of 1%. benchmarks/gate.py has the long run.
    assert sum(any(failures(rivals(seed, **scene, resamples=200))) for seed in range(60)) <= 7
    assert sum("c2" in failures(rivals(seed, **scene, resamples=200, harm=0.8))[1] for seed in range(5)) >= 4


def test_the_classes_intervals_widen_with_the_number_of_comparisons():
    pair = rivals(0, 200, classes=5, harm=0.4, resamples=200)
    assert list(judge_classes([pair], 0.95).worse) == ["c2"]
    assert not judge_classes([pair], 0.95, comparisons=10**30).worse


def test_only_several_detectors_have_a_breakdown_and_a_copy_differs_by_nothing():
    labels, (found,) = coco([(1, 0), (2, 500)], [(1, 0, 0.9), (1, 500, 0.95)], frames=3)
    assert "breakdown" not in uqdet.evaluate(labels, found, analyses=["accuracy"]).tables
    table = uqdet.evaluate(labels, [found, found], analyses=["accuracy"], intervals=False).tables["breakdown"]
    changes = table[table["metric"].str.contains("minus|objects")]
    assert len(changes) > 20 and (changes["value"] == 0).all()


@pytest.mark.slow
def test_losing_every_car_of_coco200_fails_the_gate_though_map_rises(shared_data, command, tmp_path, drawn_once):
    data = shared_data / "coco200"
    labels, results = (json.loads((data / name).read_text()) for name in ("labels.json", "faster_rcnn.json"))
    ids = {each["name"]: each["id"] for each in labels["categories"]}
    gained = {ids["knife"], ids["handbag"]}
    later = [each for each in results if each["category_id"] not in {*gained, ids["car"]}] + [
        {key: each[key] for key in ("image_id", "category_id", "bbox")} | {"score": 0.9}
        for each in labels["annotations"]
        if each["category_id"] in gained
    ]
    (tmp_path / "new.json").write_text(json.dumps(later))
    status, printed, _ = command(
        *("evaluate", "--labels", data / "labels.json", "--images", data / "images.zip", "--out", tmp_path / "out"),
        *("--predictions", data / "faster_rcnn.json", "--predictions", tmp_path / "new.json"),
        *("--fail-if-worse", "map50", "--set", "statistics.resamples=200", "--set", "report.pictures=1"),
    )
    assert status == 1 and "new is worse than faster_rcnn on car. Over all classes: +0.01" in printed
    assert "car: AP fell from 0.580 to 0.000" in printed
    page = (tmp_path / "out/index.html").read_text()
    opening = re.sub("<[^>]*>", "", page[page.index("<h1>") : page.index("<h2")])
    assert "on the class car" in opening and "new is worse on car" in opening  # the verdict, and the advice
    assert "<figcaption>car in " in page
    lost = pd.read_csv(tmp_path / "out/matches/new/test_changed.csv").query("change == 'lost'")
    assert set(lost["label"]) == {"car"}
    assert "map_lost_minus_baseline" in (tmp_path / "out/metrics/breakdown.csv").read_text()
