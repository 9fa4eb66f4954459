"""Labels as Ultralytics, Darknet, Roboflow, CVAT, VOC and KITTI lay them out."""

import shutil
from dataclasses import replace

import pytest

from tests.data import writers
from tests.data.writers import assert_same_labels, random_labels, write_json, write_yolo, zipped
from uqdet.core.errors import UqdetError
from uqdet.datasets.prepare import prepare
from uqdet.datasets.splits import count_labels
from uqdet.io.images.files import ImageFiles
from uqdet.io.images.source import open_source
from uqdet.io.labels.read import read_labels

LABELS = random_labels()
NAMES = f"names: {list(LABELS.classes)}\n"
CORNERS = ["x1", "y1", "x2", "y2"]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def images_of(part):
    return LABELS.frames.loc[LABELS.frames["part"] == part, "image"]


@pytest.fixture
def cats(tmp_path):
    """A YOLO data set without its data.yaml, beside another whose frames have the same names."""
    for name, labels in {"cats": LABELS, "dogs": random_labels(seed=1)}.items():
        (write_yolo(labels, tmp_path / "datasets" / name) / "data.yaml").unlink()
    return tmp_path / "datasets" / "cats"


@pytest.mark.parametrize(
    ("place", "config"),
    [
        (".", "path: datasets/cats\ntrain: images/train\nval: images/val"),
        (".", "path: cats\ntrain: images/train\nvalidation: images/val\ntest:"),
        (".", "path: C:\\me\\datasets\\cats\ntrain: images\\train\nval: [images\\val]"),
        ("project", "path: ../datasets/cats\ntrain: images/train\nval: ./images/val/"),
        ("project", "path: {cats}\ntrain: train2017.txt\nval: val2017.txt"),
        ("project", "train: {cats}/images/train\nval: {cats}/images/val"),
        ("datasets/cats", "path: /elsewhere/pets\ntrain: images/train\nval: lists/absolute.txt"),
    ],
)
def test_yolo_paths_lead_to_one_data_set(tmp_path, cats, place, config):
    for part in ("train", "val"):
        write(cats / f"{part}2017.txt", "".join(f"./images/{part}/{image}.jpg\n" for image in images_of(part)))
    write(cats / "lists/absolute.txt", "".join(f"/elsewhere/images/val/{image}.jpg\n" for image in images_of("val")))
    path = write(tmp_path / place / "cats.yaml", f"{config.format(cats=cats)}\n{NAMES}")
    assert_same_labels(read_labels(path), LABELS)


def test_yolo_path_within_a_folder_or_zip(tmp_path, cats):
    path = write(cats.parent / "data.yaml", f"path: cats\ntrain: images/train\nval: images/val\n{NAMES}")
    assert_same_labels(read_labels(zipped(cats.parent)), LABELS)
    path.write_text(path.read_text().replace("cats", "birds"))
    with pytest.raises(UqdetError, match="images/train may be cats/images/train or dogs/images/train"):
        read_labels(path)


def test_a_folder_of_background_images_has_frames_and_an_unlabelled_test_part_has_none(cats):
    for folder in ("background", "images/test"):
        writers.write_images(random_labels(2), cats / folder, folder[-4:] + "_{image}.png")
    path = write(cats / "data.yaml", f"train: images/train\nval: [images/val, background]\ntest: images/test\n{NAMES}")
    frames = read_labels(path).frames
    others = frames.set_index("image")["part"].drop(writers.as_named_in("yolo", LABELS).frames["image"])
    assert others.to_dict() == {"background/ound_f0000": "val", "background/ound_f0001": "val"}


@pytest.mark.parametrize("given", ["data.yaml", "."])
@pytest.mark.parametrize("run", ["runs/detect/val", "my_project/exp2"])
def test_predictions_beside_the_labels_are_not_labels(tmp_path, given, run):
    write_yolo(LABELS, tmp_path)
    for image in images_of("val"):  # the last of which has no label file of its own
        write(tmp_path / run / "labels" / f"{image}.txt", "0 0.5 0.5 0.1 0.1 0.9\n")
    write(tmp_path / run / "args.yaml", "name: val\n")
    write_json(tmp_path / run / "results.json", [{"name": "car", "class": 0, "confidence": 1, "box": {}}])
    assert_same_labels(read_labels(tmp_path / given), LABELS)


@pytest.mark.parametrize("name", ["license_plate_1", "readme_sign", "train", "test"])
def test_a_label_file_may_have_any_name(tmp_path, name):
    labels = replace(LABELS, frames=LABELS.frames.replace("f0002", name), boxes=LABELS.boxes.replace("f0002", name))
    write(write_yolo(labels, tmp_path) / "labels/val/LICENSE.txt", "Copyright 2020 by 3 of us\n")
    assert (
        (read_labels(tmp_path).boxes["image"] == f"images/val/{name}").sum()
        == (LABELS.boxes["image"] == "f0002").sum()
        > 0
    )


@pytest.mark.parametrize("given", [".", "obj.data"])
def test_darknet_lists_split_one_folder(tmp_path, cats, given):
    data = write(tmp_path / "data/obj.names", "\n".join(LABELS.classes)).parent
    (data / "obj").mkdir()
    for file in cats.rglob("*.*"):
        shutil.copy(file, data / "obj")
    for part, name in {"train": "learn", "val": "check"}.items():
        write(data / f"{name}.txt", "".join(f"data/obj/{image}.jpg\n" for image in images_of(part)))
    write(data / "obj.data", "classes = 8\ntrain = data/learn.txt\nvalid = data/check.txt\nnames = data/obj.names\n")
    assert_same_labels(read_labels(data / given), LABELS)


