"""`calibrate` on made-up videos, each of which has a difficulty of its own."""

import numpy as np
import pytest
from scipy.special import expit

import uqdet
from tests.api.deploy.scenes import written
from uqdet.calibration import learned
from uqdet.calibration.bounds import Units, upper_bound
from uqdet.calibration.conformal import fit_conformal, sequences_of
from uqdet.calibration.features import DetectionArrays
from uqdet.calibration.thresholds import Outcomes, fit_thresholds
from uqdet.io.read import read
from uqdet.metrics.box_errors import BoxErrors
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.params import Statistics


def videos(count, frames=20):
    rng, images, annotations, results = np.random.default_rng(0), [], [], []
    for video in range(count):
        hardness, blur, luck = rng.normal(0, 0.7), rng.lognormal(0, 0.3), rng.normal(0, 0.7)
        for frame in range(frames):
            where = {"image_id": len(images), "category_id": 1}
            images.append({"id": len(images), "file_name": f"clip{video}/{frame}.jpg"})
            for x in range(0, 1000, 200):
                odds = rng.normal(1 - hardness, 2)
                box = [x + rng.normal(0, 2 * blur), 20, 80, 80]
                results.append(where | {"bbox": box, "score": float(expit(odds))})
                if rng.random() < expit(odds + luck):
                    annotations.append(where | {"bbox": [x, 20, 80, 80]})
    return {"images": images, "categories": [{"id": 1, "name": "car"}], "annotations": annotations}, results


@pytest.mark.slow
def test_promises_hold_on_other_videos_only_if_they_go_by_sequence():
    reading = read(*videos(100, frames=60))
    split = MatchedDetections("all", reading.detections, reading.labels["test"], Statistics(sequences="folder"))
    everything, errors, rng = Outcomes.of(split), BoxErrors.of(split), np.random.default_rng(0)
    by_frame = Outcomes(**vars(everything) | {"unit": np.arange(len(split.images))})
    matches, broken, covered = DetectionArrays.of(split.detections, 0).take(errors.rows), [], []
    for _ in range(100):
        drawn = (rng.permutation(100) < 6)[split.unit]
        for outcomes in everything, by_frame:
            fit = outcomes.take(drawn[outcomes.frame], drawn[outcomes.object_frame])
            for column, (goal, target) in enumerate([("precision", 0.8), ("miss_rate", 0.2)]):
                limit = fit_thresholds(fit, goal, target).groups[0].score
                broken.append(limit is not None and everything.precision_and_recall(limit)[column] < 0.8)
        rows = drawn[errors.frame]
        conformal = fit_conformal(
            matches.take(rows), errors.residual[rows], 0.9, sequences_of(split, errors.frame[rows])
        )
        covered.append((np.abs(errors.residual) <= conformal.quantile * errors.lengths).all(axis=1).mean())
    of_sequences, of_frames = np.reshape(broken, (100, 2, 2)).mean(axis=0)
    assert of_sequences.max() <= 0.1 and of_frames.min() > 0.2
    assert 0.9 < np.mean(covered) < 0.99 and np.quantile(covered, 0.1) > 0.9


def test_the_command_says_what_it_found_and_the_file_keeps_what_that_means(command, tmp_path):
    labels, results = (
        written(tmp_path / name, each) for name, each in zip(("l.json", "r.json"), videos(6), strict=True)
    )
    words = ["calibrate", "--labels", labels, "--predictions", results, "--miss-rate", 0.3, "--out"]
    assert "6 sequences" not in command(*words, tmp_path / "none.json", "--sequences", "none")[1]
    assert command(*words, tmp_path / "auto.json")[1].startswith("120 frames are 6 sequences")
    by_frame, by_sequence = (uqdet.Calibrator.load(tmp_path / name) for name in ("none.json", "auto.json"))
    assert "as independent" in by_frame.promises[-1] and "sequences like these 6" in by_sequence.promises[-1]
    assert by_sequence.fitted.thresholds.by_class["car"] < by_frame.fitted.thresholds.by_class["car"]


def test_a_dominant_video_may_stray_as_far_as_the_others_do():
    """It happens to lie at their mean, 0.2, so leaving it out changes nothing. Yet the next may lie at 0.35."""
    sizes = np.array([3000, *[100] * 10])
    video, place = np.arange(11).repeat(sizes), np.concatenate([np.arange(size) / size for size in sizes])
    rates = np.array([0.2, *[0.05, 0.35] * 5])
    assert upper_bound(place < rates[video], Units(video, 5)) > 0.35
    assert upper_bound(place < 0.2, Units(video, 5)) < 0.25


def test_one_long_video_gets_every_promise_for_itself_alone():
    calibrator = uqdet.calibrate(*videos(1, frames=200), precision=0.8, sequences="folder")
    assert calibrator.fitted.thresholds.by_class and calibrator.fitted.conformal.quantile
    assert "this one sequence alone" in calibrator.promises[-1]


def test_cross_validation_never_fits_on_the_video_that_it_judges(monkeypatch):
    fitted_on = []
    for original in learned.fit_match_model, learned.fit_box_model:

        def recording(found, target, fit=original):
            fitted_on.append(set(found.frame // 20))
            return fit(found, target)

        monkeypatch.setattr(learned, original.__name__, recording)
    uqdet.calibrate(*videos(3), sequences="folder")
    assert sorted(map(sorted, fitted_on)) == [[0, 1], [0, 1], [0, 2], [0, 2], [1, 2], [1, 2]]
