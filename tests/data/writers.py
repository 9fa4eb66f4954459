"""Labels written in each format by that format's own definition, independently of the readers."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from uqdet.tables.labels import Labels

CLASSES = ("bike", "bus", "car", "motor", "person", "rider", "train", "truck")
NAMES_2020 = {"person": "pedestrian", "bike": "bicycle", "motor": "motorcycle"}


def random_labels(frames=12, seed=0, size=(64, 48)):
    """Every third frame is in val and every fourth is at night. The last has no object; all classes occur."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"image": [f"f{number:04d}" for number in range(frames)]})
    table["part"] = np.where(table.index % 3 == 2, "val", "train")
    table["timeofday"] = np.where(table.index % 4 == 3, "night", "daytime")
    table["width"], table["height"] = size
    images = [image for image in table["image"][:-1] for _ in range(rng.integers(1, 5))]
    low = (rng.uniform(0, 0.6, (len(images), 2)) * size).round(2)
    high = low + (rng.uniform(0.1, 0.35, low.shape) * size).round(2)
    boxes = pd.DataFrame(np.hstack([low, high]), columns=["x1", "y1", "x2", "y2"])
    boxes.insert(0, "image", images)
    boxes.insert(1, "label", [CLASSES[number % 8] for number in range(len(images))])
    boxes = boxes.assign(ignore=False, occluded=pd.array([None] * len(images), "boolean"), noise=np.nan)
    return Labels(table, boxes, CLASSES)


def write_images(labels, folder, pattern="{part}/{image}.jpg"):
    for number, frame in enumerate(labels.frames.itertuples()):
        pixels = np.random.default_rng(number).integers(0, 256, (int(frame.height), int(frame.width), 3), np.uint8)
        Image.fromarray(pixels).save(_new(folder / pattern.format(part=frame.part, image=frame.image)))
    return folder


def bdd_frames(labels, names=None):
    """Each frame's part and its entry in a combined file."""
    for frame, boxes in _by_frame(labels):
        attributes = {key: getattr(frame, key) for key in ("timeofday", "weather") if hasattr(frame, key)}
        objects = [
            {
                "category": (names or {}).get(box.label, box.label),
                "attributes": {"crowd": box.ignore}
                | ({} if pd.isna(box.occluded) else {"occluded": bool(box.occluded)}),
                "box2d": {"x1": box.x1, "y1": box.y1, "x2": box.x2 - 1, "y2": box.y2 - 1},
            }
            for box in boxes
        ]
        yield frame.part, {"name": f"{frame.image}.jpg", "attributes": attributes, "labels": objects}


def write_bdd(labels, folder):
    """One file per image, as the official mirror serves them."""
    for part, frame in bdd_frames(labels):
        name = frame["name"].removesuffix(".jpg")
        content = {"name": name, "frames": [{"objects": frame["labels"]}], "attributes": frame["attributes"]}
        write_json(folder / "100k" / part / f"{name}.json", content)
    return folder


def write_bdd_combined(labels, folder, pattern="bdd100k/labels/bdd100k_labels_images_{part}.json", names=None):
    for part in labels.frames["part"].unique():
        frames = [frame for its_part, frame in bdd_frames(labels, names) if its_part == part]
        write_json(folder / pattern.format(part=part), frames)
    return folder


def write_det20(labels, folder):
    return write_bdd_combined(labels, folder, "bdd100k/labels/det_20/det_{part}.json", NAMES_2020)


def coco_content(labels, part=None):
    """Ids have gaps: the nth frame is 10n + 10, and the nth class 2n + 1."""
    categories = {name: 2 * number + 1 for number, name in enumerate(labels.classes)}
    content = {"images": [], "annotations": [], "categories": [{"id": v, "name": k} for k, v in categories.items()]}
    for number, (frame, boxes) in enumerate(_by_frame(labels), start=1):
        if part not in (None, frame.part):
            continue
        image = {"id": 10 * number, "file_name": f"{frame.image}.jpg", "width": frame.width, "height": frame.height}
        content["images"].append(image)
        for box in boxes:
            width, height = box.x2 - box.x1, box.y2 - box.y1
            annotation = {"id": len(content["annotations"]) + 1, "image_id": image["id"], "iscrowd": int(box.ignore)}
            annotation |= {"category_id": categories[box.label], "bbox": [box.x1, box.y1, width, height]}
            content["annotations"].append(annotation | {"area": width * height})
    return content


def write_coco(labels, folder):
    for part in labels.frames["part"].unique():
        write_json(folder / "annotations" / f"instances_{part}.json", coco_content(labels, part))
    return folder


