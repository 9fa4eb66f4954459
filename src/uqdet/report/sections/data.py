"""What the results are of."""

from uqdet.report.blocks import Row, Table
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
    classes = results.distinct("accuracy", "group", "ap")
    keys = [("frames", ""), ("objects", ""), *(("objects", name) for name in classes)]
    rows: list[Row] = [
        [name, *(results.cell("accuracy", results.baseline, split, *key) for key in keys)]
        for split, name in results.splits.items()
    ]
    reading = "Labelled objects per class, without ignore regions. A class with few objects has an unsure AP."
    return trimmed(["split", "frames", "objects", *classes], rows, reading, "no frame has labels")


def splits(results: Results) -> Table:
    classes = results.distinct("data", "group", "boxes", ".+")
    keys = [("frames", ""), ("boxes", ""), *(("boxes", name) for name in classes)]
    rows: list[Row] = [
        [split, *(results.cell("data", "", split, *key) for key in keys)]
        for split in results.distinct("data", "split", "frames")
    ]
    reading = "Every split in full. Inference may run on a random part of one."
    return trimmed(["split", "frames", "objects", *classes], rows, reading, "only a pipeline has splits")
