"""Labels and results of MOTChallenge, KITTI tracking and VisDrone."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import uqdet
from tests.data.writers import zipped
from uqdet.analysis.matching.average_precision import class_aps
from uqdet.core.errors import UqdetError
from uqdet.datasets.prepare import prepare
from uqdet.io.images.files import ImageFiles
from uqdet.io.images.source import open_source
from uqdet.io.read import read
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.params import Statistics

SHARED = Path(__file__).parents[3] / "shared" / "data"
SEQINFO = "[Sequence]\nname=x\nimDir=img1\nseqLength=4\nimWidth=640\nimHeight=480\n"
GT = """\
1,7,10,10,40,100,1,1,1
2,7,-30,10,40,100,1,1,0.25
1,8,200,10,80,200,0,7,1
1,9,400,10,80,200,0,3,1
1,10,500,10,80,200,0,6,1
"""
DET = """\
1,3,10,10,40,100,0.9,-1,-1,-1
1,4,200,10,80,200,0.8,-1,-1,-1
1,5,210,20,20,50,0.7,-1,-1,-1
1,6,400,10,80,200,0.6,-1,-1,-1
1,-1,500,10,80,200,0.5,-1,-1,-1
2,3,-30,10,40,100,0.4,-1,-1,-1
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def mot(root, *videos):
    for video in videos:
        write(root / video / "gt/gt.txt", GT)
        write(root / video / "det/det.txt", DET)
        write(root / video / "seqinfo.ini", SEQINFO)
    return root


def matched(labels, results, **options):
    reading = read(labels, results, **options)
    return MatchedDetections("test", reading.detections, reading.labels["test"], Statistics(resamples=0))


def outcomes(split):
    return "".join(np.where(split.match.correct, "T", np.where(split.match.ignored, "-", "F")))


def kitti_line(frame, track, name, box, score=""):
    return f"{frame} {track} {name} 0 0 -10 {' '.join(map(str, box))} 1 1 1 0 0 0 0 {score}".strip() + "\n"


@pytest.mark.parametrize("given", ["", "MOT17-02", "MOT17-02/gt", "MOT17-02/gt/gt.txt", "zip"])
def test_mot_labels_have_every_frame_and_their_tracks(tmp_path, given):
    root = mot(tmp_path / "train", "MOT17-02")
    labels = uqdet.read_labels(zipped(root) if given == "zip" else root / given)
    assert list(labels.frames["image"]) == [f"MOT17-02/00000{frame}" for frame in (1, 2, 3, 4)]
    assert set(labels.frames["sequence"]) == {"MOT17-02"}
    assert labels.frames[["width", "height"]].iloc[0].tolist() == [640, 480]
    objects = labels.boxes[~labels.boxes["ignore"]]
    assert objects[["x1", "x2", "track_id", "occluded"]].to_numpy().tolist() == [[10, 50, 7, False], [-30, 10, 7, True]]
    assert labels.classes == ("pedestrian",)


@pytest.mark.parametrize(("video", "expected"), [("MOT17-02", "T-FFFT"), ("MOT20-02", "T-FF-T")])
def test_a_detection_on_a_distractor_is_ignored_but_not_one_within_it(tmp_path, video, expected):
    root = mot(tmp_path / "train", video)
    split = matched(root, root)
    assert outcomes(split) == expected
    assert len(split.images) == 4
    np.testing.assert_array_equal(split.detections.rows["track_id"], [3, 4, 5, 6, np.nan, 3])
    summary = uqdet.evaluate(root, root, analyses=["accuracy"], intervals=False).summary
    last = 2 / len(expected.replace("-", ""))
    assert summary["coco_ap50"] == pytest.approx((51 + 50 * last) / 101, abs=1e-4)


@pytest.mark.parametrize(
    "saved",
    [
        DET.replace(",", " "),
        DET.replace(",", ", "),
        DET.replace(",", "\t"),
        "".join(f",{line}\n" for line in DET.splitlines()),
        DET.replace(",", ";").replace(".", ","),
        DET.replace(",-1,-1,-1", "").replace("\n", "\r\n\r\n"),
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + DET,
        DET.replace(",-1,-1,-1", ",0,-1"),
        "".join(",".join(f"{float(field):.18e}" for field in line.split(",")) + "\n" for line in DET.splitlines()),
    ],
)
def test_mot_results_as_trackers_and_spreadsheets_save_them(tmp_path, saved):
    split = matched(mot(tmp_path / "train", "MOT17-02"), write(tmp_path / "test.txt", saved))
    assert outcomes(split) == "T-FFFT"


