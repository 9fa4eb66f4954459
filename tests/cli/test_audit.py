import json
import re
import runpy
import shlex
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import uqdet
from tests.api.deploy.scenes import scenes, written
from uqdet import UqdetError
from uqdet.cli.main import app

FRAMES, BLANK = 300, range(1, 31)
PLAN = "audit plan c.json results.json --all-frames frames.txt --out audit"
SCORE = "audit score audit --labels labels.json"


def run(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def summary():
    return json.loads(Path("audit/summary.json").read_text())


def sample(folder="audit"):
    return pd.read_csv(f"{folder}/sample.csv", dtype=str)["image"].tolist()


def only(names, labels="labels.json"):
    """The labels of these frames, numbered anew as a labelling tool would."""
    content = json.loads(Path(labels).read_text())
    images = [each for each in content["images"] if each["file_name"] in names]
    ids = {each["id"]: number for number, each in enumerate(reversed(images), start=1)}
    boxes = [each | {"image_id": ids[each["image_id"]]} for each in content["annotations"] if each["image_id"] in ids]
    return content | {"images": [each | {"id": ids[each["id"]]} for each in images], "annotations": boxes}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (labels, results) = tmp_path_factory.mktemp("audit"), scenes(FRAMES, seed=1)
    uqdet.calibrate(*scenes(300), precision=0.8, score_map="platt", out=folder / "c.json")
    written(folder / "labels.json", labels)
    written(folder / "results.json", [each for each in results if each["image_id"] not in BLANK])
    (folder / "frames.txt").write_text("\n".join(each["file_name"] for each in labels["images"]))
    return folder


@pytest.fixture(autouse=True)
def here(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))


def two_frames_by_hand():
    """Cars: 2 right, 1 wrong, 1 in a crowd, 1 under the threshold, 1 in a blank frame. Buses: 1 wrong."""

    def box(image, x, category=3, **more):
        return {"image_id": image, "category_id": category, "bbox": [x, 10, 50, 50], **more}

    objects = [box(1, 0), box(1, 100), box(1, 200), box(1, 400, iscrowd=1), box(2, 0)]
    found = [box(1, x, score=0.99) for x in (0, 100, 300, 400)] + [box(1, 200, score=0.01), box(1, 500, 7, score=0.99)]
    images = [{"id": image, "file_name": f"{image}.jpg"} for image in (1, 2)]
    written(Path("labels.json"), {"images": images, "categories": [{"id": 3, "name": "Car"}], "annotations": objects})
    written(Path("results.json"), found)
    Path("frames.txt").write_text("1.jpg\n2.jpg\n")


def test_with_every_frame_labelled_the_figures_are_exact():
    two_frames_by_hand()
    run(PLAN)
    assert "is broken" in run(SCORE)
    figures = summary()
    assert [figures[f"precision{end}"] for end in ("", "_low", "_high")] == pytest.approx([2 / 4] * 3)
    assert [figures[f"recall{end}"] for end in ("", "_low", "_high")] == pytest.approx([2 / 4] * 3)
    assert figures["classes"]["car"]["precision"] == pytest.approx(2 / 3)
    assert (figures["classes"]["bus"]["precision"], figures["classes"]["bus"]["recall"]) == (0, None)
    run(f"{SCORE} --fail-if-broken", status=1)


def test_the_intervals_hold_the_figures_of_all_frames_whatever_else_is_labelled():
    run(f"{PLAN} --frames {FRAMES}")
    run(SCORE)
    truth = summary()
    printed = run(f"{PLAN} --force")
    assert "30 have no detection" in printed
    assert not Path("audit/summary.json").exists()
    Path("results.json").unlink()  # the folder holds all that it needs
    run(SCORE)
    figures = summary()
    for name in ("precision", "recall"):
        assert 0.01 < figures[f"{name}_high"] - figures[f"{name}_low"] < 0.3
        assert figures[f"{name}_low"] < truth[name] < figures[f"{name}_high"]
    written(Path("labels.json"), only(sample()))
    run(SCORE)
    assert summary() == figures


