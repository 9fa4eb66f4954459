"""Decisions applied to labels of each format."""

import gzip
import html
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import uqdet
from tests.data import writers
from uqdet.analysis.review.decisions import checksum
from uqdet.core.boxes import CORNERS

NEW = [10, 12, 30, 40]


def decision(image, fix, labelled=None, predicted=None, wrong="label"):
    boxes = {"labelled": labelled, "predicted": predicted}
    boxes = {key: box and {"label": box[0], "corners": list(box[1])} for key, box in boxes.items()}
    return {"image": image, "kind": "any", "fix": fix, "wrong": wrong, **boxes}


def saved(folder, labels, *decisions):
    content = {"format_version": 1, "labels": checksum(uqdet.read_labels(labels)), "decisions": decisions}
    return writers.write_json(folder / "decisions.json", content)


def data_of_page(folder):
    page = (folder / "index.html").read_text()
    return json.loads(html.unescape(re.search('<template id="data">(.*)</template>', page)[1]))


def all_labels_wrong(folder):
    data = data_of_page(folder)
    decisions = [row["finding"] | {"wrong": "label"} for row in data["rows"]]
    return writers.write_json(folder / "decisions.json", data["file"] | {"decisions": decisions})


def contents(path):
    return {file: file.read_bytes() for file in [path, *path.rglob("*")] if file.is_file()}


def rows(boxes):
    return boxes[["image", "label", *CORNERS]].round(2).sort_values(["image", "label", *CORNERS], ignore_index=True)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("format", writers.WRITERS)
def test_exactly_the_decided_labels_change(tmp_path, format, packed):
    original = writers.WRITERS[format](writers.random_labels(), tmp_path / "labels")
    original = writers.zipped(original) if packed else original
    before, labels = contents(original), uqdet.read_labels(original)
    boxes = rows(labels.boxes)
    empty = next(image for image in labels.frames["image"] if image not in set(boxes["image"]))
    old = [(boxes["image"][row], (boxes["label"][row], boxes.loc[row, CORNERS].tolist())) for row in range(4)]
    other = next(name for name in boxes["label"] if name != old[1][1][0])
    file = saved(
        tmp_path,
        original,
        decision(old[0][0], "remove", old[0][1]),
        decision(old[1][0], "rename", old[1][1], (other, NEW)),
        decision(old[2][0], "move", old[2][1], (old[2][1][0], NEW)),
        decision(old[3][0], "remove", old[3][1], wrong="unsure"),
        decision(empty, "add", predicted=(other, NEW)),
        decision(empty, "add", predicted=(other, [10, 12, 30, 41])),  # the same object again
    )
    out = tmp_path / ("copy.zip" if packed else "copy")
    assert uqdet.correct(file, original, out) == {"add": 1, "rename": 1, "move": 1, "remove": 1}
    boxes.loc[1, "label"], boxes.loc[2, CORNERS], boxes.loc[len(boxes)] = other, NEW, [empty, other, *NEW]
    pd.testing.assert_frame_equal(rows(uqdet.read_labels(out).boxes), rows(boxes[1:]), check_dtype=False)
    assert contents(original) == before


KITTI_END = "1 1 4 1 1 9 0"
VOC = "<annotation><!--c--><object><name>car</name><pose>Left</pose><bndbox>{}</bndbox></object></annotation>\n"
SIDES = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
BDD = '[{{"name": "a.jpg", "labels": [{{"id": "7", "category": "car", "note": "é", "box2d": {}}}]}}]'
BOX2D = '{{"x1": {}, "y1": {}, "x2": {}, "y2": {}}}'
AROUND_VOC = f'\ufeff<?xml version="1.0"?>\n<!-- an <annotation>, by é -->\n{VOC}<!-- end -->'
AROUND_VOC = AROUND_VOC.replace("<object>", "\n<object>").replace("\n", "\r\n")


