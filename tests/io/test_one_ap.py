"""The same results get one AP, that of pycocotools, whichever way they come in or go out."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import uqdet
from tests.api.deploy.scenes import scenes
from tests.data.writers import write_json
from uqdet.core.boxes import CORNERS

WIDTH, HEIGHT = 640, 480
CLASSES = {3: "car", 7: "bus", 9: "tram"}


@dataclass
class Case:
    labels: dict
    rows: pd.DataFrame
    """`image_id` and `file`, `category_id` and `name`, one of the last two as `label`, the corners and `score`."""
    by_name: bool
    folder: Path

    def per_image(self):
        for image in self.labels["images"]:
            yield image, self.rows[self.rows["image_id"] == image["id"]]


def random_case(seed, folder):
    """A third of the frames have objects and no detection, and some have no object. Each id is another frame's stem."""
    rng = np.random.default_rng(seed)
    count, by_name, named_classes = rng.integers(12, 16), bool(seed % 2), bool(seed // 2 % 2)
    images = [
        {"id": key + 1, "file_name": f"clip{key % 2}/{(key + 5) % count + 1:04d}.jpg", "width": WIDTH, "height": HEIGHT}
        for key in range(count)
    ]
    objects, found = [], []
    for image in images:
        for slot in range(0 if image["id"] % 5 == 0 else rng.integers(2, 5)):
            box = np.array([20 + 150 * slot, rng.integers(20, 300), *rng.integers(40, 120, 2)], float)
            where = {"image_id": image["id"], "category_id": int(rng.choice([3, 7]))}
            objects.append(where | {"id": len(objects) + 1, "bbox": list(box), "area": box[2] * box[3], "iscrowd": 0})
            if image["id"] % 3 and rng.random() < 0.9:
                box += rng.normal(0, 2, 4) if rng.random() < 0.8 else [0, 130, 0, -20]
                corners = dict(zip(CORNERS, [*box[:2], *(box[:2] + box[2:])], strict=True))
                found.append(where | corners | {"score": rng.uniform(0.1, 1), "file": image["file_name"]})
    rows = pd.DataFrame(found)
    rows["name"] = rows["category_id"].map(CLASSES)
    rows["label"] = rows["name"] if named_classes else rows["category_id"]
    categories = [{"id": key, "name": name} for key, name in CLASSES.items()]
    return Case({"info": {}, "images": images, "annotations": objects, "categories": categories}, rows, by_name, folder)


def coco(case, plain=False):
    return [
        {"image_id": row.image_id, "category_id": row.category_id, "score": row.score}
        | {"bbox": [row.x1, row.y1, row.x2 - row.x1, row.y2 - row.y1]}
        | ({"file_name": row.file} if case.by_name and not plain else {})
        | ({"category_name": row.name} if row.label == row.name and not plain else {})
        for row in case.rows.itertuples()
    ]


def table(case):
    image = {"image": case.rows["file"]} if case.by_name else {"image_id": case.rows["image_id"]}
    return case.rows[["label", *CORNERS, "score"]].assign(**image)


def csv_file(case):
    case.rows.rename(columns={"file": "image"})[["image", "label", *CORNERS, "score"]].to_csv(
        path := case.folder / "results.csv", index=False
    )
    return path


def bdd_box(row):
    box = {"x1": row.x1, "y1": row.y1, "x2": row.x2 - 1, "y2": row.y2 - 1}
    return {"category": row.label, "score": row.score, "box2d": box}


def text_files(line):
    def write(case):
        for image, rows in case.per_image():
            if len(rows) or image["id"] % 2:  # some tools write an empty file, and some none
                (path := case.folder / "texts" / image["file_name"]).parent.mkdir(parents=True, exist_ok=True)
                path.with_suffix(".txt").write_text("\n".join(map(line, rows.itertuples())))
        return case.folder / "texts"

    return write


def yolo_line(row):
    box = np.array([(row.x1 + row.x2) / 2, (row.y1 + row.y2) / 2, row.x2 - row.x1, row.y2 - row.y1])
    return " ".join(map(str, [row.category_id, *(box / [WIDTH, HEIGHT, WIDTH, HEIGHT]), row.score]))


def from_arrays(case):
    images = case.rows["file" if case.by_name else "image_id"]
    return uqdet.Detections.from_arrays(case.rows[CORNERS].to_numpy(), case.rows["score"], case.rows["label"], images)


WAYS_IN = {
    "COCO file": lambda case: write_json(case.folder / "results.json", coco(case)),
    "COCO list": coco,
    "COCO dict": lambda case: case.labels | {"annotations": coco(case)},
    "COCO array": lambda case: np.array(
        [[each["image_id"], *each["bbox"], each["score"], each["category_id"]] for each in coco(case)]
    ),
    "CSV": csv_file,
    "Scalabel": lambda case: write_json(
        case.folder / "frames.json",
        [
            {"name": image["file_name"], "labels": list(map(bdd_box, rows.itertuples()))}
            for image, rows in case.per_image()
            if len(rows) or image["id"] % 2
        ],
    ),
    "BDD100K's flat list": lambda case: write_json(
        case.folder / "flat.json", [{"name": row.file} | bdd_box(row) for row in case.rows.itertuples()]
    ),
    "YOLO": text_files(yolo_line),
    "VOC": text_files(lambda row: f"{row.name} {row.score} {row.x1 + 1} {row.y1 + 1} {row.x2} {row.y2}"),
    "KITTI": text_files(lambda row: f"{row.name} 0 0 0 {row.x1} {row.y1} {row.x2} {row.y2} 0 0 0 0 0 0 0 {row.score}"),
    "DataFrame": table,
    "dict per image": lambda case: [
        {"image_id": image["id"], "boxes": rows[CORNERS].to_numpy(), "scores": rows["score"], "labels": rows["label"]}
        for image, rows in case.per_image()
    ],
    "from_table": lambda case: uqdet.Detections.from_table(table(case)),
    "from_arrays": from_arrays,
}
SIZE = {"image_size": (WIDTH, HEIGHT)}


def written(suffix):
    def write(given, case, _):
        uqdet.write_predictions(uqdet.read_predictions(given, **SIZE), path := new_file(case, suffix))
        return path

    return write


def merged(suffix):
    """With a pass that differs only by a factor on the scores, which changes no box and no rank."""

    def merge(given, case, _):
        found = uqdet.read_predictions(given, **SIZE)
        weaker = found[:]
        weaker.rows["score"] *= 0.5
        result = uqdet.merge([given, weaker], out=(path := suffix and new_file(case, suffix)), **SIZE)
        return path or result

    return merge


def applied(suffix):
    def apply(given, case, calibration):
        found = uqdet.read_predictions(given, **SIZE)
        if "calibrated_score" in found.rows:
            return given
        # The calibration's results were COCO's, so it asks how YOLO's number classes.
        options = {"class_map": CLASSES} if found.provenance.origin.class_ids == "yolo" else {}
        result = uqdet.apply(calibration, given, out=(path := suffix and new_file(case, suffix)), **options, **SIZE)
        return path or result

    return apply


def new_file(case, suffix):
    return case.folder / f"out{len(list(case.folder.iterdir()))}{suffix}"


READ = {
    "read": lambda given, case, _: uqdet.read_predictions(given, **SIZE),
    "read with labels": lambda given, case, _: uqdet.read_predictions(given, case.labels, **SIZE),
    "indexed": lambda given, case, _: uqdet.read_predictions(given, **SIZE)[::-1],
}
WAYS_ON = READ | {f"written {suffix}": written(suffix) for suffix in (".json", ".csv", ".parquet")}
WAYS_ON |= {f"merged {suffix}": merged(suffix) for suffix in (None, ".json", ".csv", ".parquet")}
APPLIED = {f"applied {suffix}": applied(suffix) for suffix in (None, ".json", ".csv", ".parquet")}


@pytest.fixture(scope="module")
def calibration():
    """Its labels have the ids of CLASSES."""
    return uqdet.calibrate(*scenes(20))


def official_ap(case):
    truth = COCO()
    truth.dataset = json.loads(json.dumps(case.labels))
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(coco(case, plain=True)), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation.stats[0]


def ap(labels, results):
    return uqdet.evaluate(labels, results, analyses=["accuracy"], intervals=False, **SIZE).summary["coco_ap"]


@pytest.mark.slow
@pytest.mark.parametrize("way_in", WAYS_IN)
def test_every_way_in_and_out_gives_one_ap(tmp_path, calibration, way_in):
    """Each way in goes through a few others in turn, and some through a random second. Ids and names alternate."""
    number, ways = list(WAYS_IN).index(way_in), WAYS_ON | APPLIED
    rng = np.random.default_rng(number)
    for seed, first in enumerate([None, *np.roll(list(ways), number)[::4]], start=5 * number):
        (folder := tmp_path / str(seed)).mkdir()
        case = random_case(seed, folder)
        results = WAYS_IN[way_in](case)
        steps = [] if first is None else [first, rng.choice(list(WAYS_ON))][: rng.integers(1, 3)]
        for step in steps:
            results = ways[step](results, case, calibration)
        expected = official_ap(case)
        assert 0.05 < expected < 0.7
        assert ap(case.labels, results) == pytest.approx(expected, abs=1e-9), (seed, steps)


def test_frames_without_detections_count_after_read_predictions(shared_data, tmp_path):
    """Scored on only the frames that they name, these results would get 0.579."""
    labels = json.loads((shared_data / "coco200/labels.json").read_text())
    names = {each["id"]: each["name"] for each in labels["categories"]}
    dropped = {image["id"] for image in labels["images"][::3]}
    results = [
        each | {"category_name": names[each["category_id"]]}
        for each in json.loads((shared_data / "coco200/faster_rcnn.json").read_text())
        if each["image_id"] not in dropped
    ]
    path = write_json(tmp_path / "results.json", results)
    for given in (path, uqdet.read_predictions(path)):
        summary = uqdet.evaluate(labels, given, analyses=["accuracy"], intervals=False).summary
        assert summary["map50"] == pytest.approx(0.406, abs=5e-4)
