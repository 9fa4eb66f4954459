"""The metrics that papers print."""

from uqdet.report.blocks import Table
from uqdet.report.results import Results
from uqdet.report.tabular import per_slice, per_variant


def lrp(results: Results) -> Table:
    metrics = {"oLRP": "olrp", "its box error": "olrp_loc", "its FP": "olrp_fp", "its FN": "olrp_fn", "LRP": "lrp"}
    metrics |= {"LaECE0": "laece0", "LaECE0 if perfect": "laece0_perfect", "LaACE0": "laace0"}
    reading = (
        "Lower is better. oLRP takes each class's best threshold on these very frames. The others take thresholds "
        "that were fitted on other frames. LaECE0 and LaACE0 say how far a score lies from its box's IoU."
    )
    return per_variant(results, "literature", {name: (metric, "") for name, metric in metrics.items()}, reading)


def lrp_classes(results: Results) -> Table:
    classes = results.distinct("literature", "group", "olrp", ".+")
    reading = "Each class's least LRP, and the score from which it is reached."
    return per_slice(results, "literature", {"oLRP": "olrp", "threshold": "olrp_threshold"}, classes, reading)


def pdq(results: Results) -> Table:
    metrics = {"from a score of": "pdq_threshold", "PDQ": "pdq", "spatial": "pdq_spatial", "label": "pdq_label"}
    metrics |= {"TP": "pdq_tp", "FP": "pdq_fp", "FN": "pdq_fn", "NLL per box": "nll_per_box"}
    reading = (
        "PDQ rewards a box whose stated uncertainty fits its error; higher is better. The NLL per box is probdet's: "
        "Gaussian for every model, and lower is better. Both read only the detections from the score that is given."
    )
    return per_variant(results, "literature", {name: (metric, "") for name, metric in metrics.items()}, reading)
