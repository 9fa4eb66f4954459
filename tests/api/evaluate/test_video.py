"""`evaluate`, `review` and a study's splits on frames of videos, of which only the names tell."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import uqdet
from uqdet.api.evaluate.gate import gates_for, judge
from uqdet.api.evaluate.inputs import load_runs
from uqdet.core.params import Params
from uqdet.core.seeds import shuffled
from uqdet.stats.params import Statistics
from uqdet.stats.tables import look_up, measured
from uqdet.study.stages import split
from uqdet.study.stages.paths import split_file
from uqdet.study.stages.sequences import load_sequences
from uqdet.tables.labels import load_labels, save_labels


def videos(count=8, length=30):
    """One car a frame, which drifts. The detector finds more of it in later videos."""
    rng, video = np.random.default_rng(0), np.repeat(np.arange(count), length)
    x = 300 + rng.normal(0, 3, (count, length)).cumsum(axis=1).ravel() + rng.uniform(-200, 200, count)[video]
    names = [f"clip{own}_{row % length}" for row, own in enumerate(video)]
    objects = pd.DataFrame({"image": names, "label": "car", "x1": x, "y1": 50.0, "x2": x + 60, "y2": 110.0})
    is_found = rng.random(len(x)) < 0.4 + 0.06 * video
    found = objects.assign(score=rng.uniform(0.3, 1, len(x)), y1=np.where(is_found, 52.0, 100.0))
    return objects, found, is_found.reshape(count, length).mean(axis=1)


def clips(images):
    return {name.partition("_")[0] for name in images}


def test_recall_has_the_interval_of_the_videos_own_recalls():
    objects, found, recalls = videos()
    result = uqdet.evaluate(objects, found, analyses=["accuracy"])
    table = result.tables["accuracy"]
    recall = measured(table, table["variant"][0], ("test", "recall", ""))
    assert (recall.low, recall.high) == pytest.approx(stats.ttest_1samp(recalls, 0).confidence_interval())
    assert recall.sequences == 8 and "240 frames are 8 sequences" in result.sequences


def test_photos_that_are_named_by_their_class_stay_independent():
    rng, kind = np.random.default_rng(0), np.repeat(np.arange(6), 40)
    x = rng.uniform(0, 50, 240) + 40 * kind
    objects = pd.DataFrame(
        {"label": [f"breed{'abcdef'[own]}" for own in kind], "x1": x, "y1": 0, "x2": x + 60, "y2": 60}
    )
    objects["image"] = objects["label"] + "_" + objects.index.astype(str)
    found = objects.assign(score=rng.random(240), y1=np.where(rng.random(240) < kind / 6, 0, 50))
    auto, none = (uqdet.evaluate(objects, found, analyses=["accuracy"], sequences=rule) for rule in ("auto", "none"))
    pd.testing.assert_frame_equal(auto.tables["accuracy"], none.tables["accuracy"])


def test_results_that_were_cut_short_do_not_make_photos_a_video():
    x = np.random.default_rng(0).uniform(0, 500, 300)
    objects = pd.DataFrame(
        {"image": [f"IMG_{row}" for row in range(300)], "label": "car", "x1": x, "y1": 0, "x2": x + 60, "y2": 60}
    )
    result = uqdet.evaluate(objects, objects[:260].assign(score=0.9), analyses=["accuracy"])
    assert result.sequences == "Each of the 300 frames counts as independent."


def test_a_loss_in_one_video_does_not_fail_the_gate_but_one_in_all_does():
    objects, found, _ = videos()
    in_one, in_all = (
        found.assign(y1=found["y1"].mask(rows, 100)) for rows in (found.index >= 210, found.index % 3 == 0)
    )
    [gate] = gates_for(["map50"], 3, 0.5)
    for rule, expected in (("auto", [False, True]), ("none", [True, True])):
        result = uqdet.evaluate(objects, [found, in_one, in_all], analyses=["accuracy"], sequences=rule)
        assert [worse for worse, _ in judge(gate, result)] == expected


def test_calibrations_are_scored_on_videos_that_they_did_not_see():
    objects, found, _ = videos()
    for sources in ({"test": [found]}, {"test": [found[100:]], "fit": [found[:100]]}):
        listed = {role: [uqdet.Detections.from_table(rows, frames=rows["image"])] for role, [rows] in sources.items()}
        [run], _ = load_runs(objects, listed, Statistics())
        assert len(clips(run.held_out["test"].images)) == 4 and not clips(run.held_out["test"].images) & clips(
            run.val.images
        )
        assert not clips(run.fit.images) & clips(run.cal.images)


@pytest.mark.slow
def test_one_video_gets_intervals_and_a_report_that_says_what_they_describe(tmp_path, drawn_once):
    objects, found, _ = videos(count=1, length=300)
    result = uqdet.evaluate(objects, found, out=tmp_path, settings={"statistics.resamples": 50})
    name = result.tables["accuracy"]["variant"][0]
    ap = look_up(result.tables["accuracy"], name, "test", "map")
    assert ap["low"] < ap["value"] < ap["high"] < ap["low"] + 0.3
    assert np.isfinite(look_up(result.tables["repairs"], name, "test", "d_ece", "calibrated")["high"])
    assert "describe this sequence alone" in (tmp_path / "index.html").read_text(encoding="utf-8")


def test_review_says_which_sequences_it_found(caplog):
    objects, found, _ = videos()
    uqdet.review(objects, found, sequences="clip[0-3]|clip")
    assert "240 frames are 5 sequences" in caplog.text


def study_splits(objects, **settings):
    names = objects["image"]
    frames = pd.DataFrame({"image": names, "file": names, "checksum": names, "source": "main"})
    save_labels(uqdet.Labels.from_table(objects, frames=frames), Path("data/prepared/labels.parquet"))
    shifted = {"attribute": None, "values": []}
    split.run(Params({"data": {"shifted": shifted}, "splits": settings, "novelty": {"withheld": []}}))
    return {name: load_labels(split_file(name)).frames for name in ("train", "val", "test")}


def test_a_study_splits_by_video_unless_it_must_keep_its_splits(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    objects, *_ = videos(count=30, length=10)
    frames = study_splits(objects)
    assert [len(clips(part["image"])) for part in frames.values()] == [24, 3, 3]
    assert len(clips(pd.concat(frames)["image"])) == 30 and "near copies" not in capsys.readouterr().err
    assert load_sequences(frames["test"]["image"]).count(frames["test"]["image"]) == 3

    by_frame = shuffled(objects["image"], 0, "held out")[60:]
    assert set(study_splits(objects, by_sequence=False)["train"]["image"]) == set(by_frame)
    assert "30 test frames have near copies in train" in capsys.readouterr().err


def test_a_study_of_one_video_leaves_a_gap_around_its_test_frames(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frames = study_splits(videos(count=1, length=400)[0], by_sequence=True)
    train, test = (frames[name]["image"].str.removeprefix("clip0_").to_numpy(int) for name in ("train", "test"))
    assert np.abs(train[:, None] - test).min() > 10 and len(train) >= 280 and len(test) == 40
    assert "near copies" not in capsys.readouterr().err
