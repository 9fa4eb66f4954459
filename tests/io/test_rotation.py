"""Photos with an EXIF tag, where only the labels or only the detector follow it."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import uqdet
from uqdet.core.errors import UqdetError
from uqdet.io.images.reader import decode
from uqdet.io.read import read

STORED = (160, 100)
TAGS = [1, 1, 2, 3, 4, 5, 6, 7, 8, 6, 6, 8]


def tagged(image, tag):
    image.getexif()[0x0112] = tag
    return image


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """The folder, and for each view every box as its image, its corners and the image's size. Pillow turns them."""
    folder, rng, views = tmp_path_factory.mktemp("photos"), np.random.default_rng(0), {"stored": [], "upright": []}
    for number, tag in enumerate(TAGS):
        photo = tagged(Image.new("L", STORED), tag)
        photo.save(folder / f"{number:02}.jpg", exif=photo.getexif())
        for x in (rng.integers(0, 25), rng.integers(110, 135)):
            y, mask = rng.integers(0, 30), Image.new("L", STORED)
            mask.paste(255, (x, y, x + 24, y + 14))
            for view, image in {"stored": mask, "upright": ImageOps.exif_transpose(tagged(mask, tag))}.items():
                views[view].append((f"{number:02}", np.array(image.getbbox(), float), image.size))
    return folder, views


def xywh(box):
    return [*box[:2], *(box[2:] - box[:2])]


def coco_labels(path, boxes, sized):
    sizes = {image: size for image, _, size in sized}
    content = {
        "images": [{"id": key, "file_name": f"{key}.jpg", "width": w, "height": h} for key, (w, h) in sizes.items()],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": image, "category_id": 1, "bbox": xywh(box)} for image, box, _ in boxes],
    }
    (path / "labels.json").write_text(json.dumps(content))
    return path / "labels.json"


def yolo(path, boxes, score=""):
    (path / "labels").mkdir(parents=True)
    (path / "classes.txt").write_text("cat")
    for image, box, size in boxes:
        fractions = np.r_[(box[:2] + box[2:]) / 2, box[2:] - box[:2]] / np.tile(size, 2)
        with (path / f"labels/{image}.txt").open("a") as file:
            print(0, *fractions, score, file=file)
    return path


def coco_results(boxes):
    return [{"file_name": image, "category_name": "cat", "bbox": xywh(box), "score": 0.9} for image, box, _ in boxes]


@pytest.mark.parametrize("form", ["coco, stored sizes", "coco, upright sizes", "yolo"])
@pytest.mark.parametrize("detected", ["stored", "upright"])
@pytest.mark.parametrize("labelled", ["stored", "upright"])
def test_the_labels_come_to_lie_under_the_detections(photos, tmp_path, labelled, detected, form):
    folder, views = photos
    if form == "yolo":
        labels, found = yolo(tmp_path / "set", views[labelled]), yolo(tmp_path / "run", views[detected], 0.9)
    else:
        labels, found = coco_labels(tmp_path, views[labelled], views[form.split()[1]]), coco_results(views[detected])
    reading = read(labels, found, images=folder)
    np.testing.assert_allclose(
        reading.labels["test"].boxes[["x1", "y1", "x2", "y2"]], reading.detections.boxes, atol=1e-6
    )
    assert any("EXIF" in remark for remark in reading.remarks) == (labelled != detected)


def test_without_the_images_swapped_sizes_lose_no_box_and_turned_boxes_are_refused(photos, tmp_path):
    _, views = photos
    assert len(uqdet.read_labels(coco_labels(tmp_path, views["upright"], views["stored"]))) == 2 * len(TAGS)
    with pytest.raises(UqdetError, match=r"EXIF rotation\. Give --images"):
        read(coco_labels(tmp_path, views["stored"], views["stored"]), coco_results(views["upright"]))


@pytest.mark.parametrize("load", [uqdet.read_labels, lambda path: json.loads(path.read_text())])
def test_labels_in_memory_are_checked_as_their_file_is(photos, tmp_path, load):
    folder, views = photos
    labels, found = load(coco_labels(tmp_path, views["stored"], views["stored"])), coco_results(views["upright"])
    with pytest.raises(UqdetError, match="EXIF rotation"):
        read(labels, found)
    found = uqdet.read_predictions(found, labels, images=folder)
    assert uqdet.evaluate(labels, found, images=folder, analyses=["accuracy"], intervals=False).summary["map50"] == 1


def test_detectors_that_disagree_on_the_rotation_are_refused(photos, tmp_path):
    folder, views = photos
    with pytest.raises(UqdetError, match="disagree on which way is up"):
        read(coco_labels(tmp_path, views["stored"], views["stored"]), *map(coco_results, views.values()), images=folder)


def test_avif_is_decoded_upright_and_sized(tmp_path):
    photo = tagged(Image.new("RGB", STORED, (200, 30, 30)), 6)
    photo.save(yolo(tmp_path, [("a", np.array([0, 0, 1, 1]), (1, 1))]) / "a.avif", exif=photo.getexif())
    pixels = decode((tmp_path / "a.avif").read_bytes(), "a.avif")
    assert pixels.shape == (160, 100, 3)
    np.testing.assert_allclose(pixels[0, 0], (200, 30, 30), atol=5)
    assert uqdet.read_labels(tmp_path).boxes[["x2", "y2"]].to_numpy().tolist() == [[100, 160]]
