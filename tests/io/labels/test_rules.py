"""Labels with rules of their own, other shapes in YOLO's lines, odd rows, and packed files."""

import gzip
import json
import zipfile

import numpy as np
import pytest

import uqdet
from uqdet.core.errors import UqdetError
from uqdet.datasets.prepare import combine
from uqdet.io.labels.read import read_label_files, read_labels
from uqdet.io.read import read
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.params import Statistics
from uqdet.tables.labels import load_labels, save_labels

CORNERS = ["x1", "y1", "x2", "y2"]
HERE, THERE = [10, 10, 50, 50], [200, 200, 50, 50]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def coco(path, names, annotations, images=({},)):
    """An annotation is its image, category and box, and then other fields."""
    content = {
        "images": [{"id": key, "file_name": f"{key}.jpg"} | image for key, image in enumerate(images, start=1)],
        "categories": [{"id": key, "name": name} for key, name in enumerate(names, start=1)],
        "annotations": [{"image_id": i, "category_id": c, "bbox": box} | more for i, c, box, more in annotations],
    }
    return write(path / "labels.json", json.dumps(content))


def results(*rows):
    return [
        {"image_id": image, "category_id": category, "bbox": box, "score": 0.9 - rank / 100}
        for rank, (image, category, box) in enumerate(rows)
    ]


def outcomes(labels, found):
    reading = read(labels, found)
    match = MatchedDetections("test", reading.detections, reading.labels["test"], Statistics(resamples=0)).match
    return "".join(np.where(match.correct, "T", np.where(match.ignored, "-", "F")))


def summary(labels, found):
    return uqdet.evaluate(labels, found, analyses=["accuracy"], intervals=False).summary


