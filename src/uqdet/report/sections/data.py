"""What the results are of."""

from collections.abc import Callable, Collection

from uqdet.report.blocks import Cell, Row, Table
from uqdet.report.results import Results
from uqdet.report.tabular import trimmed

DATA_KINDS = {
    "synthetic": (
        "The data is synthetic.",
        "These generated scenes show how the methods behave, not how real streets do.",
    ),
    "sample": ("The data is a sample of BDD100K.", "Its figures are not comparable with those on the full data set."),
    "full": ("The data is the full BDD100K.", "The table of frames says how much of each split was scored."),
    "custom": ("The data is a custom data set.", "The papers' figures were measured on other data."),
}


def objects(results: Results) -> Table:
    def count(split: str, metric: str, group: str) -> Cell:
        return results.cell("accuracy", results.baseline, split, metric, group)

    rows = _counts(count, results.splits, "objects", results.distinct("accuracy", "group", "ap"))
    reading = "Labelled objects per class, without ignore regions. A class with few objects has an unsure AP."
    return trimmed(["class", *results.splits.values()], rows, reading, "no frame has labels", pinned=2)


def splits(results: Results) -> Table:
    names = results.distinct("data", "split", "frames")
    classes = results.distinct("data", "group", "boxes", ".+")
    rows = _counts(lambda *key: results.cell("data", "", *key), names, "boxes", classes)
    reading = "Every split in full. Inference may run on a random part of one."
    return trimmed(["class", *names], rows, reading, "only a pipeline has splits", pinned=2)


def _counts(
    count: Callable[[str, str, str], Cell], splits: Collection[str], metric: str, classes: list[str]
) -> list[Row]:
    keys = [("frames", "frames", ""), ("all objects", metric, ""), *((name, metric, name) for name in classes)]
    return [[name, *(count(split, *key) for split in splits)] for name, *key in keys]
