"""The page, in order. It opens with what a reader must know before any figure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from uqdet.pixels.analysis.papers import PUBLISHED
from uqdet.pixels.models.published import PATCHES
from uqdet.pixels.report import figures, tables
from uqdet.pixels.report.results import PixelResults
from uqdet.report.page import Item, Page, write_page
from uqdet.report.sections.cautions import nulls
from uqdet.report.wording import listed
from uqdet.stats.estimate import MIN_SEEDS
from uqdet.stats.tables import UNITS


def about_the_data(results: PixelResults) -> tuple[str, str]:
    published, counts = PUBLISHED[results.study], results.description["counts"]
    sizes = (
        f"{counts['train']:,} images train, {counts['val']:,} validate and {counts['test']:,} test, "
        f"at {_pixels(results.description['size'])}."
    )
    if results.splits["test"].data_kind == "synthetic":
        return "The data is synthetic.", f"{sizes} They say nothing about {published.title}."
    if results.has_published_splits:
        return f"The data has as many images as {published.title}, by {published.credit}.", sizes
    official = f"That has {published.train:,} training and {published.test:,} test images."
    return f"The data is not {published.title} as published.", f"{official} Here {sizes}"


def cautions(results: PixelResults) -> Iterator[str]:
    yield from _on_the_models(results)
    yield from _on_the_images(results)
    if results.statistics.resamples:
        seeds = "They leave out the chance of training, which “uqdet replicates 3” measures."
        if results.replicated:
            seeds = f"They cover the chance of training too, if each model in a figure has {MIN_SEEDS} seeds or more."
        yield f"Brackets hold {results.statistics.level:.0%} intervals {_over(results)} {seeds}"
    if results.replicated:
        yield _on_the_seeds(results)


def _on_the_seeds(results: PixelResults) -> str:
    names = defaultdict(list)
    for name, members in results.roles.members.items():
        names[len(members)].append(name)
    counts = "; ".join(f"{count} for {listed(names[count])}" for count in sorted(names, reverse=True))
    return (
        f"Seeds: {counts}. Tables, verdicts and points with whiskers give the mean over a variant's seeds. "
        "Other curves and the pictures show its first seed."
    )


def _over(results: PixelResults) -> str:
    variant = results.roles.richest
    sequences, units = (results.cell("results", variant, "test", metric) for metric in ("sequences", UNITS))
    if not sequences.known:
        return "from resampling the images, which are taken to be independent."
    if not units.value > sequences.value:
        return f"over the {sequences.text} sequences that the test images come from."
    alone = "one sequence" if sequences.value == 1 else f"{sequences.text} sequences"
    return f"over {units.text} blocks of consecutive test images. Those are {alone}, and the figures describe no other."


def _on_the_models(results: PixelResults) -> Iterator[str]:
    if (network := results.network) is None:
        return
    if network.encoder == PATCHES:
        yield "The models have no encoder: the decoder sees only the colours of each patch."
    else:
        state = "trained with the decoder" if results.encoder_is_trained else "frozen"
        yield (
            f"The encoder is a pretrained DINOv2 (2023), and is {state}. It is far newer than the DenseNet that "
            "Kendall and Gal trained, so a better figure than theirs says nothing about their methods. Dropout is "
            "only in the decoder, so the epistemic uncertainty leaves out that of the encoder."
        )


def _on_the_images(results: PixelResults) -> Iterator[str]:
    published, description = PUBLISHED[results.study], results.description
    if results.has_published_splits and tuple(description["size"]) != published.size:
        yield f"The paper scores these images at {_pixels(published.size)}, so its figures are not quite comparable."
    if description["is_jpeg"] and not published.is_jpeg:
        yield f"The images are JPEG files. Those that {published.title} publishes are not compressed in that way."
    yield from description["remarks"]


def _pixels(size: Sequence[int]) -> str:
    return f"{size[1]}x{size[0]} pixels"


def write_report(results: PixelResults, folder: Path) -> None:
    paper = "Gal and Ghahramani (2015)" if results.roles.is_lenet else "Kendall and Gal (2017)"
    page = Page(
        heading=f"Uncertainty of {results.task}",
        data_kind=results.splits["test"].data_kind,
        data=about_the_data(results),
        cautions=list(cautions(results)),
        colours={name: results.colour(name) for name in results.titles},
        contents=_contents(results),
        nulls=nulls(results),
        credit=f"The models and the claims follow {paper}.",
    )
    write_page(page, lambda item: item.make(results), folder)


def _contents(results: PixelResults) -> dict[str, list[Item]]:
    is_lenet = results.roles.is_lenet
    return {
        "Accuracy": [
            Item(tables.accuracy, "Accuracy and calibration on the test images"),
            Item(tables.differences, "Differences from the baseline"),
            *([Item(tables.seeds, "Accuracy of each seed", folded=True)] if results.replicated else []),
            *([Item(tables.class_iou, "IoU by class", folded=True)] if results.task == "segmentation" else []),
            *([Item(figures.passes, "Error against passes")] if is_lenet else []),
        ],
        "Claims": [Item(tables.claims, "The paper's claims, tested here")],
        "Pictures": [
            Item(figures.uncertain_images, "The most uncertain images")
            if is_lenet
            else Item(figures.pictures, "Predictions and their uncertainty")
        ],
        "Calibration": [Item(figures.calibration, "What the models state against what happens")],
        "Ranking errors": [
            Item(figures.sparsification, "Removing the uncertain predictions"),
            Item(tables.ranking, "How well each uncertainty ranks the errors"),
        ],
        "Less data and other data": [
            Item(tables.less_data, "Training on parts of the data"),
            Item(figures.uncertainty_against_data, "Uncertainty against training data"),
            Item(tables.other_data, "Uncertainty on another data set"),
        ],
        "Training": [Item(figures.losses, "Losses"), Item(tables.validation, "Accuracy on the validation images")],
    }
