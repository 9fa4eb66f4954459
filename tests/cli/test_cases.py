"""Files as users of other tools bring them. Each must give the AP of the clean files, at once or as its message says.

A case writes its files, and returns the labels, the results and any further arguments.
"""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.cli.scene import Scene, write
from tests.io.test_checks import COCO_IDS, EIGHTY

VAL, TRAIN = Scene.random(0), Scene.random(1).named("old_{}.jpg")
ANIMALS = replace(VAL, classes=("person", "dog", "horse"))
IN_80, IN_91 = (0, 16, 17), (1, 18, 19)
NAMES = f"names: {list(VAL.classes)}\n"
PARTS = "train: images/train\nval: images/val\n"
READ, QUESTIONED = [], []


def read(case):
    READ.append(pytest.param(case, id=case.__name__))


def questioned(status, message):
    return lambda case: QUESTIONED.append(pytest.param(case, status, message, id=case.__name__))


def yolo(config=PARTS + NAMES, val=VAL, train=TRAIN, ids=(0, 1, 2), folder="data"):
    train.yolo(f"{folder}/{{}}/train", ids)
    val.yolo(f"{folder}/{{}}/val", ids)
    return write(f"{folder}/data.yaml", config)


def cvat_yolo(subset="train", with_images=True):
    VAL.yolo(f"data/obj_{subset}_data", with_images=with_images)
    VAL.listing(f"data/{subset}.txt", f"data/obj_{subset}_data")
    write("data/obj.names", "\n".join(VAL.classes))
    write("data/obj.data", f"classes = 3\n{subset} = data/{subset}.txt\nnames = data/obj.names\nbackup = backup/\n")
    return "data"


def roboflow_coco(scene, part):
    root = {"id": 0, "name": "parts", "supercategory": "none"}
    children = [{"id": key, "name": name, "supercategory": "parts"} for key, name in enumerate(scene.classes, start=1)]
    return scene.coco(f"data/{part}/_annotations.coco.json", categories=[root, *children], first=0)


def table(scene):
    rows = [
        f"{scene.stem(frame)},{scene.classes[label]},{x},{y},{x + width},{y + height},{score}\n"
        for frame, label, (x, y, width, height), score in scene.found
    ]
    return write("results.csv", "".join(["image,label,x1,y1,x2,y2,score\n", *rows]))


@read
def bdd_flat_results():
    def corners(x, y, width, height):
        return {"x1": x, "y1": y, "x2": x + width - 1, "y2": y + height - 1}

    names = ("car", "person", "bus")
    frames = [
        {"name": VAL.files[frame], "labels": [{"category": names[label], "box2d": corners(*box)} for label, box in own]}
        for frame, own in VAL.by_frame()
    ]
    flat = [
        {"name": VAL.files[frame], "category": names[label], "bbox": list(corners(*box).values()), "score": score}
        for frame, label, box, score in VAL.found
    ]
    return write("det_val.json", frames), write("submission.json", flat)


@questioned(2, "pixels of a resized image")
def boxes_in_resized_pixels():
    return VAL.coco(), VAL.results(scale=[416 / 640, 416 / 480] * 2)


@read
def classes_differ_by_case():
    return replace(VAL, classes=("K", "k", "Q")).coco(), VAL.results()


@questioned(2, "category_id fits the labels far better")
def coco80_ids_on_coco91_labels():
    categories = [{"id": key, "name": name} for key, name in zip(COCO_IDS, EIGHTY, strict=True)]
    return VAL.coco(ids=IN_91, categories=categories), VAL.results(ids=[key + 1 for key in IN_80])


@read
def coco91_ids_on_yolo80_labels():
    return yolo(f"{PARTS}names: {EIGHTY}", ids=IN_80), VAL.ultralytics(ids=IN_91)


@read
def cvat_rotated_boxes():
    def turned(box):
        x, y, width, height = box
        lying = [x + (width - height) / 2, y + (height - width) / 2, height, width]
        return {"bbox": lying, "segmentation": [], "attributes": {"occluded": False, "rotation": 90.0}}

    return VAL.coco(box=turned), VAL.results()


@read
def darknet_split_lists():
    for scene, part in ((TRAIN, "train"), (VAL, "valid")):
        scene.yolo("data/obj")
        scene.listing(f"data/{part}.txt", "data/obj")
    write("data/obj.names", "\n".join(VAL.classes))
    write("data/obj.data", "classes = 3\ntrain = data/train.txt\nvalid = data/valid.txt\nnames = data/obj.names\n")
    return "data", VAL.ultralytics(ids=(0, 1, 2))


