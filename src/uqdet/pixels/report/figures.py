"""The report's figures and pictures."""

from uqdet.pixels.analysis.measures import KINDS, RANKINGS, SCALED_GROUP
from uqdet.pixels.report.draw import Shown, draw_maps, draw_tiles
from uqdet.pixels.report.results import RANKING_NAMES, PixelResults
from uqdet.report.blocks import NothingToShow, Pictures, Plot
from uqdet.report.panels import DASHED, GUIDE, SOLID, diagonal, lines, logarithmic, panels, variant_key, whiskers

_MOST_UNCERTAIN = 16


def sparsification(results: PixelResults) -> Plot:
    points = results.curve("sparsification", "no variant is trained in full", variant=results.full)
    is_depth, what = results.task == "depth", "images" if results.roles.is_lenet else "pixels"
    points = points.assign(shown=points["error"] if is_depth else 1 - points["error"])
    kinds = [kind for kind in RANKINGS if kind in set(points["group"])]
    key = {**variant_key(results, points["variant"]), f"best possible for the variant {results.roles.richest}": GUIDE}
    titles = [f"By {RANKING_NAMES[kind]}" for kind in kinds]
    figure, axes = panels(titles, f"share of {what} removed", "pooled RMS (m)" if is_depth else "precision", key)
    oracle = points[(points["group"] == "oracle") & (points["variant"] == results.roles.richest)]
    for panel, kind in zip(axes, kinds, strict=True):
        lines(panel, results, points[points["group"] == kind], "removed", "shown")
        panel.plot(oracle["removed"], oracle["shown"], **GUIDE)
    caption = (
        f"The most uncertain {what} go first. A good estimate follows the dotted line, which removes the worst first."
    )
    return Plot(figure, caption)


def calibration(results: PixelResults) -> Plot:
    points = results.curve("calibration", "there are too few predictions", variant=results.full)
    axes_names = ("level of the interval", "share of depths within it")
    caption = "Below the diagonal the intervals are too narrow, and above it too wide."
    if results.task != "depth":
        axes_names = ("probability of the predicted class", "share that is right")
        caption = "Below the diagonal a model is overconfident, and above it underconfident."
    figure, [panel] = panels(["Test images"], *axes_names, variant_key(results, points["variant"]), height=3.4)
    diagonal(panel)
    lines(panel, results, points, "expected", "observed", marker="o")
    return Plot(figure, caption)


def uncertainty_against_data(results: PixelResults) -> Plot:
    series = {}
    for full in results.full:
        by_fraction = {results.roles.variants[name].fraction: name for name in results.roles.on_less_data(full)}
        if by_fraction:
            series[full] = by_fraction | {1.0: full}
    if not series:
        raise NothingToShow("no variant is trained on a part of the data")
    titles, kinds = [f"{kind.capitalize()} uncertainty" for kind in KINDS], list(KINDS)
    if all(results.figure(full, "aleatoric_learned").known for full in series):
        titles[0], kinds[0] = "Aleatoric uncertainty, as learned", "aleatoric_learned"
    figure, axes = panels(
        titles, "share of the training images", "mean on the test images", variant_key(results, series)
    )
    for panel, kind in zip(axes, kinds, strict=True):
        for full, names in series.items():
            whiskers(panel, list(names), [results.figure(name, kind) for name in names.values()], results.colour(full))
        panel.set(ylim=(0, 1.1 * panel.get_ylim()[1]), xticks=sorted({x for names in series.values() for x in names}))
    return Plot(figure, "In theory, more data lowers the epistemic uncertainty and leaves the aleatoric one as it is.")


def passes(results: PixelResults) -> Plot:
    names = [name for name in results.full if results.roles.rates[name]]
    points = results.curve("passes", "no variant has dropout", variant=names)
    figure, axes = panels(names, "passes", "test error", {"MC passes": SOLID, "scaled weights": DASHED})
    for panel, name in zip(axes, names, strict=True):
        counts = points.loc[points["variant"] == name, "passes"].tolist()
        whiskers(
            panel, counts, [results.figure(name, "error", f"passes:{each}") for each in counts], results.colour(name)
        )
        panel.axhline(results.figure(name, "error", SCALED_GROUP).value, color=results.colour(name), **DASHED)
        logarithmic(panel, panel.xaxis, counts)
    return Plot(figure, "The error of the mean probabilities after so many passes, with its interval.")


def losses(results: PixelResults) -> Plot:
    points = results.curve("loss", "no step was trained", variant=results.roles.variants)
    names = list(points["variant"].unique())
    key = {"training, with dropout": SOLID, "validation, without": DASHED}
    figure, axes = panels(names, "step", "NLL", key, height=1.5)
    for panel, name in zip(axes, names, strict=True):
        for split, look in (("train", SOLID), ("val", DASHED)):
            lines(
                panel, results, points[(points["variant"] == name) & (points["split"] == split)], "step", "loss", **look
            )
    caption = "A validation loss that rises while the training loss falls is overfitting. The last weights count."
    if results.roles.is_lenet:
        caption += " With dropout after every layer, it also rises because scaled weights suit that model poorly."
    return Plot(figure, caption)


def pictures(results: PixelResults) -> Pictures:
    rows = []
    for (name, row), maps in results.maps.items():
        split = results.splits[name]
        rows.append(Shown(split.images[row], None if split.targets is None else split.targets[row], maps))
    if not rows:
        raise NothingToShow("inference.pictures is 0")
    caption = f"Evenly spaced test images under {results.roles.richest}. Void is black, and uncertain is bright."
    if any(row.truth is None for row in rows):
        caption += " The rows without a truth are from the other data set."
    classes = results.splits["test"].classes
    return Pictures([(draw_maps(rows, classes), "")], caption, draw_maps(rows, classes, is_narrow=True))


def uncertain_images(results: PixelResults) -> Pictures:
    test, by_quantity = results.splits["test"], dict(list(results.sums.set_index("image").groupby("quantity")))
    spreads = {kind: by_quantity[kind]["sum"] for kind in ("aleatoric", "epistemic") if kind in by_quantity}
    if not spreads:
        raise NothingToShow("the model is certain of every image")
    kind = list(spreads)[-1]
    rows = spreads[kind].nlargest(_MOST_UNCERTAIN).index
    captions = [
        "\n".join(
            [f"{name}: {test.classes[by_quantity[name].at[row, 'cell']]}" for name in ("truth", "predicted")]
            + [f"{name}: {values.get(row, 0):.2g}" for name, values in spreads.items()]
        )
        for row in rows
    ]
    caption = f"The test images with the largest {kind} uncertainty under the variant {results.roles.richest}."
    images = [test.images[row] for row in rows]
    return Pictures([(draw_tiles(images, captions), "")], caption, draw_tiles(images, captions, across=2))
