"""Labels from BDD100K's per-image JSON files."""

import json
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from uqdet.core.labels import Labels
from uqdet.images.source import open_source, read_bytes


def read_labels(path: Path, classes: Sequence[str]) -> Labels:
    source = open_source(path)
    frames, boxes = [], []
    for name in source.names():
        file = PurePosixPath(name)
        if file.suffix != ".json" or file.parent.name == "test":
            continue
        frame = json.loads(read_bytes(source, name))
        frames.append({"image": file.stem, "part": file.parent.name, **frame["attributes"]})
        for item in frame["frames"][0]["objects"]:
            if item["category"] in classes:
                box, flags = item["box2d"], item.get("attributes", {})
                corners = box["x1"], box["y1"], box["x2"] + 1.0, box["y2"] + 1.0
                boxes.append(
                    (file.stem, item["category"], *corners, False, flags.get("occluded"), flags.get("labelNoise"))
                )
    table = pd.DataFrame(boxes, columns=["image", "label", "x1", "y1", "x2", "y2", "ignore", "occluded", "noise"])
    table = table.astype({"occluded": "boolean", "noise": float, "x1": float, "y1": float})
    return Labels(pd.DataFrame(frames), table, tuple(classes))
