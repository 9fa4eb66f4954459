"""Any study's index.html, with figures/*.pdf and tables/*.tex beside it."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined

from uqdet.core.files import write_bytes, write_text
from uqdet.report.blocks import Answer, Block, NothingToShow, Pictures, Plot, Table
from uqdet.report.embed import data_url, jpeg_url
from uqdet.report.latex import to_latex
from uqdet.report.panels import GREY, STYLE
from uqdet.report.terms import explainer


@dataclass(frozen=True)
class Item:
    make: Callable[[Any], Block]
    """It is given the study's results."""
    title: str
    source: str = ""
    """What it is the counterpart of."""
    folded: bool = False
    """It opens on a click."""

    @property
    def name(self) -> str:
        """Of its file, and of its anchor on the page."""
        return self.make.__name__

    @property
    def module(self) -> str:
        """In `sections/`. One that shows an analysis has its name."""
        return self.make.__module__.rpartition(".")[2]


@dataclass(frozen=True)
class Page:
    heading: str
    data_kind: str
    data: tuple[str, str] | None
    """What the data is, and what follows from that."""
    cautions: Sequence[str]
    """Shown beside the answer."""
    colours: Mapping[str, str]
    """By a variant's title."""
    contents: Mapping[str, Sequence[Item]]
    nulls: Table | None
    """None leaves out all that was skipped."""
    credit: str
    answer: Answer | None = None
    grounds: Sequence[str] = ()
    """What the numbers rest on."""
    meanings: Mapping[str, str] = field(default_factory=dict)
    """By a variant's title."""
    next_steps: Sequence[str] = ()
    match_files: Sequence[str] = ()


@dataclass
class _Shown:
    item: Item
    reading: str = ""
    file: str = ""
    table: Table | None = None
    images: list[tuple[str, str]] = field(default_factory=list)
    """Data URLs, with their captions."""
    skipped: str = ""


def write_page(page: Page, make: Callable[[Item], Block], folder: Path) -> None:
    # The default style first, so that a user's matplotlibrc does not change the bytes.
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        stamp = f"{page.data_kind} data"
        sections = {name: [_show(item, make, stamp, folder) for item in items] for name, items in page.contents.items()}
    pages = Environment(
        loader=PackageLoader("uqdet.report", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    pages.filters["explained"] = explainer(page.meanings)
    pages.filters["with_terms"] = explainer({})
    html = pages.get_template("page.html").render(
        **vars(page),
        sections={
            name: kept for name, shown in sections.items() if (kept := [each for each in shown if not each.skipped])
        },
        skipped=[each for shown in sections.values() for each in shown if each.skipped],
    )
    write_text(folder / "index.html", html + "\n")


def _show(item: Item, make: Callable[[Item], Block], stamp: str, folder: Path) -> _Shown:
    figure_file, table_file = f"figures/{item.name}.pdf", f"tables/{item.name}.tex"
    try:
        block = make(item)
    except NothingToShow as reason:
        # What an earlier run left here would pass for a result of this one.
        for file in (figure_file, table_file):
            (folder / file).unlink(missing_ok=True)
        return _Shown(item, skipped=str(reason))
    if isinstance(block, Table):
        write_text(folder / table_file, to_latex(block, item.name, f"{item.title} ({stamp}). {block.reading}"))
        return _Shown(item, block.reading, table_file, table=block)
    pdf, images = _plot(block, stamp) if isinstance(block, Plot) else _pictures(block)
    write_bytes(folder / figure_file, pdf)
    return _Shown(item, block.reading, figure_file, images=images)


def _plot(plot: Plot, stamp: str) -> tuple[bytes, list[tuple[str, str]]]:
    plot.figure.text(0.995, 0.008, stamp, color=GREY, size=7.5, ha="right", va="bottom")
    pdf, svg = io.BytesIO(), io.BytesIO()
    plot.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    plot.figure.savefig(svg, format="svg", metadata={"Date": None})
    return pdf.getvalue(), [(data_url("svg+xml", svg), "")]


def _pictures(block: Pictures) -> tuple[bytes, list[tuple[str, str]]]:
    images = [(jpeg_url(picture), caption) for picture, caption in block.pictures]
    first, *others = (picture for picture, _ in block.pictures)
    first.save(pdf := io.BytesIO(), "PDF", save_all=True, append_images=others, creationDate=None, modDate=None)
    return pdf.getvalue(), images
