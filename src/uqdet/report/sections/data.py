"""What the results are of."""

from collections import Counter

from uqdet.report.blocks import Row, Table
from uqdet.report.results import Results
from uqdet.report.tabular import trimmed
from uqdet.report.wording import listed

DATA_KINDS = {
    "synthetic": (
        "The data is synthetic.",
        "These generated scenes show how the methods behave, not how real streets do.",
    ),
    "sample": ("The data is a sample of BDD100K.", "Its figures are not comparable with those on the full data set."),
    "full": ("The data is the full BDD100K.", "The table of frames says how much of each split was scored."),
    "custom": ("The data is a custom data set.", "The papers' figures were measured on other data."),
}
_OFTEN_FULL = 0.05
_COCO_WEIGHTS = "COCO weights have seen buses and trucks, so these are not wholly new to a model that starts from them."


def cautions(results: Results) -> list[str]:
    """What a reader has to know before any number."""
    frames = [
        f"{cell.text} {name} frames"
        for split, name in results.splits.items()
        if (cell := results.cell("accuracy", results.baseline, split, "frames")).known
    ]
    statistics = results.statistics
    brackets = (
        f"Brackets hold {100 * statistics.level:g}% intervals from {statistics.resamples:,} resamples of whole frames, "
        "which are taken to be independent; video frames are not."
    )
    intervals = brackets if statistics.resamples else "There are no intervals."
    lines = [f"Scored on {listed(frames or ['no frames'])}. {intervals}"]
    if len(results.variants) > 1 and statistics.baseline in results.variants:
        lines.append(f"The baseline is {results.title(statistics.baseline)}. Differences from it are paired.")
    sizes = Counter(model.group or name for name, model in results.variants.items())
    lines.append(
        "With one seed per variant, the verdicts are for these checkpoints: training again could change them."
        if max(sizes.values()) == 1
        else "Each verdict is for one checkpoint. The spread among replicates shows what training again would change."
    )
    if "shifted" not in results.splits:
        lines.append("Nothing is shifted, so the analyses of shift are skipped.")
    if any(model.initial_weights == "coco" for model in results.variants.values()):
        lines.append(_COCO_WEIGHTS)
    return [*lines, *_detection_limit(results), *results.remarks]


def _detection_limit(results: Results) -> list[str]:
    shares, lowest = (
        [
            cell.value
            for split in results.splits
            for cell in results.across("accuracy", split, metric).values()
            if cell.known
        ]
        for metric in ("share_at_limit", "lowest_score_at_limit")
    )
    if max(shares, default=0) < _OFTEN_FULL:
        return []
    return [
        f"Up to {max(shares):.0%} of a split's frames reach the limit on detections, so scores under about "
        f"{max(lowest):.2f} may be cut. Calibration, shift and recall describe what is left, and a full frame's number "
        "of detections tells the alarm nothing."
    ]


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