def as_split(path, **options):
    save_labels(read_labels(path, **options), path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def lvis(path):
    images = [{"neg_category_ids": [2], "not_exhaustive_category_ids": []}, {"not_exhaustive_category_ids": [1]}]
    return coco(path, ["mug", "cup", "tray"], [(1, 1, HERE, {}), (2, 1, HERE, {}), (2, 2, THERE, {})], images)


@pytest.mark.parametrize("stored", [False, True])
def test_lvis_counts_a_false_detection_only_where_its_class_was_checked(tmp_path, stored):
    labels = as_split(lvis(tmp_path)) if stored else lvis(tmp_path)
    found = results(
        (2, 1, THERE), (1, 3, THERE), (1, 2, THERE), (1, 1, HERE), (2, 1, HERE), (2, 2, THERE), (1, 1, THERE)
    )
    assert outcomes(labels, found) == "--FTTTF"
    assert summary(labels, found)["coco_ap50"] == pytest.approx((1 + 0.5) / 2)


def test_lvis_classes_that_are_mapped_together_are_complete_where_all_are(tmp_path):
    labels = read_labels(lvis(tmp_path), class_map={"cup": "mug"})
    assert labels.frames["complete_classes"].tolist() == ['["mug"]', "[]"]


@pytest.mark.parametrize("stored", [False, True])
def test_cocos_sizes_go_by_area_unless_it_is_a_placeholder(tmp_path, stored):
    labels = coco(tmp_path, ["cat"], [(1, 1, HERE, {"area": 900}), (1, 1, THERE, {"area": 0})])
    figures = summary(as_split(labels) if stored else labels, results((1, 1, HERE)))
    assert (figures["coco_ap_small"], figures["coco_ap_medium"]) == pytest.approx((1, 0))


@pytest.mark.parametrize(
    "mark", [{"IsGroupOf": True, "iscrowd": 0}, {"attributes": {"IsGroupOf": "true"}}, {"extra": {"ignore": 1}}]
)
def test_a_group_is_a_crowd(tmp_path, mark):
    labels = coco(tmp_path, ["goat"], [(1, 1, HERE, {"IsGroupOf": -1}), (1, 1, [150, 150, 200, 200], mark)])
    assert outcomes(labels, results((1, 1, HERE), (1, 1, THERE))) == "T-"


@pytest.mark.parametrize(("crowd", "classes", "expected"), [(1, ("person",), "T-"), (0, ("person", "mask"), "TF")])
def test_crowdhumans_masks_are_regions_and_face_masks_are_objects(tmp_path, crowd, classes, expected):
    labels = coco(tmp_path, ["person", "mask"], [(1, 1, HERE, {}), (1, 2, [150, 150, 200, 200], {"iscrowd": crowd})])
    assert read_labels(labels).classes == classes
    assert outcomes(as_split(labels), results((1, 1, HERE), (1, 1, THERE))) == expected


def test_an_object_with_a_mask_and_no_box_gets_the_box_around_it(tmp_path):
    labels = coco(tmp_path, ["cat"], [(1, 1, None, {"segmentation": [[10, 20, 60, 25, 30, 70]]})])
    assert read_labels(labels).boxes[CORNERS].to_numpy().tolist() == [[10, 20, 60, 70]]


def test_a_second_data_sets_rules_stay_with_its_own_frames(tmp_path):
    plain = read_labels(coco(tmp_path / "plain", ["pedestrian"], [(1, 1, HERE, {})]))
    mot = read_labels(write(tmp_path / "clip.txt", "1,4,10,10,50,50,0,7,1\n1,5,99,10,50,50,1,1,1\n"))
    for checksum, labels in enumerate((plain, mot)):
        labels.frames["checksum"] = str(checksum)
    both = combine(plain, mot)
    for name, labels in {"plain": both.select(["1"]), "both": both}.items():
        save_labels(labels, tmp_path / f"{name}.parquet")
    assert list(load_labels(tmp_path / "plain.parquet").boxes) == list(plain.boxes)
    assert load_labels(tmp_path / "both.parquet").boxes["distractor"].tolist() == [False, True, False]


def yolo(path, lines, config="names: [cat]\n"):
    write(path / "data.yaml", config)
    for image, line in enumerate(lines):
        write(path / f"labels/{image:03}.txt", "0 " + " ".join(f"{value:g}" for value in line) + "\n")
    return read_labels(path, image_size=(1000, 1000))


def _ring(x, y, w, h, count):
    angles = np.arange(count) * 2 * np.pi / count
    return np.column_stack([x + w / 2 * np.cos(angles), y + h / 2 * np.sin(angles)]).ravel().tolist()


SHAPES = {
    "box": lambda x, y, w, h: [x, y, w, h],
    "polygon": lambda x, y, w, h: _ring(x, y, w, h, 8 if x < 0.4 else 12),
    "octagon": lambda x, y, w, h: _ring(x, y, w, h, 8),
    "rotated box": lambda x, y, w, h: _ring(x, y, w, h, 4),
    "two keypoints": lambda x, y, w, h: [x, y, w, h, *_ring(x, y, w / 2, h / 2, 2)],
    "unlabelled keypoint": lambda x, y, w, h: [x, y, w, h, 0, 0, *_ring(x, y, w / 2, h / 2, 3)],
    "one visible keypoint": lambda x, y, w, h: [x, y, w, h, x, y, 2],
    "two with visibility": lambda x, y, w, h: [x, y, w, h, x, y, 1, 0, 0, 0],
}


@pytest.mark.parametrize("with_track", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_yolo_shapes_give_their_box(tmp_path, shape, with_track):
    boxes = np.random.default_rng(0).uniform([0.15, 0.15, 0.05, 0.05], [0.85, 0.85, 0.25, 0.25], (20, 4))
    lines = [SHAPES[shape](*box) + ([track] if with_track else []) for track, box in enumerate(boxes)]
    found = yolo(tmp_path, lines).boxes
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    np.testing.assert_allclose(found[CORNERS], 1000 * corners, atol=0.01)
    assert list(found.get("track_id", [])) == (list(range(20)) if with_track else [])


def test_data_yaml_settles_lines_that_may_be_polygons_or_keypoints(tmp_path):
    lines = [[0.5, 0.5, 0.6, 0.6, 0.4, 0.7, 0.3, 0.4, 0.4, 0.3]] * 6
    with pytest.raises(UqdetError, match=r"keypoints.*`task: segment` or `kpt_shape: \[3, 2\]`"):
        yolo(tmp_path, lines)
    assert yolo(tmp_path, lines, "names: [cat]\ntask: segment").boxes["x1"][0] == pytest.approx(300)
    assert yolo(tmp_path, lines, "names: [cat]\nkpt_shape: [3, 2]").boxes["x1"][0] == pytest.approx(200)


@pytest.mark.parametrize("last", [0.87, 90])
def test_a_confidence_or_an_angle_is_no_track(tmp_path, last):
    write(tmp_path / "classes.txt", "cat")
    write(tmp_path / "labels/a.txt", f"0 0.5 0.5 0.1 0.1 {last}\n0 0.2 0.2 0.1 0.1 {last}\n")
    with pytest.raises(UqdetError, match="track's id"):
        read_labels(tmp_path, image_size=(100, 100))


def _text(name, good, odd):
    return lambda path, rows: write(path / name, "".join(f"{odd if row else good}\n" for row in rows))


def _scalabel(path, rows):
    boxes = [{"category": "car", "box2d": {"x1": None if row else 1, "y1": 1, "x2": 9, "y2": 9}} for row in rows]
    write(path / "labels.json", json.dumps([{"name": "a.jpg", "labels": boxes}]))


def _voc(path, rows):
    box = "<object><name>cat</name><bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object>"
    write(path / "a.xml", f"<annotation>{''.join(box.format('' if row else 1) for row in rows)}</annotation>")


WRITERS = {
    "COCO": lambda path, rows: coco(path, ["cat"], [(9 if row else 1, 1, HERE, {}) for row in rows]),
    "Scalabel": _scalabel,
    "VOC": _voc,
    "YOLO": _text("labels/a.txt", "0 0.5 0.5 0.2 0.2", "0 0.5 nan 0.2 0.2"),
    "KITTI": _text("label_2/a.txt", "Car 0 0 0 1 1 9 9 0 0 0 0 0 0 0", "Car 0 0 0 1 1"),
    "KITTI tracking": _text("label_02/a.txt", "0 1 Car 0 0 0 1 1 9 9 0 0 0 0 0 0 0", "0 1 Car 0"),
    "MOTChallenge": _text("a/gt/gt.txt", "1,1,5,5,9,9,1,1,1", "1,1,5,5,"),
    "VisDrone": _text("annotations/a.txt", "5,5,9,9,1,4,0,0", "5,5,9,9,1,40,0,0"),
}


@pytest.mark.parametrize("format", WRITERS)
def test_a_few_odd_rows_are_counted_and_many_are_refused(tmp_path, format):
    write(tmp_path / "classes.txt", "cat")
    WRITERS[format](tmp_path, [row in (0, 70) for row in range(100)])
    labels, remarks = read_label_files(tmp_path, image_size=(100, 100))
    assert len(labels) == 98
    assert "boxes left out, cannot be read: 2 (first: " in remarks[0]
    WRITERS[format](tmp_path, [row % 5 == 1 for row in range(100)])
    with pytest.raises(UqdetError, match=r"(line|object|annotation) 2: .* 20 of 100 rows cannot be read"):
        read_labels(tmp_path, image_size=(100, 100))


def test_gzipped_labels_alone_in_a_folder_and_damaged(tmp_path):
    plain = coco(tmp_path / "plain", ["cat"], [(1, 1, HERE, {})])
    packed = write(tmp_path / "packed/labels.json.gz", "")
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    for given in (packed, packed.parent):
        assert read_labels(given).boxes.equals(read_labels(plain).boxes)
    for damaged in (packed.read_bytes()[:-20], plain.read_bytes()):
        packed.write_bytes(damaged)
        with pytest.raises(UqdetError, match=r"labels\.json\.gz is damaged"):
            read_labels(packed)


def test_text_that_unpacks_to_far_more_than_its_size_is_refused(tmp_path):
    blank = b"\n" * 20 * 2**20
    (tmp_path / "labels.json.gz").write_bytes(gzip.compress(blank))
    with zipfile.ZipFile(tmp_path / "labels.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("labels/a.txt", blank)
    for name in ("labels.json.gz", "labels.zip"):
        with pytest.raises(UqdetError, match="unpacks to over 200 times its size"):
            read_labels(tmp_path / name)


ALIASES = "a0: &a0 [cat]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 11))


@pytest.mark.parametrize(
    ("config", "cause"), [("nc: 1000000000\nval: images", "nc is 1000000000"), (f"{ALIASES}names: *a10", "aliases")]
)
def test_a_data_yaml_that_stands_for_billions_is_refused(tmp_path, config, cause):
    with pytest.raises(UqdetError, match=cause):
        yolo(tmp_path, [[0.5, 0.5, 0.1, 0.1]], config)
