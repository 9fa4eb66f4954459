"""Objects of classes that the detector never saw."""

from itertools import cycle

import numpy as np
import pandas as pd
import scipy  # it loads `stats`, which is slow to import, on first use
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqdet.analysis.novelty import ERROR_PREFIX
from uqdet.report.blocks import NothingToShow, Plot, Row, Table
from uqdet.report.panels import Look, logarithmic, panels
from uqdet.report.results import Results
from uqdet.report.tabular import trimmed
from uqdet.report.wording import plain, sides
from uqdet.stats.estimate import Measured

_OFF = "the novelty study did not run: it needs a pipeline with the study on and a class withheld"
# Classes, not variants: the first is the known one.
_CLASS_LOOKS = [("#777777", "o"), ("#E69F00", "s"), ("#0072B2", "^"), ("#D55E00", "D"), ("#000000", "v")]
_MARGIN = 0.16


def novelty_box_std(results: Results) -> Plot:
    return _scatter(results, ["box_std"], "A lower box SD")


def novelty_autoencoder(results: Results) -> Plot:
    return _scatter(results, _errors(results)[:1], "A higher error")


def novelty_other_autoencoders(results: Results) -> Plot:
    if len(_errors(results)) == 1:
        raise NothingToShow("autoencoder.models has one entry")
    return _scatter(results, _errors(results)[1:], "A higher error")


def novelty_mahalanobis(results: Results) -> Plot:
    return _scatter(results, ["mahalanobis"], "A higher distance")


def novelty_auroc(results: Results) -> Table:
    columns = {
        "AUROC": ("novel", "novelty_auroc"),
        "AUROC with the score": ("novel", "auroc_with_score"),
        "gain over the score": ("novel", "auroc_gain"),
        "novel flagged": ("novel", "flagged"),
        "known flagged": ("known_test", "flagged"),
    }
    rows: list[Row] = [
        [model, plain(name), *(results.cell("novelty", model, *key, name) for key in columns.values())]
        for model in _models(results)
        for name in results.distinct("novelty", "group", "novelty_auroc")
    ]
    caption = (
        "0.5 is chance. Each direction was fixed in advance, so an AUROC below 0.5 means that the measure points the "
        "other way. The gain is cross-validated by frame, and may use either direction. Thresholds were set on other "
        "frames. The shares flagged are of the large, matched predictions, not of all objects."
    )
    for model in _models(results):
        frames = results.cell("novelty", model, "novel", "frames")
        known = results.cell("novelty", model, "known_test", "map")
        caption += f" The model {model} was scored on {frames} frames;"
        caption += f" its mAP on {results.names.known_test} is {known}."
    return trimmed(["model", "measure", *columns], rows, caption)


def never_detected(results: Results) -> Table:
    columns = {"never detected": "never_detected", "of the large ones": "never_detected_large"}
    columns["large predictions"] = "predictions"
    rows: list[Row] = [
        [model, name or "all withheld", *results.cells("novelty", model, "novel", columns, name)]
        for model in _models(results)
        for name in results.distinct("novelty", "group", "never_detected")
    ]
    caption = (
        f"The share of objects on {results.names.novel} that no detection of any class matches. No measure can flag "
        "those."
    )
    return trimmed(["model", "class", *columns], rows, caption)


def autoencoder(results: Results) -> Plot:
    settings = results.autoencoder
    if not _models(results) or settings is None:
        raise NothingToShow(_OFF)
    layers = [
        ("class subnet's features\n+ box subnet's features\n+ the detection's outputs", 1.0),
        (str(settings.hidden), 0.6),
        (str(settings.code), 0.3),
        (str(settings.hidden), 0.6),
        ("reconstruction", 1.0),
    ]
    figure = Figure((3.8, 3.3))
    panel = figure.add_axes((0, 0.06, 1, 0.92), xlim=(-0.65, 0.65), ylim=(3.05, -0.05))
    panel.set_axis_off()
    top = 0.0
    for index, (text, width) in enumerate(layers):
        height = 0.3 if index else 0.7
        panel.bar(0, height, width, top, color="#E8F1F8", edgecolor="#0072B2")
        panel.text(0, top + height / 2, text, ha="center", va="center")
        if index:
            panel.annotate("", (0, top), (0, top - 0.27), arrowprops={"arrowstyle": "->"})
        top += height + 0.27
    models = "; ".join(
        f"{name}: {model.loss.upper()}, {model.activation}, scores from {model.min_score:g}"
        for name, model in settings.models.items()
    )
    return Plot(
        figure, f"Fully connected layers on the frozen detector's last hidden features at each detection ({models})."
    )