def as_on_windows(*box):
    text = json.dumps(json.loads(BDD.format(BOX2D.format(*box))), indent=2, ensure_ascii=False)
    return f"\ufeff{text}\n".replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("name", "before", "after", "adds"),
    [
        (
            "v/gt/gt.txt",
            "1,4,5,6,20,30,1,1,0.25\r\n2,9,5,6,20,30,0,7,1",
            "1,4,10,12,20,28,1,1,0.25\r\n2,9,5,6,20,30,0,7,1\r\n1,10,50,50,10,20,1,1,1\r\n",
            True,
        ),
        ("v/gt/gt.txt", "1,4,5,6,20,30,1,-1,-1,-1\n", "1,4,10,12,20,28,1,-1,-1,-1\n1,5,50,50,10,20,1,-1,-1,-1\n", True),
        (
            "label_02/0000.txt",
            f"3 1 Car 0 1 -1 5 6 25 36 {KITTI_END}\n",
            f"3 1 Car 0 1 -1 10.00 12.00 30.00 40.00 {KITTI_END}\n"
            "3 2 Car 0 3 -10 50.00 50.00 60.00 70.00 -1 -1 -1 -1000 -1000 -1000 -10\n",
            True,
        ),
        ("annotations/a.txt", "5,6,20,30,1,4,1,2\n", "10,12,20,28,1,4,1,2\n50,50,10,20,1,4,0,0\n", True),
        ("a.xml", VOC.format(SIDES.format(6, 7, 25, 36)), VOC.format(SIDES.format(11, 13, 30, 40)), False),
        ("a.xml", *(AROUND_VOC.format(SIDES.format(*box)) for box in ((6, 7, 25, 36), (11, 13, 30, 40))), False),
        ("a.json", *(as_on_windows(*box) for box in ((5, 6, 24, 35), (10.0, 12.0, 29.0, 39.0))), False),
        ("a.json", BDD.format(BOX2D.format(5, 6, 24, 35)), BDD.format(BOX2D.format(10.0, 12.0, 29.0, 39.0)), False),
    ],
)
def test_boxes_go_back_in_the_formats_own_terms(tmp_path, name, before, after, adds):
    (file := tmp_path / "labels" / name).parent.mkdir(parents=True)
    file.write_bytes(before.encode())
    image, label = uqdet.read_labels(tmp_path / "labels").boxes.loc[0, ["image", "label"]]
    decided = [decision(image, "move", (label, [5, 6, 25, 36]), (label, NEW))]
    decided += [decision(image, "add", predicted=(label, [50, 50, 60, 70]))] if adds else []
    uqdet.correct(saved(tmp_path, tmp_path / "labels", *decided), tmp_path / "labels", tmp_path / "copy")
    assert (tmp_path / "copy" / name).read_bytes().decode() == after


def test_roboflows_root_category_is_kept_and_never_given_to_a_box(tmp_path):
    names = [("cars", "none"), ("cars", "cars"), ("bus", "cars")]
    content = {
        "categories": [{"id": key, "name": name, "supercategory": above} for key, (name, above) in enumerate(names)],
        "images": [{"id": 0, "file_name": "a.jpg", "width": 100, "height": 100}],
        "annotations": [{"id": 0, "image_id": 0, "category_id": 2, "bbox": [5, 6, 20, 30]}],
    }
    labels = writers.write_json(tmp_path / "_annotations.coco.json", content)
    renamed = decision("a", "rename", ("bus", [5, 6, 25, 36]), ("cars", NEW))
    added = decision("a", "add", predicted=("bus", [50, 50, 60, 70]))
    uqdet.correct(saved(tmp_path, labels, renamed, added), labels, tmp_path / "copy.json")
    copy = json.loads((tmp_path / "copy.json").read_text())
    assert [box["category_id"] for box in copy["annotations"]] == [1, 2]
    assert copy["categories"] == content["categories"]


def test_other_labels_the_original_and_other_files_are_refused(tmp_path, command):
    folder = writers.write_coco(writers.random_labels(), tmp_path / "labels")
    others = writers.write_coco(writers.random_labels(seed=1), tmp_path / "others")
    file, one = saved(tmp_path, folder), next(folder.rglob("*.json"))
    before = contents(tmp_path)
    for labels, out, extra, message in [
        (others, tmp_path / "copy", [], "made on other labels"),
        (folder, folder / "copy", ["--force"], "never changed"),
        (one, one, ["--force"], "one of the inputs"),
        (folder, others, [], "--force"),
    ]:
        status, _, error = command("correct", file, "--labels", labels, "--out", out, *extra)
        assert status == 2 and message in error
    assert contents(tmp_path) == before


def test_what_cannot_be_written_is_refused(tmp_path):
    (cvat := tmp_path / "a.xml").write_text('<annotations><image name="a.jpg"/></annotations>')
    with pytest.raises(uqdet.UqdetError, match="does not write CVAT"):
        uqdet.correct(saved(tmp_path, cvat), cvat, tmp_path / "b.xml")
    yolo = writers.write_yolo(writers.random_labels(1), tmp_path / "yolo")
    (yolo / "labels/train").mkdir(parents=True)
    (yolo / "labels/train/f0000.txt").write_text("0 0.25 0.25 0.5 0.25 0.5 0.75\n")
    moved = decision("images/train/f0000", "move", ("bike", [16, 12, 32, 36]), ("bike", NEW))
    with pytest.raises(uqdet.UqdetError, match="polygons"):
        uqdet.correct(saved(tmp_path, yolo, moved), yolo, tmp_path / "copy")


