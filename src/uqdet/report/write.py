"""The report on detectors."""

from pathlib import Path

from uqdet.report.blocks import Block, NothingToShow
from uqdet.report.contents import CONTENTS
from uqdet.report.page import Item, Page, write_page
from uqdet.report.results import Results
from uqdet.report.sections.cautions import cautions
from uqdet.report.sections.data import DATA_KINDS
from uqdet.report.sections.skipped import nulls

_CREDIT = (
    "“Thesis” is Beckersjürgen, Uncertainty Estimation for Object Detection (2019). The studies of passes, data and "
    "sparsification follow Gal and Ghahramani (2016) and Kendall and Gal (2017)."
)


def write_report(results: Results, folder: Path) -> None:
    def make(item: Item) -> Block:
        if results.left_out and item.module in {*results.left_out, "advice", "claims"}:
            raise NothingToShow("it needs an analysis that was not chosen")
        return item.make(results)

    page = Page(
        heading="Uncertainty of object detection",
        data_kind=results.data_kind,
        data=DATA_KINDS[results.data_kind],
        cautions=cautions(results),
        colours={results.method_title(name): results.colour(members[0]) for name, members in results.methods.items()}
        | {results.title(name): results.colour(name) for name in results.variants},
        contents=CONTENTS,
        nulls=nulls(results),
        credit=_CREDIT,
        match_files=[file for model in results.models for file in model.match_files],
    )
    write_page(page, make, folder)