def _models(results: Results) -> list[str]:
    if models := results.distinct("novelty", "variant", "frames"):
        return models
    raise NothingToShow(_OFF)


def _errors(results: Results) -> list[str]:
    return results.distinct("novelty", "group", "novelty_auroc", f"{ERROR_PREFIX}.*")


def _scatter(results: Results, measures: list[str], direction: str) -> Plot:
    several, reason = len(_models(results)) > 1, "no large, matched prediction has this measure"
    points = results.curve("novelty", reason, group=measures).dropna(subset="value")
    if points.empty:
        raise NothingToShow(reason)
    classes = results.distinct("novelty", "group", "predictions")
    looks: dict[str, Look] = {
        name: {"color": colour, "marker": marker, "linestyle": ""}
        for name, (colour, marker) in zip(classes, cycle(_CLASS_LOOKS))
    }
    key = {f"{name} ({'novel' if index else 'known'})": look for index, (name, look) in enumerate(looks.items())}
    parts = dict(list(points.groupby(["variant", "group"], sort=False)))
    figure, axes = panels([""] * len(parts), f"score for {classes[0]}", "", key, columns=2, height=3.4)
    aurocs: dict[str, Measured] = {}
    for panel, ((model, measure), own) in zip(axes, parts.items(), strict=True):
        name = plain(measure) + (f" of {model}" if several else "")
        panel.set_ylabel(f"{name}, pixels" if measure == "box_std" else name)
        _with_marginals(panel, own, looks)
        aurocs["the score"] = results.cell("novelty", model, "novel", "novelty_auroc", "score")
        aurocs[name] = results.cell("novelty", model, "novel", "novelty_auroc", measure)
    caption = (
        f"Large predictions on {results.names.novel} by their true class, a random part where there are many, with "
        f"each class's densities at the edges. {direction} and a lower score are taken to mean novel."
    )
    return Plot(figure, caption + sides("AUROC", aurocs, 0.5))


def _with_marginals(panel: Axes, points: pd.DataFrame, looks: dict[str, Look]) -> None:
    x, y, width, height = panel.get_position().bounds
    panel.set_position((x, y, width * (1 - _MARGIN), height * (1 - _MARGIN)))
    top = panel.inset_axes((0, 1.02, 1, _MARGIN), sharex=panel)
    right = panel.inset_axes((1.02, 0, _MARGIN, 1), sharey=panel)
    is_log = bool((points["value"] > 0).all())
    for label, look in looks.items():
        own = points[points["label"] == label]
        panel.plot(own["score"], own["value"], alpha=0.6, markeredgewidth=0, markersize=4, **look)
        top.plot(*_density(own["score"].to_numpy(float)), color=look["color"])
        values = own["value"].to_numpy(float)
        grid, density = _density(np.log(values) if is_log else values)
        right.plot(density, np.exp(grid) if is_log else grid, color=look["color"])
    if is_log:
        logarithmic(panel, panel.yaxis)
    top.set_axis_off()
    right.set_axis_off()


def _density(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian kernel with Scott's bandwidth, over the values' range. Empty for too few."""
    if len(values) < 3 or values.std() == 0:
        return np.empty(0), np.empty(0)
    grid = np.linspace(values.min(), values.max(), 60)
    return grid, scipy.stats.gaussian_kde(values)(grid)
