"""How many frames and boxes each split holds: the thesis's table 5.1."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from uqdet.core.labels import Labels
from uqdet.data.imagefiles import ImageFiles
from uqdet.data.labels.classes import meaning
from uqdet.data.labels.geometry import fit_to_frames
from uqdet.data.labels.read import leak_remarks, to_labels
from uqdet.data.labels.scan import open_labels, scan
from uqdet.data.splits import SPLITS, make_splits, review_shift, without_unused_part


def boxes_per_class(labels: Labels) -> dict[str, int]:
    """Crowds and ignore regions are not counted."""
    counts = labels.boxes.loc[~labels.boxes["ignore"], "label"].value_counts()
    return {name: int(counts.get(name, 0)) for name in labels.classes}


def split_table(splits: Mapping[str, Labels]) -> pd.DataFrame:
    """Tidy: `frames` and `boxes` per split, and `boxes` again with each class as the group."""
    rows = []
    for split, labels in splits.items():
        boxes = boxes_per_class(labels)
        totals = [("frames", None, len(labels.frames)), ("boxes", None, sum(boxes.values()))]
        counts = [*totals, *(("boxes", name, count) for name, count in boxes.items())]
        rows += [(None, split, *count, None, None, labels.kind) for count in counts]
    return pd.DataFrame(rows, columns=["variant", "split", "metric", "group", "value", "low", "high", "data"])


def count_labels(path: Path) -> tuple[dict[str, Any], list[str]]:
    """`frames`, `splits` and `boxes` under the default rules, and remarks on what was left out or changed."""
    source = open_labels(path)
    images = ImageFiles(source)
    raw = scan(source, images if images.names else (1.0, 1.0))  # counting YOLO's boxes takes no real size
    everything = to_labels(raw, None, {}, path)
    labels = fit_to_frames(without_unused_part(everything), raw.tally, clip=False)
    raw.tally.add("frames", "left out, the test part is not used", len(everything.frames) - len(labels.frames))
    splits = make_splits(labels, withheld=[name for name in labels.classes if meaning(name) in ("bus", "truck")])
    counts = {
        "frames": len(labels.frames),
        "splits": {name: len(splits[name].frames) for name in SPLITS},
        "boxes": boxes_per_class(labels),
    }
    return counts, [*map(str, raw.tally.entries), *leak_remarks(raw), *review_shift(labels, "timeofday", ("night",))]
