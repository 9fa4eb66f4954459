"""How many frames and boxes each split holds: the thesis's table 5.1."""

from collections.abc import Mapping

import pandas as pd

from uqdet.core.labels import Labels


def boxes_per_class(labels: Labels) -> dict[str, int]:
    """Crowds and ignore regions are not counted."""
    counts = labels.boxes.loc[~labels.boxes["ignore"], "label"].value_counts()
    return {name: int(counts.get(name, 0)) for name in labels.classes}


def split_table(splits: Mapping[str, Labels]) -> pd.DataFrame:
    """Tidy: `frames` and `boxes` per split, and `boxes` again with each class as the group."""
    rows = []
    for split, labels in splits.items():
        boxes = boxes_per_class(labels)
        counts = [("frames", None, len(labels.frames)), ("boxes", None, sum(boxes.values()))]
        counts += [("boxes", name, count) for name, count in boxes.items()]
        rows += [(None, split, *count, None, None, labels.kind) for count in counts]
    return pd.DataFrame(rows, columns=["variant", "split", "metric", "group", "value", "low", "high", "data"])
