import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from tests.analysis.simulate import simulate
from tests.monitoring.test_alarm import clip
from uqdet import Calibrator, Labels
from uqdet.api import monitor as api
from uqdet.cli.monitor import monitor
from uqdet.core.errors import UqdetError
from uqdet.io.results.write import write_predictions
from uqdet.tables.detections_file import save_detections


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, app = tmp_path_factory.mktemp("monitor"), typer.Typer()
    app.command()(monitor)
    files = {
        "reference": {"split": "val"},
        "day": {},
        "night": {"split": "shifted", "difficulty": 2.0},
        "other": {"name": "other"},
        "hasty": {"passes": 2},
        "plain": {"dropout": "none", "model_hash": None},
    }
    for name, options in files.items():
        save_detections(simulate(105, **{"dropout": "subnets"} | options)[1], folder / f"{name}.parquet")
    Calibrator().fit(*simulate(split="val", dropout="subnets")).save(folder / "fitted.json")

    def invoke(predictions, *options, reference="reference.parquet"):
        paths = ["--reference", str(folder / reference), "--predictions", str(folder / f"{predictions}.parquet")]
        return CliRunner().invoke(app, [*paths, *options], catch_exceptions=False)

    return invoke


@pytest.mark.parametrize("reference", ["reference.parquet", "fitted.json"])
def test_shifted_frames_fire_and_exit_with_1(run, reference):
    result = run("night", reference=reference)
    assert result.exit_code == 1
    assert "window 1 (shifted-000000 to shifted-000009): score is lower" in result.output
    assert "11 of 11 windows fired" in result.output and "from about shifted-000000 on" in result.output


@pytest.mark.parametrize("statistic", ["score", "adjusted_variance"])
def test_windows_that_fire_by_chance_do_not_fail_the_run(run, statistic):
    result = run("day", "--window", "1", "--false-alarms", "0.1", "--statistic", statistic)
    assert result.exit_code == 0
    assert result.output.startswith("window ") and "expected by chance" in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["day", "--chart", "chart.txt"], "--chart"),
        (["day", "--false-alarms", "5"], "--false-alarms"),
        (["day", "--window", "1", "--false-alarms", "0.001"], "105 reference frames are too few"),
        (["other"], "another model"),
        (["hasty"], "30 passes"),
        (["plain", "--statistic", "variance"], "the predictions have no"),
        (["absent"], "absent.parquet"),
    ],
)
def test_bad_input_is_named(run, arguments, message):
    with pytest.raises(UqdetError, match=message):
        run(*arguments)


@pytest.mark.parametrize(
    ("reference", "watched", "frames"),
    [("parquet", "json", 20), ("json", "csv", 20), ("json", "json", 20), ("csv", "parquet", 40)],
)
def test_empty_frames_count_only_if_both_files_list_them(tmp_path, caplog, reference, watched, frames):
    detections = simulate(40)[1]
    detections = detections[detections.rows["image"].isin(detections.frames["image"][::2])]
    paths = tmp_path / f"reference.{reference}", tmp_path / f"watched.{watched}"
    for path in paths:
        write_predictions(detections, path)
    found = api.monitor(*paths, "detections")
    assert found.reference[0].tolist() == found.values[0].tolist() and len(found.images[0]) == frames
    assert caplog.text.count("cannot list frames") == [reference, watched].count("json")


def test_the_result_as_json_and_as_a_chart_replaces_only_its_own_kind(run, tmp_path):
    out, photo = tmp_path / "result.json", tmp_path / "photo.png"
    for chart in ("chart.png", "chart.png", "chart.pdf", "chart.pdf"):
        assert run("night", "--out", str(out), "--chart", str(tmp_path / chart)).exit_code == 1
    result = json.loads(out.read_text())
    assert result["shifted"] and result["shift"] == {"began": "shifted-000000", "what": "score", "direction": "lower"}
    assert [each["frames"] for each in result["windows"]] == [10] * 10 + [5]
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    photo.write_bytes(b"\x89PNG mine")
    with pytest.raises(UqdetError, match="--force"):
        run("night", "--chart", str(photo))


