"""What the page is made of. A function in `sections/` returns one block, or raises NothingToShow."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

from matplotlib.figure import Figure
from PIL.Image import Image


class NothingToShow(Exception):
    """The reason, which the page prints in the block's place."""


def number(value: float) -> str:
    if math.isnan(value):
        return "n/a"
    if float(value).is_integer() or abs(value) >= 1000:
        return f"{value + 0.0:,.0f}"
    return f"{value:.2g}" if abs(value) < 0.01 else f"{value:.{3 if abs(value) < 10 else 1}f}"


@dataclass(frozen=True)
class Cell:
    """A number with its interval. A null has its reason in `note`, or none if it does not apply."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    note: str = ""

    @property
    def known(self) -> bool:
        return not math.isnan(self.value)

    @property
    def text(self) -> str:
        return number(self.value)

    @property
    def interval(self) -> str:
        return "" if math.isnan(self.low) else f"[{number(self.low)}, {number(self.high)}]"

    def __neg__(self) -> "Cell":
        return Cell(-self.value, -self.high, -self.low, self.note)

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".strip()


Row = Sequence[str | Cell]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Row]
    reading: str
    pinned: int = 0
    """This many rows stay on top when the reader sorts the table."""

    @property
    def cells(self) -> Iterator[Cell]:
        return (cell for row in self.rows for cell in row if isinstance(cell, Cell))

    @property
    def notes(self) -> dict[str, str]:
        """Each distinct note and its mark: a letter, since a raised number would read as a power."""
        distinct = dict.fromkeys(cell.note for cell in self.cells if cell.note)
        return {note: ascii_lowercase[index % 26] * (1 + index // 26) for index, note in enumerate(distinct)}

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[column], Cell) for row in self.rows) for column in range(len(self.header))]


@dataclass(frozen=True)
class ClaimLine:
    name: str
    text: str
    verdicts: Mapping[str, int]
    """How many variants got each."""
    variants: Table


@dataclass(frozen=True)
class Claims(Table):
    """The page shows a line for each claim, which opens to its variants. LaTeX gets the one table."""

    lines: Sequence[ClaimLine] = ()


@dataclass(frozen=True)
class Answer:
    """The first screen."""

    findings: Sequence[tuple[str, str]]
    """A short verdict, and the sentences that back it."""
    advice: Table | None
    commands: Sequence[tuple[str, str]]
    """What each does, and the command."""


@dataclass(frozen=True)
class Plot:
    figure: Figure
    reading: str


@dataclass(frozen=True)
class Pictures:
    pictures: Sequence[tuple[Image, str]]
    """Each with its caption."""
    reading: str


Block = Table | Plot | Pictures
