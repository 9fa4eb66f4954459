"""The time of `uqdet.evaluate` in a validation loop, on 24 frames. The target is 0.2 s without intervals.

python benchmarks/validation_loop.py LABELS RESULTS
"""

import sys
import time

import numpy as np

import uqdet
from uqdet.core.boxes import CORNERS

FRAMES = 24


def per_image(table, images, classes, **columns):
    """As torchmetrics takes them."""
    return [
        {"boxes": own[CORNERS].to_numpy(), "labels": np.array([classes.index(name) for name in own["label"]])}
        | {key: own[column].to_numpy() for key, column in columns.items()}
        for own in (table[table["image"] == image] for image in images)
    ]


def main() -> None:
    labels = uqdet.read_labels(sys.argv[1])
    found, images = uqdet.read_predictions(sys.argv[2], labels), labels.frames["image"][:FRAMES]
    forms = {
        "lists of dicts": (
            per_image(labels.boxes, images, labels.classes, iscrowd="ignore"),
            per_image(found.rows, images, labels.classes, scores="score"),
        ),
        "Labels and Detections": (labels.select(images), found.select(images)),
    }
    cases = [(["accuracy"], False), (["calibration"], False), (None, False), (None, True)]
    for form, inputs in forms.items():
        for analyses, intervals in cases:
            seconds = []
            for _ in range(7):
                start = time.process_time()
                uqdet.evaluate(*inputs, analyses=analyses, intervals=intervals)
                seconds.append(time.process_time() - start)
            print(f"{form:<22} analyses={analyses!s:<16} intervals={intervals!s:<5} {np.median(seconds):.3f} s of CPU")


if __name__ == "__main__":
    main()
