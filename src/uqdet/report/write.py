"""The report on detectors: of a study, or of the results that `evaluate` was given."""

from dataclasses import replace
from pathlib import Path

from uqdet.report.advice.answer import answer
from uqdet.report.blocks import Block, NothingToShow, Table
from uqdet.report.contents import DETAILS, NEED_A_SPREAD, ONLY_IN_STUDIES, OPENING
from uqdet.report.page import Item, Page, write_page
from uqdet.report.results import Results
from uqdet.report.sections.calibration import reliability
from uqdet.report.sections.cautions import cautions, grounds
from uqdet.report.sections.models import DATA_KINDS, meaning
from uqdet.report.sections.skipped import next_steps, nulls
from uqdet.report.wording import listed

_CREDIT = (
    "“Thesis” is Beckersjürgen, Uncertainty Estimation for Object Detection (2019). The studies of passes, data and "
    "sparsification follow Gal and Ghahramani (2016) and Kendall and Gal (2017)."
)


def write_report(results: Results, folder: Path) -> None:
    members = {results.method_title(name): each[0] for name, each in results.methods.items()}
    members |= {results.title(name): name for name in results.variants}
    page = Page(
        heading="Uncertainty of object detection",
        data_kind=results.data_kind,
        data=DATA_KINDS[results.data_kind],
        answer=answer(results),
        cautions=cautions(results),
        grounds=grounds(results),
        colours={title: results.colour(name) for title, name in members.items()},
        meanings={title: meaning(results.variants[name]) for title, name in members.items()},
        contents=OPENING | {name: [replace(item, folded=True) for item in items] for name, items in DETAILS.items()},
        nulls=nulls(results) if results.is_study else None,
        credit=_CREDIT,
        match_files=[file for model in results.models for file in model.match_files],
    )
    write_page(page if results.is_study else _for_evaluate(page, results), lambda item: _make(item, results), folder)


def _for_evaluate(page: Page, results: Results) -> Page:
    left_out = ONLY_IN_STUDIES if results.has_spread else ONLY_IN_STUDIES | NEED_A_SPREAD
    contents = {
        name: [replace(item, source="") for item in items if item.make not in left_out]
        for name, items in page.contents.items()
    }
    # Most users bring one detector, which has no costs to compare.
    first = next(item for item in contents["Calibration"] if item.make is reliability)
    contents["Calibration"].remove(first)
    contents = {"The score": [replace(first, folded=False)]} | contents
    return replace(
        page,
        heading=f"Uncertainty of {listed(results.titles.values())}",
        data=page.data if results.data_kind == "synthetic" else None,
        contents=contents,
        credit="",
        next_steps=next_steps(results),
    )


def _make(item: Item, results: Results) -> Block:
    if results.left_out and item.module in {*results.left_out, "advice", "claims"}:
        raise NothingToShow("it needs an analysis that was not chosen")
    block = item.make(results)
    if isinstance(block, Table) and not results.is_study:
        return replace(block, header=["detector" if name in ("variant", "method") else name for name in block.header])
    return block
