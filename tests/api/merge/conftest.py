import json

import numpy as np
import pytest

IMAGES, PASSES = 40, 8
BOX_STD, SCORE_STD = np.array([1.0, 2.0, 3.0, 1.5]), 0.04
CATEGORIES = {3: "car", 7: "person"}


def objects():
    """Five in each image, far apart."""
    return [
        (
            100 + image,
            [3, 7][place % 2],
            np.array([20 + 120 * place, 30 + image, 110 + 120 * place, 160 + image], float),
        )
        for image in range(IMAGES)
        for place in range(5)
    ]


def coco_box(corners):
    return [*corners[:2], *(corners[2:] - corners[:2])]


def one_pass(seed, write_box=coco_box):
    rng = np.random.default_rng(seed)
    return [
        {
            "image_id": image,
            "category_id": category,
            "bbox": list(write_box(box + rng.normal(0, BOX_STD))),
            "score": rng.normal(0.7, SCORE_STD),
        }
        for image, category, box in objects()
    ]


def write(path, content):
    path.write_text(json.dumps(content))
    return path


@pytest.fixture
def files(tmp_path):
    return [write(tmp_path / f"pass{seed}.json", one_pass(seed)) for seed in range(PASSES)]


@pytest.fixture
def labels(tmp_path):
    """Its images' names have nothing to do with their ids."""
    images = [{"id": 100 + n, "file_name": f"street_{n}x.jpg", "width": 640, "height": 240} for n in range(IMAGES)]
    annotations = [
        {"id": number, "image_id": image, "category_id": category, "bbox": coco_box(box)}
        for number, (image, category, box) in enumerate(objects(), start=1)
    ]
    categories = [{"id": key, "name": name} for key, name in CATEGORIES.items()]
    return write(tmp_path / "labels.json", {"images": images, "annotations": annotations, "categories": categories})
