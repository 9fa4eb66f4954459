"""What the page is made of. A function in `sections/` returns one block, or raises NothingToShow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_lowercase

from matplotlib.figure import Figure
from PIL.Image import Image

from uqdet.stats.estimate import Measured


class NothingToShow(Exception):
    """The reason, which the page prints in the block's place."""


Row = Sequence[str | Measured]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Row]
    caption: str
    pinned: int = 0
    """This many rows stay on top when the reader sorts the table."""

    @property
    def cells(self) -> Iterator[Measured]:
        return (cell for row in self.rows for cell in row if isinstance(cell, Measured))

    @property
    def notes(self) -> dict[str, str]:
        """Each distinct note and its mark: a letter, since a raised number would read as a power."""
        distinct = dict.fromkeys(cell.note for cell in self.cells if cell.note)
        return {note: ascii_lowercase[index % 26] * (1 + index // 26) for index, note in enumerate(distinct)}

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[column], Measured) for row in self.rows) for column in range(len(self.header))]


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
class WhichThreshold:
    frequent: Table
    rest: Table
    """These classes fold away."""
    commands: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Answer:
    """The first screen."""

    findings: Sequence[tuple[str, str]]
    """A short verdict, and the sentences that back it."""
    advice: Table | None
    commands: Sequence[tuple[str, str]]
    """What each does, and the command."""
    thresholds: Mapping[str, WhichThreshold] = field(default_factory=dict)
    """By the verdict on the scores that each stands below."""


@dataclass(frozen=True)
class Plot:
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Pictures:
    pictures: Sequence[tuple[Image, str]]
    """Each with its caption."""
    caption: str


Block = Table | Plot | Pictures