def test_the_seed_decides_the_draw_and_frames_without_detections_are_drawn():
    draws = []
    for seed in (1, 1, 2):
        run(f"{PLAN} --seed {seed}")
        draws.append(sample())
    assert draws[0] == draws[1] != draws[2]
    assert len(set(draws[0])) == 50
    assert any(int(name[:4]) in BLANK for name in draws[0])


def test_a_drawn_frame_that_the_labels_lack_is_an_error():
    run(PLAN)
    written(Path("labels.json"), only(sample()[1:]))
    with pytest.raises(UqdetError, match=f"lacks 1 of the 50 drawn frames: {sample()[0]}"):
        run(SCORE)


def test_another_videos_frame_does_not_stand_in_for_a_drawn_one():
    row = {"label": "car", "x1": 0, "y1": 0, "x2": 50, "y2": 50, "score": 0.9}
    pd.DataFrame([row | {"image": name} for name in ("a/1", "b/2", "a/3")]).to_csv("results.csv", index=False)
    Path("frames.txt").write_text("a/1.jpg\nb/2.jpg\na/3.jpg\n" + "".join(f"c/{n}.jpg\n" for n in range(4, 40)))
    Path("frames.txt").write_text(Path("frames.txt").read_text() + "d/2.jpg")
    run(PLAN.replace("results.json", "results.csv") + " --frames 10")
    assert "b/2.jpg" in sample()
    images = [{"id": n, "file_name": name.replace("b/2", "d/2")} for n, name in enumerate({*sample()} - {"d/2.jpg"})]
    boxes = [{"image_id": 0, "category_id": 3, "bbox": [0, 0, 50, 50]}]
    written(Path("labels.json"), {"images": images, "categories": [{"id": 3, "name": "car"}], "annotations": boxes})
    with pytest.raises(UqdetError, match=r"lacks .* drawn frames: b/2\.jpg"):
        run(SCORE)


def test_a_class_under_another_name_is_refused_until_it_is_mapped():
    run(PLAN)
    run(SCORE)
    figures = summary()
    Path("labels.json").write_text(Path("labels.json").read_text().replace('"car"', '"auto"'))
    with pytest.raises(UqdetError, match="--class-map auto=car"):
        run(SCORE)
    run(f"{SCORE} --class-map auto=car")
    assert summary() == figures


@pytest.mark.parametrize(
    ("frames", "message"),
    [(None, "Give --all-frames"), ("0031.jpg", "are not in --all-frames"), ("", "holds no frame"), ("{", "no COCO")],
)
def test_a_list_of_frames_that_would_give_a_wrong_recall_is_refused(frames, message):
    Path("frames.txt").write_text(frames or "")
    with pytest.raises(UqdetError, match=message):
        run(PLAN.replace("--all-frames frames.txt", "") if frames is None else PLAN)
    assert not Path("audit").exists()


def test_a_frame_that_the_detector_did_not_see_is_refused():
    found = uqdet.read_predictions("results.json", "labels.json")
    uqdet.write_predictions(found.select(found.frames["image"][1:]), "results.parquet")
    with pytest.raises(UqdetError, match=r"did not see 1 frames of --all-frames, such as 0001\.jpg"):
        run(PLAN.replace("results.json", "results.parquet"))


def test_a_folder_a_zip_and_a_coco_file_list_frames_as_a_text_file_does():
    run(PLAN)
    drawn = sample()
    Path("images").mkdir()
    for name in Path("frames.txt").read_text().split():
        Image.new("RGB", (8, 6)).save(f"images/{name}")
    for frames in ("images", shutil.make_archive("images", "zip", "images"), "labels.json"):
        run(PLAN.replace("frames.txt", frames) + " --images images")
        assert sample() == drawn
    with ZipFile("audit/batch-1/cvat/images.zip") as archive:
        assert sorted(archive.namelist()) == drawn
    assert not Path("audit/batch-1/cvat/annotations.xml").exists()
    assert "rectanglelabels" not in Path("audit/batch-1/label-studio/tasks.json").read_text()


