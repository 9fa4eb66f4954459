"""The report's pictures."""

from uqdet.pixels.report.draw import Shown, draw_maps, draw_tiles
from uqdet.pixels.report.results import PixelResults
from uqdet.report.blocks import NothingToShow, Pictures

_MOST_UNCERTAIN = 16


def pictures(results: PixelResults) -> Pictures:
    rows = []
    for (name, row), maps in results.maps.items():
        split = results.splits[name]
        rows.append(Shown(split.images[row], None if split.targets is None else split.targets[row], maps))
    if not rows:
        raise NothingToShow("inference.pictures is 0")
    reading = f"Evenly spaced test images under {results.roles.richest}. Void is black, and uncertain is bright."
    reading += " The rows without a truth are from the other data set." * any(row.truth is None for row in rows)
    return Pictures([(draw_maps(rows, results.splits["test"].classes), "")], reading)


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
    reading = f"The test images with the largest {kind} uncertainty under the variant {results.roles.richest}."
    return Pictures([(draw_tiles([test.images[row] for row in rows], captions), "")], reading)
