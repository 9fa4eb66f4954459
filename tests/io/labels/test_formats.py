import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.data import writers
from tests.data.writers import CLASSES, WRITERS, assert_same_labels, random_labels, write_json, zipped
from uqdet.core.errors import UqdetError
from uqdet.io.labels.read import read_labels

LABELS = random_labels()
CORNERS = ["x1", "y1", "x2", "y2"]


def one_object_each(*categories):
    box = {"x1": 10, "y1": 20, "x2": 29, "y2": 49}
    return [{"name": "a.jpg", "labels": [{"category": name, "box2d": box} for name in categories]}]


@settings(max_examples=25)
@given(st.sampled_from(list(WRITERS)), st.integers(0, 999), st.tuples(st.integers(30, 90), st.integers(30, 90)))
def test_any_labels_read_back_the_same_from_every_format(format, seed, size):
    labels = random_labels(6, seed, size)
    with tempfile.TemporaryDirectory() as folder:
        assert_same_labels(read_labels(WRITERS[format](labels, Path(folder))), labels)


@pytest.mark.parametrize("format", WRITERS)
def test_a_zip_with_clutter_and_accents_reads_as_the_folder(tmp_path, format):
    folder = WRITERS[format](LABELS, tmp_path / "données à moi" / "inner folder").parent
    for clutter in ("__MACOSX/train/._f0000.json", ".DS_Store", "inner folder/._f0001.txt"):
        (folder / clutter).parent.mkdir(parents=True, exist_ok=True)
        (folder / clutter).write_bytes(b"\x00\x05\x16\x07\xff")
    (folder / "README.txt").write_text("1 2 3 4 5 are not labels")
    assert_same_labels(read_labels(zipped(folder)), LABELS)
    assert_same_labels(read_labels(folder), LABELS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("format", WRITERS)
def test_files_saved_on_windows(tmp_path, format, encoding):
    for path in WRITERS[format](LABELS, tmp_path).rglob("*"):
        if path.suffix in (".json", ".txt", ".yaml", ".xml"):
            path.write_bytes((path.read_text() + "\n").replace("\n", "\r\n").encode(encoding))
    assert_same_labels(read_labels(tmp_path), LABELS)


def test_bdd_boxes_include_their_last_pixel(tmp_path):
    labels = read_labels(write_json(tmp_path / "a.json", one_object_each("car")))
    assert labels.boxes[CORNERS].to_numpy().tolist() == [[10, 20, 30, 50]]


def test_classes_of_any_generation_and_case(tmp_path):
    names = "Pedestrian", "BICYCLE", " car ", "traffic light", "other vehicle", "trailer"
    boxes = read_labels(write_json(tmp_path / "a.json", one_object_each(*names))).boxes
    assert list(boxes["label"]) == ["person", "bike", "car", "car", "truck"]
    assert list(boxes["ignore"]) == [False, False, False, True, True]


def test_classes_and_their_map_are_the_callers(tmp_path):
    path = write_json(tmp_path / "a.json", one_object_each("car", "bus", "person", "rider", "truck", "traffic sign"))
    class_map = {"car": "vehicle", "Bus": "vehicle", "rider": "ignore", "truck": None}
    labels = read_labels(path, ["vehicle", "pedestrian", "truck", "traffic sign"], class_map=class_map)
    assert list(labels.boxes["label"]) == ["vehicle", "vehicle", "pedestrian", "", "traffic sign"]
    assert list(labels.boxes["ignore"]) == [False, False, False, True, False]


def test_labels_of_other_classes_say_what_they_hold(tmp_path):
    path = write_json(tmp_path / "a.json", one_object_each("dog", "cat"))
    assert read_labels(path).classes == ("cat", "dog")
    with pytest.raises(UqdetError, match=r"it has cat, dog\. Set data\.classes"):
        read_labels(path, CLASSES)


def test_kaggle_folders_do_not_change_a_frames_part(tmp_path):
    folder = writers.write_bdd(LABELS, tmp_path) / "100k" / "train"
    for name, path in zip(["trainA", "testA", "testB"], sorted(folder.iterdir()), strict=False):
        (folder / name).mkdir()
        path.rename(folder / name / path.name)
    assert_same_labels(read_labels(tmp_path), LABELS)


def test_coco_ids_and_numbers_as_text(tmp_path):
    content = writers.coco_content(LABELS)
    for item in content["annotations"]:
        item |= {"image_id": str(item["image_id"]), "bbox": [str(value) for value in item["bbox"]], "iscrowd": "0"}
    content["images"] = [image | {"file_name": "C:\\data\\" + image["file_name"]} for image in content["images"]]
    content["images"][0]["attributes"] = {"Weather": "rainy", "source": "van"}
    labels = read_labels(write_json(tmp_path / "a.json", content))
    assert labels.boxes[CORNERS].to_numpy() == pytest.approx(LABELS.boxes[CORNERS].to_numpy())
    assert list(labels.boxes["image"]) == list("C:/data/" + LABELS.boxes["image"])
    assert list(labels.frames.loc[0, ["weather", "attribute_source"]]) == ["rainy", "van"]


def test_coco_annotation_of_an_unknown_image(tmp_path):
    content = writers.coco_content(LABELS)
    content["annotations"][2]["image_id"] = 7
    with pytest.raises(UqdetError, match=r"a\.json, annotation 3: image_id 7"):
        read_labels(write_json(tmp_path / "a.json", content))


@pytest.fixture
def yolo(tmp_path):
    """As Roboflow packs it, with each part's frames numbered from 0."""
    (tmp_path / "data.yaml").write_text("train: ../train/images\nval: ../valid/images\nnames: {0: cone, 1: 7}\n")
    for part, line in (("train", "1 0.1 0.2 0.5 0.1 0.3 0.9"), ("valid", "0 0,5 0,5 0,2 0,4")):
        for folder in ("images", "labels"):
            (tmp_path / part / folder).mkdir(parents=True)
        Image.new("RGB", (200, 100)).save(tmp_path / part / "images" / "0.PNG")
        (tmp_path / part / "labels" / "0.txt").write_text(line)
    return tmp_path


def test_yolo_polygons_and_namesakes(yolo):
    labels = read_labels(yolo / "data.yaml")
    assert labels.frames["image"].is_unique
    assert list(labels.frames["part"]) == ["train", "val"]
    assert list(labels.boxes["label"]) == ["7", "cone"]
    assert labels.boxes[CORNERS].to_numpy().ravel() == pytest.approx([20, 10, 100, 90, 80, 30, 120, 70])


@pytest.mark.parametrize("inner", ["valid", "valid/labels"])
def test_one_part_of_a_yolo_data_set(yolo, inner):
    assert read_labels(yolo / inner).boxes[CORNERS].to_numpy().ravel() == pytest.approx([80, 30, 120, 70])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_yolo_boxes_are_fractions_of_the_upright_image(yolo, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    (yolo / "valid/images/0.PNG").unlink()
    Image.new("RGB", (100, 200)).save(yolo / f"valid/images/0{suffix}", exif=exif)
    assert read_labels(yolo).boxes[CORNERS].to_numpy()[1] == pytest.approx([80, 30, 120, 70])


def test_yolo_never_takes_a_namesake_from_another_part(yolo):
    (yolo / "valid/images/0.PNG").unlink()
    with pytest.raises(UqdetError, match="no readable image"):
        read_labels(yolo)


def test_yolo_without_images_needs_a_size(yolo):
    for part in ("train", "valid"):
        shutil.rmtree(yolo / part / "images")
    assert read_labels(yolo, image_size=(200, 100)).boxes["x2"].tolist() == pytest.approx([100, 120])
    with pytest.raises(UqdetError, match="there are no images here"):
        read_labels(yolo)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0.2", "3 numbers after the class"),
        ("0 50 50 20 20", "looks like pixels"),
        ("2 0.5 0.5 0.2 0.2", "class 2 is not among the 2 names"),
        ("0 nan 0.5 0.2 0.2", "finite number"),
    ],
)
def test_a_bad_yolo_line_is_named(yolo, line, cause):
    (yolo / "valid/labels/0.txt").write_text(f"0 0.5 0.5 0.2 0.2\n{line}")
    with pytest.raises(UqdetError, match=rf"0\.txt, line 2: .*{cause}"):
        read_labels(yolo)