def test_a_calibration_without_a_target_needs_a_threshold_and_promises_nothing():
    uqdet.calibrate(*scenes(60), score_map="platt", out="c.json")
    two_frames_by_hand()
    with pytest.raises(UqdetError, match="--threshold"):
        run(PLAN)
    run(f"{PLAN} --threshold 0.005")
    run(SCORE)
    assert (summary()["recall"], summary()["promise"]) == (pytest.approx(3 / 4), None)
    with pytest.raises(UqdetError, match="promise nothing"):
        run(f"{SCORE} --fail-if-broken")


@pytest.mark.parametrize(("per_image", "verdict"), [(False, "kept"), (True, "broken")])
def test_a_miss_rate_is_judged_as_it_was_promised(per_image, verdict):
    """Half of the cars are missed, and as a mean over the two frames two thirds."""
    uqdet.calibrate(*scenes(100), miss_rate=0.6, per_image=per_image, classes="car", score_map="platt", out="c.json")
    two_frames_by_hand()
    run(PLAN)
    run(SCORE)
    assert (summary()["promise"], list(summary()["classes"])) == (verdict, ["car"])


def test_only_a_result_that_was_seen_counts_as_a_look():
    run(f"{PLAN} --frames 20")
    run("audit extend audit --frames 30")
    first = sample()
    run(SCORE)
    run(SCORE)
    before = summary()
    with pytest.raises(UqdetError, match="was scored"):
        run(PLAN)
    run("audit extend audit")
    assert not Path("audit/summary.json").exists()
    run(SCORE)
    after = summary()
    assert (sample()[:50], len(set(sample()))) == (first, 150)
    assert (before["look"], after["look"]) == (1, 2)
    assert 0.95 < before["level_of_look"] < 0.99 < after["level_of_look"]


def test_two_detectors_differ_by_what_one_of_them_misses():
    results = json.loads(Path("results.json").read_text())
    written(Path("worse.json"), [each for number, each in enumerate(results) if number % 6])
    run(f"{PLAN} --versus c.json worse.json")
    assert "The first less the second" in run(SCORE)
    first = summary()
    second, gap = first["versus"], first["difference"]
    assert gap["recall"] == pytest.approx(first["recall"] - second["recall"])
    assert 0 < gap["recall_low"] < first["recall"] / 6 < gap["recall_high"]
    assert second["recall_high"] > first["recall_low"]  # which their own intervals could not tell
    assert gap["precision_low"] < 0 < gap["precision_high"]


