from dataclasses import replace

import numpy as np
import pytest

from tests.analysis.cases import box, crowded_split, pycocotools_evaluation, row_of, split_of, value_of
from tests.analysis.simulate import QUICK, simulated_run, simulated_split
from uqdet.analysis.accuracy import accuracy
from uqdet.analysis.matching.average_precision import class_aps, coco_metrics
from uqdet.analysis.matching.run import build_run
from uqdet.analysis.params import Accuracy
from uqdet.metrics.average_precision import average_precision
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.resampling import Resamples

NO_COCO = Accuracy(coco=False)


def test_ap_of_a_worked_case_counts_the_frame_without_detections():
    # Right, wrong, wrong, right, right among four cars: precision 1, then 0.5 and 0.6, which the envelope makes 0.6.
    objects = [("a", "car", box(place)) for place in range(3)] + [("b", "car", box(0))]
    detections = [("a", "car", box(place), 0.9 - 0.1 * rank) for rank, place in enumerate([0, 0, 7, 1, 2])]
    tables = accuracy([build_run(split_of(objects, detections))], NO_COCO, QUICK)
    assert value_of(tables, "map") == pytest.approx((1 + 0.6 + 0.6) / 4)
    assert "no objects: bus" in row_of(tables, "map")["note"]
    assert value_of(tables, "recall") == 0.75
    assert tables.curves["precision_recall"].set_index("recall")["precision"].iloc[[10, 20, 40]].tolist() == [1, 0.6, 0]


@pytest.mark.parametrize("order", [(0, 7), (7, 0)])
def test_the_order_of_tied_scores_does_not_matter(order):
    split = split_of([("a", "car", box(0))], [("a", "car", box(place), 0.5) for place in order])
    assert class_aps(split, split.match)["car"].value == 0.5


