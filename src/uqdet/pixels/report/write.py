"""The page, in order."""

from pathlib import Path

from uqdet.pixels.report import figures, gallery, tables
from uqdet.pixels.report.cautions import about_the_data, cautions
from uqdet.pixels.report.results import PixelResults
from uqdet.report.page import Item, Page, write_page
from uqdet.report.sections.skipped import nulls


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
            *[Item(tables.class_iou, "IoU by class", folded=True)] * (results.task == "segmentation"),
            *[Item(figures.passes, "Error against passes")] * is_lenet,
        ],
        "Claims": [Item(tables.claims, "The paper's claims, tested here")],
        "Pictures": [
            Item(gallery.uncertain_images, "The most uncertain images")
            if is_lenet
            else Item(gallery.pictures, "Predictions and their uncertainty")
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
