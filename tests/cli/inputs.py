"""A small set of sound inputs for every verb."""

import json

import numpy as np
import pandas as pd
from PIL import Image

import uqdet

FRAMES, SIZE, CLASSES = 40, (160, 120), ["car", "person"]


def write_inputs(folder):
    rng = np.random.default_rng(0)
    (folder / "images").mkdir()
    images, objects = [], []
    for image in range(1, FRAMES + 1):
        Image.fromarray(rng.integers(256, size=(6, 8, 3), dtype=np.uint8)).resize(SIZE).save(
            folder / f"images/{image}.png"
        )
        images.append({"id": image, "file_name": f"{image}.png", "width": SIZE[0], "height": SIZE[1]})
        for left in (5, 55, 105):
            box = [left, int(rng.integers(5, 60)), *rng.integers(25, 45, 2).tolist()]
            objects.append({"image_id": image, "category_id": int(rng.integers(1, 3)), "bbox": box})
    annotations = [each | {"id": number, "iscrowd": 0} for number, each in enumerate(objects, start=1)]
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES, start=1)]
    (folder / "labels.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )

    def detected(each):
        score = round(rng.uniform(0.1, 0.99), 3)
        box = each["bbox"] + rng.normal(0, 1, 4) + [0, 28 * (rng.random() > 0.3 + score), 0, 0]
        return each | {
            "bbox": box.round(1).tolist(),
            "score": score,
            "bbox_std": rng.uniform(1, 2, 4).round(1).tolist(),
        }

    for name in ("second", "results"):
        results = [detected(each) for each in objects]
        (folder / f"{name}.json").write_text(json.dumps(results))
    rows = [
        (each["image_id"], CLASSES[each["category_id"] - 1], x, y, x + width, y + height, each["score"])
        for each in results
        for x, y, width, height in [each["bbox"]]
    ]
    table = pd.DataFrame(rows, columns=["image", "label", "x1", "y1", "x2", "y2", "score"])
    table.round(3).to_csv(folder / "results.csv", index=False)
    uqdet.calibrate(folder / "labels.json", folder / "results.json", score_map="platt", out=folder / "c.json")
    return folder