def test_all_point_ap_equals_pycocotools_on_a_fine_recall_grid():
    split = crowded_split(0, frames=40)
    precision = pycocotools_evaluation(split, recThrs=np.linspace(0, 1, 20_001)).eval["precision"][0, :, :, 0, -1]
    assert [ap.value for ap in class_aps(split, split.match).values()] == pytest.approx(
        precision.mean(axis=0), abs=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_coco_ap_equals_pycocotools_with_crowds_and_ignore_regions(seed):
    split = crowded_split(seed, frames=30)
    ours = [estimate.value for estimate in coco_metrics(split).values()]
    assert ours == pytest.approx(pycocotools_evaluation(split).stats[:6], abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_coco_ap_equals_pycocotools_with_ties_and_over_100_detections(seed):
    # On a grid of 16 px, overlaps tie and fall on the thresholds, and areas on the limits of the sizes.
    rng = np.random.default_rng(seed)

    def rows(counts):
        corners = [16.0 * rng.integers(0, 3, 2) for _ in range(sum(counts))]
        sides = 16 * rng.choice([1, 2, 3, 6, 7], (len(corners), 2))
        where = zip(np.repeat(["a", "b", "c"], counts), corners, sides, strict=True)
        return [(image, str(rng.choice(["car", "bus"])), np.r_[at, at + size]) for image, at, size in where]

    detections = [(*row, rng.integers(1, 10) / 10) for row in rows([240, 30, 5])]
    split = split_of(rows([25, 10, 3]), detections, ["a", "b", "c"], regions=rows([1, 1, 0]))
    ours = [estimate.value for estimate in coco_metrics(split).values()]
    assert ours == pytest.approx(pycocotools_evaluation(split).stats[:6], abs=1e-9)


def test_coco_ap_equals_the_official_figures(shared_data):
    from uqdet.io.labels.read import read_labels
    from uqdet.io.read import read_predictions

    folder = shared_data / "label-formats" / "scalabel-eval"
    labels = read_labels(folder / "labels.json")
    metrics = coco_metrics(
        MatchedDetections("test", read_predictions(folder / "predictions.json", labels), labels, QUICK)
    )
    official = [0.34029393, 0.55323900, 0.34938734, 0.20916248, 0.48436465, 0.64285305]
    assert [estimate.value for estimate in metrics.values()] == pytest.approx(official, abs=1e-6)


@pytest.mark.parametrize(("frames", "tolerance"), [(15, 1e-12), (200, 1e-3)], ids=["exact", "in rank cells"])
def test_a_resample_equals_the_data_with_its_frames_repeated(frames, tolerance):
    split = simulated_split(frames=frames, classes=("car",))
    resamples, correct = Resamples(frames, 3, seed=0), split.match.correct
    draws = average_precision(resamples, split.frame, split.score, correct, split.object_frame).draws
    for draw, weights in zip(draws, resamples.weights[:, 1:].T.astype(int), strict=True):
        order = np.argsort(-split.score)
        hits = np.repeat(correct[order], weights[split.frame][order])
        envelope = np.maximum.accumulate((hits.cumsum() / np.arange(1, len(hits) + 1))[::-1])[::-1]
        assert draw == pytest.approx(envelope[hits].sum() / weights[split.object_frame].sum(), abs=tolerance)


def test_a_slice_keeps_its_own_objects_and_false_detections():
    objects = [("a", "car", box(0, 10)), ("a", "car", box(1, 200))]
    detections = [("a", "car", box(5, 200), 0.9), ("a", "car", box(1, 200), 0.8), ("a", "car", box(0, 10), 0.7)]
    tables = accuracy([build_run(split_of(objects, detections))], NO_COCO, QUICK)
    assert (value_of(tables, "map", "size:small"), value_of(tables, "map", "size:large")) == (1, 0.5)


def test_a_class_that_only_one_split_has_does_not_move_the_drop():
    car = [("a", "car", box(0))], [("a", "car", box(0), 0.9)]
    run = build_run(split_of([*car[0], ("a", "bus", box(1))], car[1]), split_of(*car, name="shifted"))
    drop = row_of(accuracy([run], NO_COCO, QUICK), "map_drop", split="shifted")
    assert drop["value"] == 0 and "bus" in drop["note"]


def test_differences_are_paired_and_replicates_are_summarised():
    options = {"shift": None, "classes": ("car",)}
    runs = [simulated_run(**options)] + [
        simulated_run(name=name, group="g", score_noise=0.2, **options) for name in "ab"
    ]
    tables = accuracy(runs, NO_COCO, QUICK)
    base, (a, b) = row_of(tables, "map"), (value_of(tables, "map", variant=name) for name in "ab")
    difference = row_of(tables, "map_minus_baseline", variant="a")
    assert difference["value"] == pytest.approx(a - base["value"])
    assert difference["high"] - difference["low"] < (base["high"] - base["low"]) / 3
    assert value_of(tables, "map_replicate_mean", variant="g") == pytest.approx((a + b) / 2)
    assert value_of(tables, "map_replicate_std", variant="g") == pytest.approx(abs(a - b) / np.sqrt(2))


def test_no_difference_is_taken_without_the_baseline_or_on_other_frames():
    other = simulated_run(frames=12, shift=None, name="a")
    for runs, reason in (([other], "not among"), ([simulated_run(frames=13, shift=None), other], "other frames")):
        row = row_of(accuracy(runs, NO_COCO, QUICK), "map_minus_baseline", variant="a")
        assert np.isnan(row["value"]) and reason in row["note"]


def test_the_order_of_frames_and_rows_does_not_matter():
    split = simulated_split(frames=20)
    shuffled = replace(split.detections, rows=split.detections.rows[::-1], frames=split.detections.frames[::-1])
    tables = [
        accuracy([build_run(each)], NO_COCO, QUICK)
        for each in (split, MatchedDetections("test", shuffled, split.labels, QUICK))
    ]
    assert tables[0].metrics.equals(tables[1].metrics)


def test_full_frames_are_counted_with_the_score_at_which_they_were_cut():
    scores = {"a": [0.9, 0.4], "b": [0.8, 0.2], "c": [0.06]}
    detections = [(image, "car", box(place), score) for image in scores for place, score in enumerate(scores[image])]
    split = split_of([("a", "car", box(0))], detections, frames=[*scores, "empty"])
    split.detections.provenance.selection["max_detections"] = 2
    tables = accuracy([build_run(split)], NO_COCO, QUICK)
    assert value_of(tables, "share_at_limit") == 0.5
    assert value_of(tables, "lowest_score_at_limit") == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("other_objects", "note"),
    [
        (["car"], "left out, having no objects: bus"),
        (["car", "bus"], "the baseline (left out, having no objects: bus)"),
    ],
)
def test_a_difference_from_the_baseline_keeps_the_notes_of_both(other_objects, note):
    def run(name, labels):
        images = [f"{frame:02d}" for frame in range(12)]
        objects = [(image, label, box(place)) for image in images for place, label in enumerate(labels)]
        split = split_of(objects, [(image, "car", box(0), 0.9) for image in images[:6]])
        detections = replace(split.detections, provenance=split.detections.provenance.model_copy(update={"name": name}))
        return build_run(MatchedDetections("test", detections, split.labels, QUICK))

    tables = accuracy([run("nodrop", ["car"]), run("other", other_objects)], NO_COCO, QUICK)
    assert row_of(tables, "map_minus_baseline", variant="other")["note"].startswith(note)


@pytest.mark.parametrize(("counts", "shares"), [((100, 100, 7, 3), [0.5]), ((100, 7), []), ((31, 31, 7), [])])
def test_a_limit_that_the_file_does_not_state_shows_in_its_fullest_frames(counts, shares):
    detections = [(str(image), "car", box(place), 0.5) for image, count in enumerate(counts) for place in range(count)]
    metrics = accuracy([build_run(split_of([("0", "car", box(0))], detections))], NO_COCO, QUICK).metrics
    assert metrics.query("metric == 'share_at_limit'")["value"].tolist() == shares


def test_coco_ap_says_where_its_own_limit_cuts_and_weighted_ap_follows_the_objects():
    objects = [("a", "car", box(place)) for place in range(101)] + [("a", "bus", box(200))]
    tables = accuracy([build_run(split_of(objects, [(*each, 0.5) for each in objects[:-1]]))], Accuracy(), QUICK)
    assert "best 100 detections" in row_of(tables, "coco_ap50")["note"]
    assert (value_of(tables, "map"), value_of(tables, "weighted_ap")) == pytest.approx((0.5, 101 / 102))
