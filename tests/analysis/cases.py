"""Small cases that are written out in a test, and random scenes with every awkward kind of overlap."""

import contextlib
import io

import numpy as np
import pandas as pd

from tests.analysis.simulate import QUICK
from uqdet.core.boxes import CORNERS
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.tables import look_up
from uqdet.tables.detections import Detections
from uqdet.tables.labels import ANY_CLASS, Labels
from uqdet.tables.provenance import Provenance


def box(place, size=10):
    """Boxes at different places never meet."""
    return 1000 * place, 0, 1000 * place + size, size


def split_of(objects, detections, frames=None, classes=("car", "bus"), name="test", regions=(), **columns):
    """Objects and ignore regions are (image, label, box); detections are (image, label, box, score)."""
    truth = [(image, label, *corners, False) for image, label, corners in objects]
    truth += [(image, label, *corners, True) for image, label, corners in regions]
    text = {"image": "str", "label": "str"} | dict.fromkeys(CORNERS, float)
    boxes = pd.DataFrame(truth, columns=[*text, "ignore"]).astype(text | {"ignore": bool})
    boxes = boxes.assign(occluded=pd.array([None] * len(boxes), "boolean"), noise=np.nan)
    found = [(image, label, *corners, score) for image, label, corners, score in detections]
    rows = pd.DataFrame(found, columns=[*text, "score"]).astype(text | {"score": float}).assign(**columns)
    images = pd.DataFrame({"image": frames or sorted({*boxes["image"], *rows["image"]})}, dtype="str")
    seen = images.assign(width=1280.0, height=720.0, brightness=np.nan)
    provenance = Provenance(name="nodrop", title="noDrop", classes=classes)
    return MatchedDetections(name, Detections(rows, seen, provenance), Labels(images, boxes, classes), QUICK)


def crowded_split(seed, frames=12):
    """Boxes that compete for objects, with crowds and ignore regions for any class."""
    rng = np.random.default_rng(seed)
    objects, detections, regions = [], [], []
    images = [f"{number:03d}" for number in range(frames)]
    for image in images:
        for _ in range(rng.integers(0, 9)):
            corner, size = rng.uniform(0, 60, 2), rng.uniform(15, 140) * rng.uniform(0.8, 1, 2)
            corners, label = np.array([*corner, *(corner + size)]), str(rng.choice(["car", "bus"]))
            kind = rng.random()
            (objects if kind > 0.2 else regions).append((image, ANY_CLASS if kind < 0.1 else label, corners))
            for _ in range(rng.integers(0, 4)):
                detections.append((image, label, corners + rng.uniform(-0.2, 0.2, 4) * size.min(), rng.random()))
    return split_of(objects, detections, images, regions=regions)


def pycocotools_evaluation(split, **parameters):
    """The reference evaluation. A detection's id is its row plus 1, and an object's is too."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def entry(row, label):
        width, height = row.x2 - row.x1, row.y2 - row.y1
        where = {"image_id": split.images.get_loc(row.image), "category_id": split.classes.index(label)}
        return where | {"bbox": [row.x1, row.y1, width, height], "area": width * height}

    annotations = [
        entry(row, label) | {"iscrowd": int(row.ignore)}
        for row in split.labels.boxes.sort_values("ignore", kind="stable").itertuples()
        for label in (split.classes if row.label == ANY_CLASS else [row.label])
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "images": [{"id": number} for number in range(len(split.images))],
            "categories": [{"id": number} for number in range(len(split.classes))],
            "annotations": [each | {"id": number + 1} for number, each in enumerate(annotations)],
        }
        truth.createIndex()
        results = [entry(row, row.label) | {"score": row.score} for row in split.detections.rows.itertuples()]
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        vars(evaluation.params).update(parameters)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


def row_of(tables, metric, group="", split="test", variant="nodrop"):
    row = look_up(tables.metrics, variant, split, metric, group)
    assert row is not None, f"no row for {variant}, {split}, {metric}, {group}"
    return row


def value_of(*arguments, **options):
    return row_of(*arguments, **options)["value"]
