import numpy as np
import pytest
from scipy.stats import norm

from tests.analysis.cases import box, row_of, split_of, value_of
from tests.analysis.simulate import QUICK, simulate_novelty
from uqdet.analysis.inputs import NoveltyRun
from uqdet.analysis.novelty import candidates, is_large, never_detected, novelty
from uqdet.analysis.params import Novelty
from uqdet.metrics.matched import MatchedDetections


def tables_with(error_hint, frames=300, **options):
    made = {
        name: simulate_novelty(frames, split=name, error_hint=error_hint, **options)
        for name in ("known_val", "known_test", "novel")
    }
    run = NoveltyRun(
        **{name: MatchedDetections(name, detections, labels, QUICK) for name, (labels, detections) in made.items()}
    )
    return novelty([run], Novelty(min_side=0), QUICK)


def novel_row(tables, metric, group):
    return row_of(tables, metric, group, "novel", "novelty")


def test_auroc_is_that_of_two_normals_and_only_a_real_signal_gains():
    tables = tables_with(error_hint=1.0)
    assert novel_row(tables, "novelty_auroc", "reconstruction_error_mse")["value"] == pytest.approx(
        norm.cdf(1 / np.sqrt(2)), abs=0.03
    )
    assert novel_row(tables, "auroc_gain", "reconstruction_error_mse")["low"] > 0.15
    assert novel_row(tables, "auroc_gain", "reconstruction_error_mae")["low"] < 0.02
    assert value_of(tables, "flagged", "mahalanobis", "known_test", "novelty") == pytest.approx(0.05, abs=0.02)
    assert novel_row(tables, "flagged", "mahalanobis")["value"] == pytest.approx(norm.sf(norm.ppf(0.95) - 2), abs=0.08)


@pytest.mark.parametrize(
    ("weights", "caution"), [("coco", "COCO"), ("hf:timm/resnet18.a1_in1k", "ImageNet"), ("scratch", None)]
)
def test_pretrained_weights_come_with_a_caution(weights, caution):
    tables = tables_with(0.0, frames=20, initial_weights=weights)
    for metric, group in (("novelty_auroc", "score"), ("novelty_auroc", "mahalanobis"), ("auroc_gain", "box_std")):
        note = novel_row(tables, metric, group)["note"]
        assert caution in note if caution else not note


def test_the_direction_is_never_flipped():
    assert (
        novel_row(tables_with(error_hint=-1.0, frames=100), "novelty_auroc", "reconstruction_error_mse")["high"] < 0.4
    )


def test_three_frames_give_reasons():
    metrics = tables_with(error_hint=1.0, frames=3).metrics
    assert metrics.query("metric in ('novelty_auroc', 'auroc_gain')")["value"].isna().all()
    assert (metrics.loc[metrics["value"].isna(), "note"] != "").all()


def test_which_predictions_count_and_which_objects_were_never_detected():
    kinds = ["car", "bus", "truck", "bus", "bus", "person", "truck"]
    objects = [("a", kind, box(place, 50 if place == 2 else 120)) for place, kind in enumerate(kinds)]
    detections = [
        ("a", "car", box(0, 120), 0.9),
        ("a", "car", box(0, 110), 0.5),  # a duplicate
        ("a", "person", box(1, 120), 0.6),  # counts, by its car score
        ("a", "car", box(2, 50), 0.8),  # too small
        ("a", "car", box(3, 120), 0.2),  # too faint
        ("a", "person", box(4, 120), 0.7),  # detected, but not as a car
        ("a", "car", box(5, 120), 0.9),  # on neither a known nor a withheld object
    ]
    car_scores = [0.9, 0.5, 0.3, 0.8, 0.2, 0.1, 0.9]
    split = split_of(objects, detections, classes=("car", "person", "bus", "truck"), score_mean_car=car_scores)
    matched, measures = candidates(split, Novelty())
    assert list(zip(matched["label"], measures["score"], strict=True)) == [("car", 0.9), ("bus", 0.3)]
    assert never_detected(split).tolist() == [False] * 6 + [True]

    split.detections.frames[["width", "height"]] = 640.0, 360.0
    assert is_large(split, np.array([box(0, 50), box(0, 49)]), np.zeros(2, int), 100).tolist() == [True, False]
