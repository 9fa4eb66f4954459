"""Any study's index.html, with figures/*.pdf and tables/*.tex beside it."""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.text import Text

from uqdet.core.files import write_bytes, write_text
from uqdet.report import narrow
from uqdet.report.blocks import Answer, Block, NothingToShow, Pictures, Plot, Table, marks
from uqdet.report.draw import data_url, jpeg_url
from uqdet.report.fonts import OWN_FONT, least_font, legible, with_spellings
from uqdet.report.panels import GREY, STYLE
from uqdet.report.wording import explainer
from uqdet.stats.estimate import Measured

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # A row that starts with a bracket or a star would be read as an argument of the line break before it.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$"}
)
_LONG_TEXT = 40
_LEAST_SCALE, _PIXELS_AN_INCH, _MARGINS = 0.75, 96, 24
"""Where a figure would shrink further to fit between the page's margins, its narrow layout is shown."""


def escape(text: str) -> str:
    return re.sub(r'"([^"]*)"', r"``\1''", text.translate(_ESCAPES))


def to_latex(table: Table, name: str, caption: str, is_wide: bool = False) -> str:
    """The table as LaTeX. A wide one spans both columns of a paper that has two."""
    notes, kind = table.notes, "table*" if is_wide else "table"
    columns = [
        "r" if numeric else "p{5cm}" if any(len(str(row[index])) > _LONG_TEXT for row in table.rows) else "l"
        for index, numeric in enumerate(table.numeric)
    ]
    lines = [
        r"% \usepackage{booktabs,adjustbox}",
        rf"\begin{{{kind}}}",
        r"\centering",
        rf"\caption{{{escape(caption)}}}\label{{tab:{name}}}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.85\textheight}",
        rf"\begin{{tabular}}{{{''.join(columns)}}}",
        r"\toprule",
        " & ".join(map(escape, table.header)) + r" \\",
        r"\midrule",
        *(" & ".join(_cell(cell, notes) for cell in row) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\par\smallskip\raggedright\footnotesize",
        *(rf"\textsuperscript{{{mark}}}{escape(note)}\par" for note, mark in notes.items()),
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _cell(cell: str | Measured, notes: dict[str, str]) -> str:
    if isinstance(cell, str):
        return escape(cell)
    mark = rf"\textsuperscript{{{marks(cell, notes)}}}" if cell.note else ""
    interval = rf" {{\scriptsize {cell.brackets}}}" if cell.brackets else ""
    return f"{cell.text}{mark}{interval}".replace("-", "$-$")


@dataclass(frozen=True)
class Item:
    """A figure or table of a page."""

    make: Callable[[Any], Block]
    """Makes the block from the study's results."""
    title: str
    source: str = ""
    """The published figure or table that it is the counterpart of."""
    folded: bool = False
    """It opens on a click."""
    own_name: str = ""
    """Given where one function makes several items."""
    held_out: Callable[[Any], str] | None = None
    """If figures in it leave out the frames that were fitted on, this makes the caption's sentence on that."""

    @property
    def name(self) -> str:
        """The name of its file, and of its anchor on the page."""
        return self.own_name or self.make.__name__

    @property
    def module(self) -> str:
        """The module in `sections/` that makes it. One that shows an analysis has that analysis's name."""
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
    """The table of missing numbers. With None, the page lists neither those nor the skipped items."""
    credit: str
    answer: Answer | None = None
    grounds: Sequence[str] = ()
    """What the numbers rest on."""
    meanings: Mapping[str, str] = field(default_factory=dict)
    """By a variant's title."""
    next_steps: Sequence[str] = ()
    match_files: Sequence[str] = ()


@dataclass(frozen=True)
class _Image:
    url: str
    caption: str = ""
    narrow: str = ""
    """The data URL for a window of at most `narrow_below` pixels."""
    narrow_below: int = 0


@dataclass
class _Shown:
    item: Item
    caption: str = ""
    file: str = ""
    table: Table | None = None
    images: list[_Image] = field(default_factory=list)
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
        anchors={each.item.name for shown in sections.values() for each in shown if not each.skipped},
        marks=marks,
        skipped=[each for shown in sections.values() for each in shown if each.skipped],
    )
    write_text(folder / "index.html", with_spellings(html) + "\n")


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
        write_text(folder / table_file, to_latex(block, item.name, f"{item.title} ({stamp}). {block.caption}"))
        return _Shown(item, block.caption, table_file, table=block)
    pdf, images = _plot(block, stamp) if isinstance(block, Plot) else _pictures(block)
    write_bytes(folder / figure_file, pdf)
    return _Shown(item, block.caption, figure_file, images=images)


def _plot(plot: Plot, stamp: str) -> tuple[bytes, list[_Image]]:
    figure = plot.figure
    figure.text(0.995, 0.008, stamp, color=GREY, size=7.5, ha="right", va="bottom")
    image = _Image(_svg_url(figure))
    if (width := figure.get_figwidth()) > narrow.WIDTH:
        with narrow.stacked(figure):
            image = _Image(image.url, "", _svg_url(figure), round(_LEAST_SCALE * _PIXELS_AN_INCH * width + _MARGINS))
    return pdf_of(figure), [image]


def _svg_url(figure: Figure) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})  # the reader's browser sets its text
    return data_url("svg+xml", svg)


def pdf_of(figure: Figure) -> bytes:
    """The figure as a PDF. It must have been drawn once, so that it has its tick labels."""
    # A font of the system may have PostScript outlines, which a PDF takes only as Type 3.
    with matplotlib.rc_context({"pdf.fonttype": 3} if _set_legibly(figure) else {}):
        figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return pdf.getvalue()


def _set_legibly(figure: Figure) -> bool:
    """Give each text of a drawn figure a font that has its characters. Returns whether one is the system's."""
    fonts = set()
    # Tick labels take their text from the formatter at each drawing.
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        labels = [tick.label1.get_text() for tick in axis.majorTicks]
        if (shown := [legible(label)[0] for label in labels]) != labels:
            axis.set_ticks(places := axis.get_majorticklocs(), shown[: len(places)])
    for text in figure.findobj(Text):
        shown_text, font = legible(text.get_text())
        text.set_text(shown_text)
        text.get_fontproperties().set_file(least_font(shown_text, font))
        fonts.add(font)
    return bool(fonts - {OWN_FONT})


def _pictures(block: Pictures) -> tuple[bytes, list[_Image]]:
    for_phones = (jpeg_url(block.narrow), 700) if block.narrow else ("", 0)
    images = [_Image(jpeg_url(picture), caption, *for_phones) for picture, caption in block.pictures]
    first, *others = (picture for picture, _ in block.pictures)
    first.save(pdf := io.BytesIO(), "PDF", save_all=True, append_images=others, creationDate=None, modDate=None)
    return pdf.getvalue(), images