def test_only_videos_with_a_file_are_scored_also_after_a_round_trip(tmp_path):
    root = mot(tmp_path / "train", "a", "b", "c")
    write(tmp_path / "out/a.txt", DET)
    write(tmp_path / "out/b.txt", "")
    uqdet.write_predictions(uqdet.read_predictions(tmp_path / "out"), tmp_path / "out.parquet")
    for results in (tmp_path / "out", tmp_path / "out.parquet"):
        split = matched(root, results)
        assert ([image[0] for image in split.images], len(split.objects)) == (list("aaaabbbb"), 4)
    assert "1 of 3 labelled videos have no file" in read(root, tmp_path / "out").remarks[-1]


@pytest.mark.parametrize("videos", [["MOT17-02"], ["MOT17-02", "MOT17-05"]])
def test_results_of_another_video_are_refused(tmp_path, videos):
    with pytest.raises(UqdetError, match="the labels lack its video MOT17-04"):
        read(mot(tmp_path / "train", *videos), write(tmp_path / "MOT17-04.txt", DET))


def test_mot17s_three_copies_of_a_video_are_one_sequence(tmp_path):
    labels = uqdet.read_labels(mot(tmp_path, "MOT17-02-DPM", "MOT17-02-SDP", "MOT17-04-SDP"))
    assert sorted(set(labels.frames["sequence"])) == ["MOT17-02", "MOT17-04-SDP"]


def test_mot15_has_positions_in_the_world_and_no_classes(tmp_path):
    lines = ["1,1,10,10,40,100,1,4.48,5.5,0", "1,2,90,10,40,100,1,7,5.5,0", "1,3,190,10,40,100,0,2.25,1.5,0"]
    labels = uqdet.read_labels(write(tmp_path / "TUD-Campus/gt/gt.txt", "\n".join(lines)))
    assert (labels.classes, labels.boxes["track_id"].tolist()) == (("pedestrian",), [1, 2])


def test_results_are_not_taken_for_labels(tmp_path):
    with pytest.raises(UqdetError, match=r"line 1: it has a score of 0\.9, as results do"):
        uqdet.read_labels(write(tmp_path / "a.txt", DET))


def test_a_huge_number_of_frames_is_refused(tmp_path):
    write(mot(tmp_path, "a") / "a/seqinfo.ini", SEQINFO.replace("=4\n", "=1000000000\n"))
    with pytest.raises(UqdetError, match="over the limit of 2,000,000"):
        uqdet.read_labels(tmp_path)


def test_cvats_export_and_other_data_keep_their_classes(tmp_path):
    write(tmp_path / "MOTOR/gt/gt.txt", "1,1,10,10,40,40,1,2,1\n1,2,60,10,40,40,0,2,1\n2,3,10,10,40,40,1,1,1\n")
    assert uqdet.read_labels(tmp_path).classes == ("1", "2")
    write(tmp_path / "MOTOR/gt/labels.txt", "cod\nseal\n")
    boxes = uqdet.read_labels(tmp_path).boxes
    assert list(zip(boxes["label"], boxes["ignore"], strict=True)) == [("seal", False), ("seal", True), ("cod", False)]


def test_a_study_and_predictions_find_the_frames_in_img1(tmp_path):
    root = mot(tmp_path / "train", "a", "b")
    names = [f"{video}/img1/00000{frame}.jpg" for video in "ab" for frame in (1, 2, 3, 4)]
    for name in names:
        (root / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (640, 480)).save(root / name)
    labels, _ = prepare(root, ImageFiles(open_source(root), {name: name for name in names}), ["person"], {})
    assert list(labels.frames["file"]) == names
    found = uqdet.Detections.from_arrays([[10, 10, 50, 110]], [0.9], ["person"], ["b/img1/000001.jpg"], frames=names)
    assert list(read(root, found).detections.rows["image"]) == ["b/000001"]


