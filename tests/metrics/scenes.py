"""Made-up COCO files on which the metrics' authors' code was run. The tests hold the values that it gave."""

from typing import NamedTuple

import numpy as np

from tests.analysis.simulate import QUICK
from uqdet.api.evaluate.inputs import load_runs

CLASSES = ("car", "bus", "bike", "cart", "tram")
WIDTH, HEIGHT = 160, 120


class Scene(NamedTuple):
    labels: dict
    results: list
    covariance: np.ndarray
    """`(detections, 4, 4)` over the sides. The results state its diagonal alone."""

    def stating(self, boxes):
        """With results whose boxes are `plain`, or have their `diagonal` or their `full` covariance."""
        to_xywh = np.eye(4) - np.eye(4, k=-2)
        results = [{key: value for key, value in each.items() if key != "bbox_std"} for each in self.results]
        if boxes == "full":
            for each, covariance in zip(results, self.covariance, strict=True):
                each["bbox_covar"] = (to_xywh @ covariance @ to_xywh.T).tolist()
        return self if boxes == "diagonal" else self._replace(results=results)

    def split(self, statistics=QUICK):
        return load_runs(self.labels, {"test": [self.results]}, statistics, fits=False)[0][0].splits["test"]


def scene(seed, frames=20, std=(0.5, 5.0)):
    """Crowds, duplicates, wrong classes and boxes at the border. No cart is detected, and no tram exists."""
    rng = np.random.default_rng(seed)
    ids = [100 * seed + frame + 1 for frame in range(frames)]
    objects, results, covariances = [], [], []

    def anywhere():
        centre, half = rng.uniform(10, [WIDTH - 10, HEIGHT - 10]), rng.uniform(10, 35, 2)
        return np.concatenate([centre - half, centre + half])

    def entry(image, category, corners):
        x1, y1, x2, y2 = corners.clip(0, [WIDTH - 5, HEIGHT - 5, WIDTH, HEIGHT]).round(2).tolist()
        return {"image_id": image, "category_id": int(category), "bbox": [x1, y1, max(x2 - x1, 3), max(y2 - y1, 3)]}

    def detect(image, category, corners, score):
        stds, shared = rng.uniform(*std, 4).round(3), rng.uniform(-0.95, 0.95, 4)
        covariances.append(np.outer(stds, stds) * (np.outer(shared, shared) + np.diag(1 - shared**2)))
        found = entry(image, 5 if category == 4 else category, corners + rng.normal(0, stds))
        results.append(found | {"score": score, "bbox_std": stds.tolist()})

    for image in ids:
        for _ in range(rng.integers(0, 6)):
            corners, category = anywhere(), rng.choice(4, p=[0.5, 0.3, 0.12, 0.08]) + 1
            found = entry(image, category, corners)
            crowd = {"iscrowd": int(rng.random() < 0.1), "area": found["bbox"][2] * found["bbox"][3]}
            objects.append(found | crowd | {"id": len(objects) + 1})
            for _ in range(rng.choice(3, p=[0.15, 0.65, 0.2])):
                detect(image, category if rng.random() < 0.9 else 1, corners, rng.uniform(0.2, 1))
        for _ in range(rng.integers(0, 4)):
            detect(image, rng.integers(1, 5), anywhere(), rng.uniform(0.05, 0.6))
    labels = {
        "images": [{"id": image, "file_name": f"{image}.jpg", "width": WIDTH, "height": HEIGHT} for image in ids],
        "categories": [{"id": number + 1, "name": name} for number, name in enumerate(CLASSES)],
        "annotations": objects,
    }
    return Scene(labels, results, np.array(covariances))