def clips(names, seed):
    """Three objects a frame, whose scores drift, about another level in each clip."""
    rng = np.random.default_rng(seed)
    level = np.concatenate([0.75 + 0.03 * rng.normal() + 0.04 * clip(rng, 150) for _ in names])
    rows = pd.DataFrame({"image": [f"{name}_{number}" for name in names for number in range(1, 151)], "score": level})
    rows = rows.merge(pd.DataFrame({"x1": [10, 110, 210], "x2": [60, 160, 260]}), how="cross")
    rows["score"] += rng.normal(0, 0.02, len(rows))
    return rows.assign(y1=10, y2=90, label="car")


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder, known = tmp_path_factory.mktemp("videos"), clips(["ant", "bee", "cat", "dog", "eel", "fox"], seed=0)
    known.to_csv(folder / "reference.csv", index=False)
    objects = known.drop(columns="score").sample(frac=0.8, random_state=0)
    objects[["x1", "y1", "x2", "y2"]] += np.random.default_rng(0).normal(size=(len(objects), 4))
    labels = Labels.from_table(objects, frames=known["image"].unique().tolist())
    Calibrator(score_map="platt").fit(labels, folder / "reference.csv").save(folder / "calibration.json")
    return folder, known


def collapsed(rows, first, last, factor):
    inside = rows["image"].str.extract(r"(\d+)")[0].astype(int).between(first, last)
    return rows.assign(score=rows["score"].where(~inside, rows["score"] * factor)) if factor else rows[~inside]


@pytest.mark.parametrize("reference", ["reference.csv", "calibration.json"])
@pytest.mark.parametrize(
    ("change", "began"),
    [
        (lambda known, new: known.sort_values("score"), None),
        (lambda known, new: pd.concat([known, known[:1]]), None),
        (lambda known, new: new, None),
        (lambda known, new: collapsed(new, 95, 106, 0.3), "gnu_95"),
        (lambda known, new: collapsed(new, 95, 106, 0), "gnu_95"),
        (lambda known, new: collapsed(new, 101, 150, 0.3), "gnu_101"),
    ],
    ids=["another order", "a repeated row", "another clip", "12 dim frames", "12 empty frames", "a third"],
)
def test_on_video_the_alarm_is_right_in_both_directions(videos, tmp_path, reference, change, began):
    folder, known = videos
    change(known, clips(["gnu"], seed=1)).to_csv(tmp_path / "new.csv", index=False)
    found = api.monitor(folder / reference, tmp_path / "new.csv")
    assert (found.shift and found.shift["began"]) == began
    assert len(found.reference) == 6 and all(len(images) == 150 for images in found.images)
    assert found.images[0][1].endswith("_2")


@pytest.fixture(scope="module")
def cut_at(tmp_path_factory):
    """A folder with the reference as results and as a calibration, for each cut."""
    folders, (labels, known) = {}, simulate(100, 10, split="val")
    for cut in (0, 0.5):
        folders[cut], kept = tmp_path_factory.mktemp("cut"), known[known.rows["score"] >= cut]
        write_predictions(kept, folders[cut] / "reference.csv")
        Calibrator(score_map="platt").fit(labels, kept).save(folders[cut] / "calibration.json")
    return folders


def new_results(folder, cut, frames=100, difficulty=0):
    new = simulate(frames, 10, difficulty=difficulty)[1]
    write_predictions(new[new.rows["score"] >= cut], folder / "new.csv")
    return folder / "new.csv"


@pytest.mark.parametrize(("theirs", "own", "frames"), [(0, 0.4, 100), (0.5, 0, 100), (0, 0.5, 7)])
def test_another_cut_on_either_side_is_no_shift_and_hides_none(cut_at, tmp_path, theirs, own, frames):
    for difficulty in (0, 2) if frames > 10 else (0,):
        new = new_results(tmp_path, own, frames, difficulty)
        for reference in ("reference.csv", "calibration.json"):
            assert bool(api.monitor(cut_at[theirs] / reference, new).shift) == bool(difficulty)


@pytest.mark.parametrize("stated", [0, 0.25, 0.5])
def test_a_stated_cut_leaves_that_of_the_reference_in_force_unless_it_is_0(cut_at, tmp_path, stated):
    found = api.monitor(cut_at[0.5] / "calibration.json", new_results(tmp_path, 0.25), min_score=stated)
    assert bool(found.shift) == (stated == 0)