def test_the_copy_of_a_data_yaml_leads_to_the_copy(tmp_path):
    folder = writers.write_yolo(writers.random_labels(), tmp_path / "sets/yolo")
    config = shutil.move(folder / "data.yaml", tmp_path / "data.yaml")
    config.write_text(f"path: {json.dumps(str(folder))}\n{config.read_text()}")
    image, label, *corners = (boxes := rows(uqdet.read_labels(config).boxes)).loc[0]
    file = saved(tmp_path, config, decision(image, "remove", (label, corners)))
    uqdet.correct(file, config, out := tmp_path.with_name(f"{tmp_path.name}-copy"))
    np.testing.assert_allclose(rows(uqdet.read_labels(out / "data.yaml").boxes)[CORNERS], boxes[CORNERS][1:])


def test_gzipped_files_stay_gzipped_and_none_is_lost(tmp_path):
    (folder := tmp_path / "labels").mkdir()
    (folder / "a.json.gz").write_bytes(gzip.compress(BDD.format(BOX2D.format(5, 6, 24, 35)).encode()))
    for name in ("notes.csv", "notes.csv.gz", "table.csv.gz"):
        (folder / name).write_bytes(gzip.compress(b"old") if name.endswith(".gz") else b"new")
    file = saved(tmp_path, folder, decision("a", "move", ("car", [5, 6, 25, 36]), ("car", NEW)))
    uqdet.correct(file, folder, tmp_path / "copy")
    before, after = (
        {each.name: each.read_bytes() for each in own.glob("[!.]*")} for own in (folder, tmp_path / "copy")
    )
    assert gzip.decompress(after["a.json.gz"]).decode() == BDD.format(BOX2D.format(10.0, 12.0, 29.0, 39.0))
    assert after | {"a.json.gz": b""} == before | {"a.json.gz": b""}


@pytest.mark.parametrize("stated", [(200, 100), (100, 200)])
@pytest.mark.parametrize("labels_are_upright", [False, True])
def test_a_photo_on_its_side_is_drawn_upright_and_corrected_as_its_labels_lie(tmp_path, labels_are_upright, stated):
    """Stored at 200x100, and upright after a quarter turn clockwise. The first box is sound, and the last is absent."""
    stored, upright = (
        [[10, 10, 30, 20], [50, 60, 20, 30], [70, 20, 45, 25]],
        [[70, 10, 20, 30], [10, 50, 30, 20], [55, 70, 25, 45]],
    )
    own, found = (upright, stored) if labels_are_upright else (stored, upright)
    (tmp_path / "images").mkdir()
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (200, 100)).save(tmp_path / "images/a.jpg", exif=exif)
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": stated[0], "height": stated[1]}],
        "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "bus"}],
        "annotations": [{"id": n, "image_id": 1, "category_id": n, "bbox": own[n - 1]} for n in (1, 2)],
    }
    labels, images = writers.write_json(tmp_path / "labels.json", content), tmp_path / "images"
    results = [{"image_id": 1, "category_id": 1, "bbox": box, "score": 0.9} for box in found]
    uqdet.review(labels, results, images=images, out=tmp_path / "review")
    data = data_of_page(tmp_path / "review")
    drawn = sorted(row.get("drawn", row["finding"])["predicted"]["corners"] for row in data["rows"])
    assert drawn == [[10, 50, 40, 70], [55, 70, 80, 115]]
    assert data["frames"][0][1]["boxes"] == [[70, 10, 90, 40], [10, 50, 40, 70]]
    uqdet.correct(all_labels_wrong(tmp_path / "review"), labels, tmp_path / "copy.json", images=images)
    fixed = json.loads((tmp_path / "copy.json").read_text())["annotations"]
    assert [(each["category_id"], each["bbox"]) for each in fixed] == [(1, box) for box in own]


def test_yolo_labels_and_results_of_a_photo_as_it_is_stored_fit_each_other(tmp_path):
    for folder in ("images", "labels"):
        (tmp_path / "set" / folder).mkdir(parents=True)
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (200, 100)).save(tmp_path / "set/images/a.jpg", exif=exif)
    (tmp_path / "set/classes.txt").write_text("car\n")
    (tmp_path / "set/labels/a.txt").write_text(lines := "0 0.125 0.2 0.15 0.2\n0 0.3 0.75 0.1 0.3\n")
    found = pd.DataFrame([[10, 10, 40, 30], [50, 60, 70, 90], [150, 20, 190, 40]], columns=CORNERS)
    uqdet.review(tmp_path / "set", found.assign(image="a", label="car", score=0.9), out=tmp_path / "review")
    uqdet.correct(all_labels_wrong(tmp_path / "review"), tmp_path / "set", tmp_path / "copy")
    assert (tmp_path / "copy/labels/a.txt").read_text() == lines + "0 0.850000 0.300000 0.200000 0.200000\n"