def test_yolo_that_validates_on_its_training_images_is_scored_and_counted_but_not_trained_on(cats):
    path = write(cats / "data.yaml", f"train: images\nval: images/val\n{NAMES}")
    assert_same_labels(read_labels(path), LABELS)
    counts, remarks = count_labels(path)
    assert counts["frames"] == 12
    assert any("in both train and val" in remark for remark in remarks)
    with pytest.raises(UqdetError, match="in both train and val, so a model would be tested"):
        prepare(path, ImageFiles(open_source(cats)), LABELS.classes, {})


def test_one_yolo_label_file_serves_two_extensions(tmp_path):
    write_yolo(LABELS, tmp_path)
    shutil.copy(tmp_path / "images/val/f0002.jpg", tmp_path / "images/val/f0002.png")
    counts = read_labels(tmp_path).boxes["image"].value_counts()
    assert counts["images/val/f0002.jpg"] == counts["images/val/f0002.png"] == (LABELS.boxes["image"] == "f0002").sum()


def coco(categories, *annotations):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 200}],
        "categories": [{"id": key, "name": name} for key, name in categories.items()],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [60, 90, 80, 20]} | item for item in annotations],
    }


def test_classes_that_differ_by_case_stay_apart(tmp_path):
    path = write_json(tmp_path / "train.json", coco({1: "K", 2: "k"}, {}, {"category_id": 2}))
    assert list(read_labels(path).boxes["label"]) == ["K", "k"]
    assert list(read_labels(path, ["k"]).boxes["label"]) == ["k"]
    assert list(read_labels(path, class_map={"k": "king"}).boxes["label"]) == ["K", "king"]


def test_two_files_may_spell_one_class_differently(tmp_path):
    write_json(tmp_path / "train.json", coco({1: "Car"}, {}))
    write_json(tmp_path / "val.json", coco({1: "car"}, {"bbox": [1, 1, 9, 9]}))
    assert read_labels(tmp_path).classes == ("Car",)


@pytest.mark.parametrize(
    ("extra", "corners"),
    [
        ({"attributes": {"rotation": 90.0}}, [90, 60, 110, 140]),
        ({"attributes": {"rotation": 180}}, [60, 90, 140, 110]),
        ({"attributes": {"rotation": 315}}, [100 - 25 * 2**0.5] * 2 + [100 + 25 * 2**0.5] * 2),
        ({"attributes": {"rotation": "left"}}, [60, 90, 140, 110]),
        ({"attributes": {"rotation": 90}, "segmentation": [[60, 90, 140, 90, 140, 110]]}, [60, 90, 140, 110]),
    ],
)
def test_a_rotated_box_of_cvat_becomes_the_upright_box_around_it(tmp_path, extra, corners):
    labels = read_labels(write_json(tmp_path / "a.json", coco({1: "bolt"}, extra)))
    assert labels.boxes[CORNERS].to_numpy()[0] == pytest.approx(corners)


def test_voc_difficult_objects_rotation_and_stale_file_names(tmp_path):
    box = "<bndbox><xmin>61</xmin><ymin>91</ymin><xmax>140</xmax><ymax>110</ymax></bndbox>"
    turned = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    objects = "".join(f"<object><name>cat</name>{box}{more}</object>" for more in ("<difficult>1</difficult>", turned))
    path = write(tmp_path / "new.xml", f"<annotation><filename>old.jpg</filename>{objects}</annotation>")
    boxes = read_labels(path).boxes
    assert boxes[["image", "ignore"]].to_numpy().tolist() == [["new", True], ["new", False]]
    assert boxes[CORNERS].to_numpy().ravel() == pytest.approx([60, 90, 140, 110, 90, 60, 110, 140])
    path.write_text(path.read_text().replace("<xmax>140</xmax>", ""))
    with pytest.raises(UqdetError, match=r"new\.xml, object 1: xmax is missing"):
        read_labels(tmp_path)
    path.write_text(path.read_text()[:-30])
    with pytest.raises(UqdetError, match=r"new\.xml is not valid XML"):
        read_labels(tmp_path)


def test_voc_split_into_trainval_and_test(tmp_path):
    lists = writers.write_voc(LABELS, tmp_path) / "ImageSets/Main"
    (lists / "train.txt").rename(lists / "trainval.txt"), (lists / "val.txt").rename(lists / "test.txt")
    assert list(read_labels(tmp_path).frames["part"]) == list(LABELS.frames["part"].replace("val", "test"))


def test_inspect_counts_every_kitti_class(tmp_path):
    write(tmp_path / "0.txt", "".join(f"{name} 0 0 0 10 20 30 50 1 1 1 1 1 1 1\n" for name in ("Car", "Van", "Truck")))
    assert count_labels(tmp_path)[0]["boxes"] == {"Car": 1, "Truck": 1, "Van": 1}


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("a.json", '{"shapes": [], "imagePath": "a.jpg"}', "LabelMe"),
        ("a.json", '[{"image": "a.jpg", "annotation_id": 1, "annotator": 1}]', "Label Studio"),
        ("a.json", '[{"image": "a.jpg", "annotations": []}]', "CreateML"),
        ("annotations.xml", "<dataset><images/></dataset>", "dlib"),
        ("_annotations.csv", "filename,xmin\n", "CSV"),
        ("train.tfrecord", "", "TFRecord"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, content, format):
    for path in (write(tmp_path / name, content), tmp_path):
        with pytest.raises(UqdetError, match=rf"{name} is {format}.*does not read"):
            read_labels(path)