@read
def detector_has_more_classes():
    more = replace(VAL, found=[*VAL.found, (0, 3, [5, 5, 30, 30], 0.99)])
    return ANIMALS.coco(ids=IN_91), more.results(ids=(*IN_91, 15))


@questioned(2, "image_id is the number in a file's name")
def image_id_is_numeric_stem():
    scene = replace(VAL, files=tuple(f"{number:04d}.jpg" for number in range(8, 0, -1)))
    return scene.coco(), scene.ultralytics()


@read
def kitti_neighbour_classes():
    names, van = ("Car", "Pedestrian", "Cyclist"), [570, 400, 60, 60]
    for frame, own in VAL.by_frame():
        objects = [*((names[label], box) for label, box in own), ("Van", van), ("Misc", [570, 360, 30, 30])]
        lines = [f"{name} 0 0 0 {x} {y} {x + w} {y + h} 1 1 1 1 1 1 0\n" for name, (x, y, w, h) in objects]
        write(f"label_2/{VAL.stem(frame)}.txt", "".join(lines))
    return "label_2", table(replace(VAL, classes=names, found=[*VAL.found, (0, 0, van, 0.99)]))


@read
def roboflow_root_class():
    return roboflow_coco(VAL, "valid"), VAL.results(ids=(0, 1, 2), image=lambda frame: frame)


@read
def same_stem_other_extension():
    return replace(VAL, files=("shot_b.png", *VAL.files[1:])).coco(), VAL.results()


@questioned(0, "the class ids are mixed up")
def two_class_ids_swapped():
    return VAL.coco(), VAL.results(ids=(2, 1, 3))


@read
def voc_xml_labels():
    return VAL.voc(), table(VAL)


@read
def yolo_coco91_ids():
    scene = VAL.named("{:012d}.jpg", first=139)
    for each, part in ((TRAIN, "train2017"), (scene, "val2017")):
        each.yolo(f"{{}}/{part}", ids=(0, 16, 79))
        each.listing(f"{part}.txt", f"./images/{part}")
    config = f"path: .\ntrain: train2017.txt\nval: val2017.txt\nnames: {EIGHTY}"
    return write("coco.yaml", config), scene.ultralytics(ids=(1, 18, 90))


@read
def yolo_last_class_unpredicted():
    return yolo(f"{PARTS}names: {[*VAL.classes, 'screw']}"), VAL.ultralytics()


@read
def yolo_license_name():
    scene = VAL.named("license_plate_{}.jpg")
    return yolo(val=scene), scene.ultralytics()


@read
def yolo_names_with_gaps():
    return yolo(f"{PARTS}names: {{0: nut, 2: bolt, 5: washer}}", ids=(0, 2, 5)), VAL.ultralytics(ids=(0, 2, 5))


@read
def yolo_namesakes_in_train_and_val():
    yolo(val=VAL.named("{}.jpg"), train=TRAIN.named("{}.jpg"))
    return "data", VAL.named("{}.jpg").ultralytics()


@read
def yolo_path_key():
    for folder, val in (("datasets/mine", VAL), ("datasets/other", TRAIN.named("other_{}.jpg"))):
        Path(yolo(val=val, folder=folder)).unlink()
    return write("mine.yaml", f"path: datasets/mine\n{PARTS}{NAMES}"), VAL.ultralytics()


@read
def yolo_runs_folder_beside_yaml():
    VAL.text_results("runs/detect/val/labels")
    return yolo(folder="."), VAL.ultralytics("runs/detect/val/predictions.json")


@read
def yolo_txt_predictions():
    return yolo(), VAL.text_results()


@read
def yolo_val_is_train():
    VAL.yolo("data/{}/all")
    return write("data/data.yaml", f"train: images/all\nval: images/all\n{NAMES}"), VAL.ultralytics()


@read
def yolo_validation_key():
    return yolo(f"train: images/train\nvalidation: images/val\n{NAMES}"), VAL.ultralytics()


@read
def a_zip_of_the_runs_folder():
    VAL.text_results("project/runs/detect/predict/labels")
    return yolo(), shutil.make_archive("runs", "zip", "project")


@read
def cvat_yolo_with_a_subset_of_any_name():
    return cvat_yolo("Night shots"), VAL.text_results()