def test_kitti_tracking_follows_its_devkit(tmp_path):
    left, middle, right = (0, 0, 100, 100), (200, 0, 300, 100), (400, 0, 500, 100)
    truth = [(0, 1, "Car", left), (0, 2, "Van", middle), (0, -1, "DontCare", right), (2, 3, "Pedestrian", left)]
    truth += [(2, 4, "Person", middle), (2, 5, "Cyclist", right)]
    write(tmp_path / "training/label_02/0000.txt", "".join(kitti_line(*row) for row in truth))
    write(tmp_path / "training/calib/0000.txt", "P0: 1 0 0 0 0 1 0 0 0 0 1 0\n")
    found = [(0, "Car", left), (0, "Car", middle), (0, "Car", (210, 10, 240, 40)), (0, "Car", (410, 10, 440, 40))]
    found += [(2, "Pedestrian", left), (2, "Pedestrian", middle), (2, "Pedestrian", right), (4, "Car", left)]
    results = write(tmp_path / "data/0000.txt", "".join(kitti_line(at, 1, *row, 0.9) for at, *row in found))
    split = matched(tmp_path / "training", results)
    assert (split.classes, outcomes(split)) == (("Car", "Pedestrian"), "T-F-T-FF")
    assert list(split.labels.frames["sequence"]) == ["0000"] * 5  # two frames after the last box, which results name
    assert split.objects["track_id"].tolist() == [1, 3]

    write(tmp_path / "training/evaluate_tracking.seqmap.training", "0000 empty 000000 000009\n")
    assert len(matched(tmp_path / "training", results).images) == 9
    (tmp_path / "training/evaluate_tracking.seqmap.training").unlink()
    with pytest.raises(UqdetError, match="are not in the labels"):
        read(tmp_path / "training", write(results, kitti_line(300, 1, "Car", left, 0.9)))


@pytest.mark.parametrize("prefix", ["", "1,5,"])
def test_visdrones_images_and_videos(tmp_path, prefix):
    truth = ["0,0,100,100,0,0,0,0", "10,10,20,20,1,4,0,0", "200,0,50,50,1,4,0,1", "300,0,50,50,1,1,0,0,"]
    write(tmp_path / "val/annotations/a.txt", "".join(f"{prefix}{line}\n" for line in [*truth, "400,0,50,50,0,11,0,0"]))
    found = ["10,10,20,20,0.9,4", "200,0,50,50,0.8,4", "300,0,50,50,0.7,1", "400,0,50,50,0.6,4"]
    write(tmp_path / "out/a.txt", "".join(f"{prefix}{line},-1,-1\n" for line in found))
    split = matched(tmp_path / "val", tmp_path / "out")
    assert outcomes(split) == "-TTF"
    assert split.objects[["label", "occluded"]].to_numpy().tolist() == [["car", True], ["pedestrian", False]]


def test_stated_sequences_and_tracks_of_json_labels(tmp_path):
    coco = {
        "videos": [{"id": 3, "name": "harbour"}],
        "images": [{"id": 1, "file_name": "a.jpg", "video_id": 3}, {"id": 2, "file_name": "b.jpg", "video_id": 4}],
        "categories": [{"id": 1, "name": "boat"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9], "track_id": 12}],
    }
    box = {"id": "00012", "category": "boat", "box2d": {"x1": 1, "y1": 1, "x2": 9, "y2": 9}}
    scalabel = [{"name": "a.jpg", "videoName": "harbour", "labels": [box]}, {"name": "a.jpg", "videoName": "4"}]
    for content in (coco, scalabel):
        (tmp_path / "labels.json.gz").write_bytes(gzip.compress(json.dumps(content).encode()))
        labels = uqdet.read_labels(tmp_path / "labels.json.gz")
        assert (set(labels.frames["sequence"]), labels.boxes["track_id"].tolist()) == ({"harbour", "4"}, [12])


@pytest.mark.slow
@pytest.mark.skipif(not (SHARED / "mot17").exists(), reason="../shared/data is absent")
@pytest.mark.parametrize(
    ("results", "frames", "aps"),
    [
        ("mot17/yolox_x.zip", 2652, {"pedestrian": 0.9004}),
        ("kitti-tracking/rrc.zip", 8008, {"Car": 0.9128, "Pedestrian": 0.7558}),
    ],
)
def test_the_benchmarks_own_files_give_the_known_ap(results, frames, aps):
    split = matched((SHARED / results).with_name("labels.zip"), SHARED / results)
    assert len(split.images) == frames
    assert {name: ap.value for name, ap in class_aps(split, split.match).items()} == pytest.approx(aps, abs=0.002)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """Results on six videos, of which those above 0.5 are right, and a calibration with a threshold."""
    root, rng = tmp_path_factory.mktemp("videos"), np.random.default_rng(0)
    for video in "abcdef":
        truth, found = [], []
        for frame in range(1, 31):
            x, y = rng.integers(0, 300, 2)
            truth.append(f"{frame},1,{x},{y},50,100,1,1,1\n")
            found.append(f"{frame},4,{x + rng.normal():.1f},{y},50,100,{rng.uniform(0.6, 1):.3f},-1,-1,-1\n")
            found.append(f"{frame},-1,{x + 200},{y},50,100,{rng.uniform(0, 0.3):.3f},-1,-1,-1\n")
        write(root / f"labels/{video}/gt/gt.txt", "".join(truth))
        write(root / f"results/{video}.txt", "".join(found))
    return root / "results", uqdet.calibrate(root / "labels", root / "results", precision=0.8, score_map="platt")


