"""Average precision, and the metrics that papers print."""

from uqdet.analysis.claims.papers import thesis_row
from uqdet.report.blocks import Plot, Row, Table
from uqdet.report.panels import dot_figure, lines, split_panels
from uqdet.report.results import Results
from uqdet.report.tabular import per_slice, per_variant, trimmed
from uqdet.report.wording import sides, spread, worst
from uqdet.stats.estimate import Measured

_ENOUGH_OBJECTS = 10
"""A class with fewer is not named among the worst, since chance would put it there."""


def ap_test(results: Results) -> Table:
    return _class_table(results, "test")


def ap_shifted(results: Results) -> Table:
    return _class_table(results, "shifted")


def ap_named_shifts(results: Results) -> Table:
    metrics = {"mAP": ("map", ""), "its fall": ("map_drop", "")}
    metrics |= {f"AP of {name}": ("ap", name) for name in results.distinct("accuracy", "group", "ap")}
    rows: list[Row] = [
        [shift.title, heading, *results.across("accuracy", split, *key).values()]
        for split, shift in results.named_shifts.items()
        for heading, key in metrics.items()
    ]
    caption = _on_references(results)
    return trimmed(["shift", "metric", *map(results.title, results.variants)], rows, caption, "`shifts` names none")


def _on_references(results: Results) -> str:
    return (
        "Under a named shift, the fall is from the same frames uncorrupted, or else from the "
        f"{results.names.test} frames that are not shifted in that way."
    )


def _class_table(results: Results, split: str) -> Table:
    def row(name: str, metric: str, group: str = "") -> Row:
        objects = results.count(split, "objects", group)
        cells = results.across("accuracy", split, metric, group).values()
        return [name, objects if objects.value else Measured(), *cells]

    means, maps = [row("mAP", "map")], results.across("accuracy", split, "map")
    if results.is_study and any(cell.known for cell in maps.values()):
        theirs = (Measured(getattr(thesis_row(model), f"map_{split}")) for model in results.variants.values())
        means.append(["mAP in the thesis", Measured(), *theirs])
    rows = [*means, *(row(name, "ap", name) for name in results.distinct("accuracy", "group", "ap"))]
    caption = (
        f"All-point AP at IoU {results.statistics.iou:g} on {getattr(results.names, split)}; higher is better. "
        "A class without objects is left out of the mean."
    )
    caption += spread("mAP", maps) + worst_classes(results, split, f"the AP of {results.title(results.baseline)}")
    return trimmed(["class", "objects", *maps], rows, caption, pinned=len(means))


def common_classes(results: Results, split: str) -> list[str]:
    """The classes that have enough objects to be ranked."""
    names = results.distinct("accuracy", "group", "ap")
    objects = {name: results.cell("accuracy", results.baseline, split, "objects", name).value for name in names}
    return [name for name in names if objects[name] >= _ENOUGH_OBJECTS]


def worst_classes(results: Results, split: str, what: str = "AP") -> str:
    names = common_classes(results, split)
    aps = {name: results.cell("accuracy", results.baseline, split, "ap", name) for name in names}
    return worst(f"Of the {len(names)} classes with {_ENOUGH_OBJECTS} objects or more, {what}", aps)


def map_differences(results: Results) -> Plot:
    baseline = results.title(results.statistics.baseline)  # even if it lacks the test frames
    shown = {
        f"{name}: minus {baseline}": results.across("accuracy", split, "map_minus_baseline")
        for split, name in results.splits.items()
    }
    drop = results.across("accuracy", results.main_shift, "map_drop")
    for split, name in results.shifts.items():
        shown[f"{results.names.test} minus {name}"] = results.across("accuracy", split, "map_drop")
    reason = "there is no baseline and no labelled shifted split to compare with"
    figure = dot_figure(results, shown, "difference in mAP", differences=shown, reason=reason)
    caption = "A bar is an interval. Where it crosses 0, the sign of the difference is open."
    if results.named_shifts:
        caption += f" {_on_references(results)}"
    caption += sides(
        f"On {results.names.test}, mAP minus the baseline's", results.across("accuracy", "test", "map_minus_baseline")
    )
    return Plot(figure, caption + sides(f"The loss from {results.shift_words}", drop))


def coco_ap(results: Results) -> Table:
    columns = {"AP": "coco_ap", "AP minus baseline": "coco_ap_minus_baseline", "AP50": "coco_ap50", "AP75": "coco_ap75"}
    columns |= {f"AP {size}": f"coco_ap_{size}" for size in ("small", "medium", "large")}
    caption = (
        "COCO's AP averages over IoU 0.5 to 0.95, so it also rewards precise boxes. It reads only a frame's best 100 "
        "detections of each class, while mAP reads all."
    )
    return per_variant(results, "accuracy", columns, caption, "accuracy.coco is off")


def precision_recall(results: Results) -> Plot:
    points = results.curve("precision_recall", "there are no objects")
    figure, parts = split_panels(results, points, "recall", "precision, mean over classes", {})
    for panel, own in parts:
        lines(panel, results, own, "recall", "precision")
        panel.set(xlim=(0, 1), ylim=(-0.02, 1.02))
    return Plot(figure, "The area under a line is its mAP: the further up and to the right, the better.")


def accuracy_slices(results: Results) -> Table:
    groups = results.distinct("accuracy", "group", "map", ".+")
    caption = "By object size, frame attribute and occlusion, where the labels have them. Recall is at any score."
    return per_slice(results, "accuracy", {"mAP": "map", "recall": "recall"}, groups, caption)


def lrp(results: Results) -> Table:
    metrics = {"oLRP": "olrp", "its box error": "olrp_loc", "its FP": "olrp_fp", "its FN": "olrp_fn", "LRP": "lrp"}
    metrics |= {"LaECE0": "laece0", "LaECE0 if perfect": "laece0_perfect", "LaACE0": "laace0"}
    caption = (
        "Lower is better. oLRP takes each class's best threshold on these very frames. The others take thresholds "
        "that were fitted on other frames. LaECE0 and LaACE0 say how far a score lies from its box's IoU."
    )
    return per_variant(results, "literature", metrics, caption)


def lrp_classes(results: Results) -> Table:
    classes = results.distinct("literature", "group", "olrp", ".+")
    caption = "Each class's least LRP, and the score from which it is reached."
    return per_slice(results, "literature", {"oLRP": "olrp", "threshold": "olrp_threshold"}, classes, caption)


def pdq(results: Results) -> Table:
    metrics = {"from a score of": "pdq_threshold", "PDQ": "pdq", "spatial": "pdq_spatial", "label": "pdq_label"}
    metrics |= {"TP": "pdq_tp", "FP": "pdq_fp", "FN": "pdq_fn", "NLL per box": "nll_per_box"}
    caption = (
        "PDQ rewards a box whose stated uncertainty fits its error; higher is better. The NLL per box is probdet's: "
        "Gaussian for every model, and lower is better. Both read only the detections from the score that is given."
    )
    return per_variant(results, "literature", metrics, caption)