@read
def cvat_yolo_with_its_images_elsewhere():
    return cvat_yolo(with_images=False), VAL.ultralytics(), "--images", VAL.images("photos")


@read
def cvat_yolo_without_images():
    return cvat_yolo(with_images=False), VAL.ultralytics(), "--image-size", "640x480"


@read
def cvat_ultralytics_with_capitals():
    for scene, part in ((TRAIN, "train"), (VAL, "Validation")):
        scene.yolo(f"data/{{}}/{part}")
        scene.listing(f"data/{part}.txt", f"data/images/{part}")
    write("data/data.yaml", f"path: .\ntrain: train.txt\nValidation: Validation.txt\n{NAMES}")
    return "data", VAL.ultralytics()


@read
def roboflow_darknet():
    for scene, part in ((TRAIN, "train"), (VAL, "valid")):
        scene.yolo(f"data/{part}")
        write(f"data/{part}/_darknet.labels", "\n".join(VAL.classes))
    return "data", VAL.text_results()


@read
def roboflow_yolo():
    scene = VAL.named("shot-{}_jpg.rf.0a1b2c.jpg")
    TRAIN.yolo("data/train/{}")
    scene.yolo("data/valid/{}")
    config = f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 3\n{NAMES}"
    return write("data/data.yaml", config), scene.ultralytics()


@read
def mmdetection_on_all_of_a_roboflow_export():
    roboflow_coco(TRAIN, "train")
    roboflow_coco(VAL, "valid")
    return "data", VAL.results("test.bbox.json", image=lambda frame: frame)


@questioned(2, "do not number their classes")
def yolo_text_on_voc_labels_in_another_order():
    return VAL.voc(), VAL.text_results()


@pytest.fixture
def evaluate(command, tmp_path, monkeypatch, caplog):
    """The status and the messages. Only the AP is worked out: the rest takes most of the time and has its own tests."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uqdet.api.evaluate.output.write_page", lambda *_, **__: None)
    monkeypatch.setattr("uqdet.api.evaluate.run.chosen_analyses", lambda _: ["accuracy"])

    def run(labels, results, *more):
        arguments = ["--labels", labels, "--predictions", results, "--set", "statistics.resamples=0", *more]
        status, _, errors = command("evaluate", *arguments, "--out", "out")
        return status, errors or caplog.text

    return run


def assert_clean_ap():
    expected = VAL.ap50()
    assert 0.5 < expected < 0.95
    assert json.loads(Path("out/summary.json").read_text())["coco_ap50"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("case", READ)
def test_the_files_give_the_ap_of_the_clean_ones(evaluate, case):
    status, messages = evaluate(*case())
    assert status == 0, messages
    assert_clean_ap()


@pytest.mark.parametrize(("case", "expected", "message"), QUESTIONED)
def test_the_options_that_the_message_gives_lead_to_that_ap(evaluate, case, expected, message):
    files = case()
    status, messages = evaluate(*files)
    assert status == expected and message in messages
    advice = re.search(r"(?:[Gg]ive|suggest) ((--\S+ [^\s,.]+ ?)+)", messages)[1].split()
    assert evaluate(*files, *advice)[0] == 0
    assert_clean_ap()


def test_ultralytics_to_json_is_named(evaluate):
    found = [{"name": "bolt", "class": 0, "confidence": 0.6, "box": {"x1": 16, "y1": 10, "x2": 48, "y2": 47}}]
    status, messages = evaluate(VAL.coco(), write("results.json", found))
    assert status == 2 and "to_json()" in messages and "Give COCO results" in messages


def test_yolo_text_with_the_confidence_second_is_refused(evaluate):
    status, messages = evaluate(yolo(), VAL.text_results(line="{label} {score} {box}\n"))
    assert status == 2 and "the confidence seems to come before the box" in messages


@pytest.mark.parametrize(
    ("file", "line", "format"),
    [
        ("_annotations.txt", "shot_a.jpg 1,2,30,40,0", "YOLO in Keras"),
        ("labelTxt/shot_a.txt", "1 2 30 2 30 40 1 40 nut 0", "DOTA"),
    ],
)
def test_roboflows_other_text_labels_are_named(evaluate, file, line, format):
    write("data/valid/_classes.txt", "nut\n")
    write(f"data/valid/{file}", line)
    status, messages = evaluate("data", VAL.results())
    assert status == 2 and format in messages and "Export the labels as" in messages