def write_yolo(labels, folder):
    """With its images, which give the boxes their size. A frame without objects gets no label file."""
    config = f"train: images/train\nval: images/val\nnames: {json.dumps(labels.classes)}\n"
    _new(folder / "data.yaml").write_text(config)
    for frame, boxes in _by_frame(labels):
        lines = [
            f"{labels.classes.index(box.label)} {(box.x1 + box.x2) / 2 / frame.width} "
            f"{(box.y1 + box.y2) / 2 / frame.height} {(box.x2 - box.x1) / frame.width} "
            f"{(box.y2 - box.y1) / frame.height}\n"
            for box in boxes
        ]
        if lines:
            _new(folder / "labels" / frame.part / f"{frame.image}.txt").write_text("".join(lines))
    return write_images(labels, folder, "images/{part}/{image}.jpg")


def write_kitti(labels, folder):
    for frame, boxes in _by_frame(labels):
        lines = [
            f"{box.label or 'DontCare'} 0.00 {3 if pd.isna(box.occluded) else int(box.occluded)} -10 "
            f"{box.x1} {box.y1} {box.x2} {box.y2} -1 -1 -1 -1000 -1000 -1000 -10\n"
            for box in boxes
        ]
        _new(folder / "training" / "label_2" / f"{frame.image}.txt").write_text("".join(lines))
    for part, frames in labels.frames.groupby("part"):
        _new(folder / "ImageSets" / f"{part}.txt").write_text("\n".join(frames["image"]))
    return folder


def write_voc(labels, folder):
    """Pixels count from 1, and a box includes its last one. A person's hand is a part, not an object."""
    for frame, boxes in _by_frame(labels):
        objects = "".join(
            f"<object><name>{box.label}</name><difficult>{int(box.ignore)}</difficult>"
            "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part>"
            f"<bndbox><xmin>{box.x1 + 1}</xmin><ymin>{box.y1 + 1}</ymin><xmax>{box.x2}</xmax><ymax>{box.y2}</ymax>"
            "</bndbox></object>"
            for box in boxes
        )
        size = f"<size><width>{frame.width}</width><height>{frame.height}</height></size>"
        content = f"<annotation><filename>{frame.image}.jpg</filename>{size}{objects}</annotation>"
        _new(folder / "Annotations" / f"{frame.image}.xml").write_text(content)
    for part, frames in labels.frames.groupby("part"):
        _new(folder / "ImageSets" / "Main" / f"{part}.txt").write_text("\n".join(frames["image"]))
    return folder


WRITERS = {
    "bdd": write_bdd,
    "bdd_combined": write_bdd_combined,
    "det20": write_det20,
    "coco": write_coco,
    "yolo": write_yolo,
    "kitti": write_kitti,
    "voc": write_voc,
}


NAMES = {"yolo": "images/{part}/{image}", "kitti": "training/image_2/{image}", "voc": "Annotations/{image}"}


def as_named_in(format, labels):
    """With the frames' paths below the folder that the format's writer fills, in the order of those."""
    names = {row.image: NAMES.get(format, "{image}").format(**row._asdict()) for row in labels.frames.itertuples()}
    return _renamed(labels, names)


def write_json(path, content):
    _new(path).write_text(json.dumps(content))
    return path


def zipped(folder):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w") as archive:
        for path in sorted(folder.rglob("*"), reverse=True):
            archive.write(path, path.relative_to(folder))
    return folder.with_suffix(".zip")


def assert_same_labels(read, written):
    """Frames, parts and boxes: what every format can hold. The names are compared without the format's folders."""
    read = _renamed(read, read.short_names)
    assert read.classes == written.classes
    assert read.frames[["image", "part"]].to_dict("list") == written.frames[["image", "part"]].to_dict("list")
    columns = ["image", "label", "x1", "y1", "x2", "y2", "ignore"]
    pd.testing.assert_frame_equal(read.boxes[columns], written.boxes[columns], check_dtype=False, rtol=0, atol=1e-9)


def _renamed(labels, names):
    frames, boxes = (
        table.assign(image=table["image"].map(names)).sort_values("image", kind="stable", ignore_index=True)
        for table in (labels.frames, labels.boxes)
    )
    return Labels(frames, boxes, labels.classes)


def _by_frame(labels):
    boxes = {image: list(rows.itertuples()) for image, rows in labels.boxes.groupby("image")}
    return [(frame, boxes.get(frame.image, [])) for frame in labels.frames.itertuples()]


def _new(path: Path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
