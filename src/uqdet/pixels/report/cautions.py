"""What a reader must know before any figure: the data, and how the models differ from the papers'."""

from collections.abc import Iterator, Sequence

from uqdet.pixels.analysis.papers import PUBLISHED
from uqdet.pixels.models.published import PATCHES
from uqdet.pixels.report.results import PixelResults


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
        yield (
            f"Brackets hold {results.statistics.level:.0%} intervals from resampling the images. They take the images "
            "as independent, so they are too narrow for frames of one video or one room. They leave out the chance "
            "of training."
        )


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