def test_frames_that_fall_under_the_cut_of_the_reference_are_a_shift(cut_at, tmp_path):
    new = simulate(100, 10)[1]
    new.rows.loc[new.rows["image"] >= "test-000060", "score"] *= 0.4
    images = {name: f"{name}-{chr(97 + number % 26)}" for number, name in enumerate(new.frames["image"])}
    rows = new.rows[["image", "label", "x1", "y1", "x2", "y2", "score"]].replace({"image": images})
    rows.to_csv(tmp_path / "new.csv", index=False)  # lists no empty frames, and has no running number to show them
    began = api.monitor(cut_at[0.5] / "calibration.json", tmp_path / "new.csv").shift["began"]
    assert int(began.split("-")[1]) == pytest.approx(60, abs=2)


def test_a_calibration_without_its_lowest_score_names_a_cut_that_would_explain_the_shift(cut_at, tmp_path):
    for cut, folder in cut_at.items():
        stored = json.loads((folder / "calibration.json").read_text()) | {"score_range": None}
        stored["alarm"]["under_cuts"] = []  # as in version 1
        (tmp_path / f"{cut}.json").write_text(json.dumps(stored))
    with pytest.raises(UqdetError, match=r"a cut at about 0\.(4[6-9]|5[0-4]) would explain"):
        api.monitor(tmp_path / "0.5.json", new_results(tmp_path, 0))
    assert api.monitor(tmp_path / "0.json", new_results(tmp_path, 0, difficulty=2)).shift
    assert api.monitor(tmp_path / "0.5.json", new_results(tmp_path, 0.5)).shift is None
    with pytest.raises(UqdetError, match="no reference for so high a cut"):
        api.monitor(tmp_path / "0.json", new_results(tmp_path, 0.5))


@pytest.mark.parametrize("reference", ["reference.csv", "calibration.json"])
def test_weak_detections_under_a_reference_that_thins_out_may_be_a_cut_or_a_shift(videos, tmp_path, reference):
    folder, known = videos
    pd.concat([known, known.assign(score=0.1, y1=200, y2=290)]).to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(UqdetError, match="may be a cut or a shift"):
        api.monitor(folder / reference, tmp_path / "new.csv")


def test_a_cut_above_all_stored_ones_is_refused_also_if_the_reference_was_cut(cut_at, tmp_path):
    new = new_results(tmp_path, 0.7)
    assert api.monitor(cut_at[0.5] / "reference.csv", new).shift is None
    with pytest.raises(UqdetError, match="no reference for so high a cut"):
        api.monitor(cut_at[0.5] / "calibration.json", new)


@pytest.mark.parametrize("score", [0.2, 0.4, 0.6])
def test_a_camera_that_sees_almost_nothing_is_a_shift(cut_at, tmp_path, score):
    new = simulate(100, 10)[1]
    write_predictions(replace(new, rows=new.rows[:1].assign(score=score)), tmp_path / "new.csv")
    shift = api.monitor(cut_at[0] / "calibration.json", tmp_path / "new.csv").shift
    assert (shift["what"], shift["direction"]) == ("the share of frames without detections", "higher")


def test_a_few_scores_above_all_stored_cuts_are_refused_if_a_cut_may_explain_them(cut_at, tmp_path):
    with pytest.raises(UqdetError, match="no reference for so high a cut"):
        api.monitor(cut_at[0] / "calibration.json", new_results(tmp_path, 0.7, frames=7))


def test_no_cut_explains_darker_frames(cut_at, tmp_path):
    new = simulate(100, 10, difficulty=2)[1]
    save_detections(new[new.rows["score"] >= 0.7], tmp_path / "new.parquet")
    assert api.monitor(cut_at[0] / "calibration.json", tmp_path / "new.parquet", "brightness").shift


def test_a_short_clip_of_a_sure_detector_is_not_taken_for_a_cut(videos, tmp_path):
    folder, known = videos
    known[474:510].to_csv(tmp_path / "new.csv", index=False)
    assert api.monitor(folder / "calibration.json", tmp_path / "new.csv").shift is None


def test_no_unrecorded_cut_is_blamed_for_a_shift_of_the_variance(tmp_path):
    labels, known = simulate(100, 10, split="val", dropout="subnets")
    Calibrator(score_map="platt").fit(labels, known).save(path := tmp_path / "calibration.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"score_range": None}))
    rows = known.rows.assign(score=0.98 * known.rows["score"], score_var=5 * known.rows["score_var"])
    save_detections(replace(known, rows=rows), tmp_path / "new.parquet")
    assert api.monitor(path, tmp_path / "new.parquet", "variance").shift["direction"] == "higher"