def test_kitti_classes_by_default(tmp_path):
    types = ["Car", "Van", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc", "DontCare"]
    lines = [f"{name} 0 {number % 4} 0 10 20 30 50 1 1 1 1 1 1 1\n" for number, name in enumerate(types)]
    (tmp_path / "000001.txt").write_text("".join(lines))
    boxes = read_labels(tmp_path, CLASSES).boxes
    assert list(boxes["label"]) == ["car", "car", "person", "person", "rider", "train", "", ""]
    assert list(boxes["ignore"]) == [False] * 6 + [True] * 2
    assert list(boxes["occluded"][:3]) == [False, True, True]
    assert boxes[CORNERS].to_numpy()[0].tolist() == [10, 20, 30, 50]
    assert set(read_labels(tmp_path).classes) == {"Car", "Pedestrian", "Cyclist", "Tram"}

    (tmp_path / "000001.txt").write_text("".join(lines)[:-12])
    with pytest.raises(UqdetError, match=r"000001\.txt, line 8: it has 9 fields"):
        read_labels(tmp_path)


def test_real_labels_of_each_generation(shared_data):
    for folder in ("combined-2018", "det20"):
        root = shared_data / "label-formats" / folder
        frames = [frame for path in root.rglob("*.json") for frame in json.loads(path.read_text())]
        cars = [item["box2d"] for frame in frames for item in frame["labels"] if item["category"] == "car"]
        labels = read_labels(root)
        assert (len(labels.frames), labels.kind) == (2, "sample")
        assert sorted(labels.boxes.query("label == 'car'")["x2"]) == sorted(box["x2"] + 1 for box in cars)