def test_changed_detections_and_a_later_format_are_refused():
    run(PLAN)
    plan = Path("audit/audit.json")
    sound = plan.read_text()
    plan.write_text(sound.replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(UqdetError, match="Upgrade uqdet"):
        run(SCORE)
    plan.write_text(sound)
    uqdet.write_predictions(uqdet.read_predictions("results.json"), "audit/detections.parquet")
    with pytest.raises(UqdetError, match=r"is not what audit\.json was drawn from"):
        run(SCORE)


def test_calibrate_refuses_the_uneven_draw_and_takes_the_even_sample():
    def calibrate(frames):
        names = None if frames is None else [name.removesuffix(".jpg") for name in frames]
        return uqdet.calibrate("labels.json", "results.json", frames=names, score_map="platt").fitted.frames

    run(PLAN)
    with pytest.raises(UqdetError, match="uqdet audit even"):
        calibrate(sample())
    run("audit even audit --frames 60")
    even = sample("audit/even")
    with pytest.raises(UqdetError, match="uqdet audit even"):
        calibrate({*sample(), *even})
    assert (calibrate(even), calibrate(None), calibrate([f"{n:04d}" for n in range(100, 160)])) == (60, FRAMES, 60)
    written(Path("few.json"), only({*sample(), *even}))
    calibrator = uqdet.calibrate("few.json", "audit/even/detections.parquet", score_map="platt")
    assert calibrator.fitted.frames == 60
    assert calibrator.apply("results.json").rows["calibrated_score"].notna().all()  # it still knows the class ids


@pytest.mark.slow
def test_the_tutorial_goes_from_an_alarm_to_a_promise_that_holds():
    page = (Path(__file__).parents[2] / "docs/tutorials/audit.md").read_text()
    for language, code in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page):
        if language == "python":
            Path("label.py").write_text(code) if code.startswith("# label.py") else exec(code, {})
        elif language == "sh":
            printed = ""
            for program, line in (each.split(" ", 1) for each in code.splitlines()):
                if program == "python":
                    runpy.run_path(line)
                else:
                    printed += run(line, status=int(line.startswith("monitor")))
        else:
            assert all(line in printed for line in code.splitlines()), printed

    objects = {
        (each["image_id"], each["bbox"][0]) for each in json.loads(Path("truth.json").read_text())["annotations"]
    }
    found = pd.DataFrame(json.loads(Path("calibrated.json").read_text()))
    is_right = np.array(
        [(image, round(box[0], -2)) in objects for image, box in found[["image_id", "bbox"]].to_numpy()]
    )
    before = is_right[found["score"] >= summary()["classes"]["car"]["threshold"]]
    assert summary()["precision_low"] < before.mean() < summary()["precision_high"] < 0.9
    assert summary()["recall_low"] < before.sum() / len(objects) < summary()["recall_high"]
    assert is_right[found["accepted"]].mean() >= 0.9


@pytest.mark.parametrize(("out", "folder"), [("audits/site", "."), ("audit", "work")])
def test_calibrate_finds_an_audit_around_the_current_folder(out, folder, monkeypatch):
    run(PLAN.replace("--out audit", f"--out {out}"))
    labels, results = (json.loads(Path(name).read_text()) for name in ("labels.json", "results.json"))
    frames = [name.removesuffix(".jpg") for name in sample(out)]
    Path(folder).mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    with pytest.raises(UqdetError, match="uqdet audit even"):
        uqdet.calibrate(labels, results, frames=frames, score_map="platt")


def test_calibrate_takes_most_of_the_frames_though_they_hold_most_of_a_draw():
    run(f"{PLAN} --frames 200")
    frames = [f"{number:04d}" for number in range(1, 271)]
    assert uqdet.calibrate("labels.json", "results.json", frames=frames, score_map="platt").fitted.frames == 270


@pytest.mark.parametrize("format", ["yolo", "mot"])
def test_a_frame_without_a_file_or_a_line_is_empty_only_on_the_users_word(format):
    """Each of three frames has one right detection, and the second was skipped."""
    names, row = [f"v/{number:06d}" for number in (1, 2, 3)], {"x1": 10, "y1": 10, "x2": 30, "y2": 30, "score": 0.99}
    pd.DataFrame([row | {"image": name, "label": "car"} for name in names]).to_csv("results.csv", index=False)
    Path("frames.txt").write_text("\n".join(names))
    if format == "mot":
        files = {"v/gt/gt.txt": "1,1,10,10,20,20,1,1,1\n3,1,10,10,20,20,1,1,1\n", "v/gt/labels.txt": "car\n"}
    else:
        files = {"classes.txt": "car\n"} | {f"labels/{name}.txt": "0 0.5 0.5 0.5 0.5\n" for name in names[::2]}
        Path("set/images/v").mkdir(parents=True)
        for name in names:
            Image.new("RGB", (40, 40)).save(f"set/images/{name}.jpg")
    for name, text in files.items():
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        Path("set", name).write_text(text)
    run(PLAN.replace("results.json", "results.csv"))
    with pytest.raises(UqdetError, match="no file or line for 1 of the 3 drawn frames: v/000002"):
        run("audit score audit --labels set")
    run("audit score audit --labels set --unlisted-empty")
    assert (summary()["precision"], summary()["recall"]) == (pytest.approx(2 / 3), 1)