@pytest.mark.parametrize(("given", "out"), [("", "folder"), ("", "all.zip"), ("a.txt", "one.txt")])
def test_apply_writes_the_accepted_lines_with_their_calibrated_scores(calibrated, tmp_path, given, out):
    results, calibration = calibrated
    for _ in range(2):  # an output replaces an earlier one
        applied = uqdet.apply(calibration, results / given, out=tmp_path / out).rows
    accepted, again = applied[applied["accepted"]], uqdet.read_predictions(tmp_path / out).rows
    assert len(applied) / 2 * 0.9 <= len(accepted) < len(applied)
    np.testing.assert_allclose(again["score"], accepted["calibrated_score"], atol=1e-8)
    np.testing.assert_array_equal(again[["x1", "y2", "track_id"]], accepted[["x1", "y2", "track_id"]])


def test_apply_replaces_neither_its_input_nor_other_results(calibrated, tmp_path):
    results, calibration = calibrated
    with pytest.raises(UqdetError, match="one of the inputs"):
        uqdet.apply(calibration, results, out=results, force=True)
    with pytest.raises(UqdetError, match="cannot hold the 6 files"):
        uqdet.apply(calibration, results, out=tmp_path / "one.txt")
    other = write(tmp_path / "f.txt", DET)
    with pytest.raises(UqdetError, match="--force"):
        uqdet.apply(calibration, results, out=tmp_path)
    assert (other.read_text(), list(tmp_path.iterdir())) == (DET, [other])


@pytest.mark.parametrize(
    "saved",
    [
        "1;3;1.055;370;125;375;0,9\n1.001;3;20;370;125;375;1",
        "1;3;1.055,0;370,0;125,0;375,0;0,9\n1.001;3;20,0;370,0;125,0;375,0;1,0",
        "1;3;1.055;370;125;375;1\n1.001;3;20;370;125;375;1",
        "1\t3\t1,055\t370\t125\t375\t0.9\t-1\n1,001\t3\t20\t370\t125\t375\t1\t-1",
        '1,3,"1,055",370,125,375,0.9\n"1,001",3,20,370,125,375,1',
        '1,3,"1055,0",370,125,375,"0,9"\n1001,3,20,370,125,375,1',
        "1;3;1055;370;125;375;1.000\n1001;3;20;370;125;375;1.000",
    ],
)
def test_thousands_separators_are_not_decimal_marks(tmp_path, saved):
    found = uqdet.read_predictions(write(tmp_path / "a.txt", saved))
    assert found.boxes.tolist() == [[1055, 370, 1180, 745], [20, 370, 145, 745]]
    assert found.rows["image"].tolist() == ["a/000001", "a/001001"] and found.rows["score"].iloc[1] == 1


def test_three_decimals_stay_decimals_and_voc_text_may_group_too(tmp_path):
    found = uqdet.read_predictions(write(tmp_path / "a.txt", "1;3;1.055;37.500;12.250;10.000;1"))
    assert found.boxes[0, :2].tolist() == [1.055, 37.5]
    found = uqdet.read_predictions(write(tmp_path / "b.txt", "car 0,9 1.055 371 1.180 745"))
    assert found.boxes.tolist() == [[1054, 370, 1180, 745]]


def moving_cars(path, frames, shift=0, score=""):
    boxes = [(frame, [10 + 8 * frame, top, 70 + 8 * frame, top + 40]) for frame in frames for top in (10, 100)]
    return write(path, "".join(kitti_line(frame + shift, 1, "Car", box, score) for frame, box in boxes))


def test_results_that_count_frames_from_1_are_refused_but_not_a_late_tracker(tmp_path):
    labels = moving_cars(tmp_path / "label_02/0000.txt", range(20)).parent
    with pytest.raises(UqdetError, match="Take 1 off every frame's number"):
        read(labels, moving_cars(tmp_path / "data/0000.txt", range(20), shift=1, score=0.9))
    assert outcomes(matched(labels, moving_cars(tmp_path / "data/0000.txt", range(2, 20), score=0.9))) == "T" * 36


def test_results_of_every_fifth_frame_are_told(tmp_path):
    labels = moving_cars(tmp_path / "label_02/0000.txt", range(20)).parent
    remarks = read(labels, moving_cars(tmp_path / "data/0000.txt", range(0, 20, 5), score=0.9)).remarks
    assert any("16 of 20 frames with objects have no line" in remark for remark in remarks)
