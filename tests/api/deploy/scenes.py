"""A made-up detector whose detections depend on each other: each frame has a difficulty that no score shows.

An object's box is looser the lower its score, and a loose box has a weak twin beside it, as after NMS.
"""

import json

import numpy as np
from scipy.special import expit

CATEGORIES = [{"id": 3, "name": "car"}, {"id": 7, "name": "bus"}, {"id": 9, "name": "tram"}]


def scenes(frames, seed=0):
    """COCO labels and results. There is no tram in either."""
    rng = np.random.default_rng(seed)
    annotations, results = [], []
    for image in range(1, frames + 1):
        hardness, blur = rng.normal(0, 1), rng.lognormal(0, 0.3)
        for slot in range(rng.integers(2, 16)):
            where = {"image_id": image, "category_id": 3 if rng.random() < 0.8 else 7}
            box, odds = np.array([300 * slot + 50, 50, *rng.uniform(40, 150, 2)]), rng.normal(0.5, 2.5)
            is_object = rng.random() < expit(odds - hardness)
            if is_object:
                annotations.append(where | {"bbox": box.tolist()})
                if rng.random() < 0.03:
                    continue
            spread = 0.015 * blur * np.exp(-0.2 * odds) * np.tile(box[2:], 2)
            corners = np.array([*box[:2], *(box[:2] + box[2:])]) + rng.laplace(0, spread.clip(max=6))
            found = [*corners[:2], *(corners[2:] - corners[:2]).clip(min=5)]
            results.append(where | {"bbox": found, "score": float(expit(odds))})
            if blur > 1.1:
                results.append(where | {"bbox": [*found[:3], 2.5 * found[3]], "score": 0.1 * float(expit(odds))})
    images = [{"id": image, "file_name": f"{image:04d}.jpg"} for image in range(1, frames + 1)]
    return {"images": images, "categories": CATEGORIES, "annotations": annotations}, results


def written(path, content):
    path.write_text(json.dumps(content))
    return path
