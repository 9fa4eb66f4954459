"""The page's words: the terms that it explains, and findings as sentences.

Each sentence is computed from the cells it is given, and is empty if they allow none.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache

from markupsafe import Markup, escape

from uqdet.stats.estimate import Measured, number

TERMS = {
    "mAP": "mean average precision: the accuracy of a detector, averaged over classes. 1 is perfect",
    "AP": "average precision: the area under one class's curve of precision against recall. 1 is perfect",
    "IoU": "intersection over union: the area that two boxes or regions share, over the area that they cover",
    "mIoU": "mean intersection over union of the predicted and labelled pixels of each class. 1 is perfect",
    "F1": "the harmonic mean of precision and recall. 1 is perfect",
    "D-ECE": "detection calibration error: the mean gap between a score and the share of such boxes that are right",
    "ECE": "expected calibration error: the mean gap between a stated confidence and the share that are right",
    "LaECE": "the mean gap between a score and the IoU that such detections reach. 0 is perfect",
    "LaECE0": "LaECE of the detections above each class's best threshold, with any overlap counted as a match",
    "LaACE0": "the mean distance between each detection's score and its IoU. 0 is perfect",
    "Brier": "the mean squared gap between a score and the outcome, 1 for right and 0 for wrong. Lower is better",
    "log loss": "how surprised the stated chances are by which detections are right. Lower is better",
    "NLL": "negative log-likelihood: how surprised the stated distribution is by the true value. Lower is better",
    "SD": "standard deviation",
    "SDs": "standard deviations",
    "AUROC": "the chance that a measure ranks a random pair the right way round. 0.5 is chance, and 1 is perfect",
    "AURC": "the mean share of mistakes among the most certain detections, over all cut-offs. Lower is better",
    "AUSE": "how far a ranking by uncertainty falls short of the ranking by true error. 0 is perfect",
    "KS": "Kolmogorov-Smirnov statistic: how far apart two distributions lie, from 0 (alike) to 1 (no overlap)",
    "LRP": "localisation-recall-precision error: loose boxes, false detections and misses in one. 0 is perfect",
    "oLRP": "LRP at each class's best score threshold. 0 is perfect",
    "PDQ": "probability-based detection quality: rewards right classes and box uncertainty that fits. 1 is perfect",
    "TP": "true positives: detections that are right",
    "FP": "false positives: detections that are wrong",
    "FN": "false negatives: objects that are missed",
    "MC dropout": "Monte Carlo dropout: the network runs several times with random units off, and the results vary",
    "Platt": "Platt scaling: a logistic curve from score to chance of being right, fitted on labelled frames",
    "isotonic": "isotonic regression: a rising curve of any shape from score to chance, fitted on labelled frames",
    "conformal": "sized on labelled frames so that a chosen share of new objects is covered",
    "coverage": "the share of true values that lie within their stated intervals",
    "aleatoric": "uncertainty from noise in the image or the label, which more training data does not remove",
    "epistemic": "uncertainty from what the model does not know, seen as spread between passes or models",
    "adjusted variance": "a score's variance over passes, relative to that of other detections with such a score",
    "energy score": "the distance between draws from the stated distribution and the true box. Lower is better",
    "Mahalanobis": "the distance of a detection's features from those of its class in training",
    "compute": "multiply-adds for a frame, as a multiple of the baseline's. Time follows it roughly",
}


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def plain(name: str) -> str:
    """The name of a metric or a criterion, as words."""
    return name.replace("_", " ").replace("std", "SD")


def spread(what: str, cells: Mapping[str, Measured]) -> str:
    """A sentence that gives the lowest and the highest value, and who has them."""
    values = {name: cell.value for name, cell in cells.items() if cell.known}
    if not values:
        return ""
    low, high = min(values, key=values.__getitem__), max(values, key=values.__getitem__)
    if values[low] == values[high]:
        return f" {what} is {number(values[low])}."
    return f" {what} runs from {number(values[low])} ({low}) to {number(values[high])} ({high})."


def worst(what: str, cells: Mapping[str, Measured], sign: int = 1, among: int = 0) -> str:
    """A sentence that names the three classes with the lowest values, or for a `sign` of -1 the highest.

    It names at most half of the classes. Those are `among` if the cells are of only some.
    """
    ranked = sorted((name for name in cells if cells[name].known), key=lambda name: sign * cells[name].value)
    named = [f"{name} ({cells[name].text})" for name in ranked[: min(3, (among or len(ranked)) // 2)]]
    return f" {what} is worst for {listed(named)}." if named else ""


def sides(what: str, cells: Mapping[str, Measured], mark: float = 0) -> str:
    """A sentence that says which intervals lie above `mark`, which below, and which include it."""
    groups: dict[str, list[str]] = {}
    for name, cell in cells.items():
        if cell.has_interval:
            side = "above" if cell.low > mark else "below" if cell.high < mark else "not told apart from"
            groups.setdefault(side, []).append(name)
    parts = []
    for side, names in sorted(groups.items()):
        who = f"all {len(names)} that have an interval" if len(groups) == 1 and len(names) > 3 else listed(names)
        parts.append(f"{side} {mark:g} for {who}")
    return f" {what} is {'; '.join(parts)}." if parts else ""


def explainer(names: Mapping[str, str]) -> Callable[[str], Markup]:
    """From text to HTML in which each term, and each of `names`, carries its meaning."""
    meanings = TERMS | {name: words for name, words in names.items() if words}
    choices = "|".join(map(re.escape, sorted(meanings, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w+-])({choices})(?![\w+-])")

    @cache
    def explained(text: str) -> Markup:
        parts = pattern.split(text)
        abbreviation = Markup('<abbr tabindex="-1" title="{0}: {1}">{0}</abbr>')
        return Markup().join(
            abbreviation.format(part, meanings[part]) if index % 2 else escape(part) for index, part in enumerate(parts)
        )

    return explained
