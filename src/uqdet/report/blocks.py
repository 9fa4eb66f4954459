"""What the page is made of. A function in `sections/` returns one block, or raises NothingToShow."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_lowercase

from matplotlib.figure import Figure
from PIL.Image import Image

from uqdet.stats.estimate import Measured


class NothingToShow(Exception):
    """Raised for a block that does not apply. The page prints its message in the block's place."""


Row = Sequence[str | Measured]
_MOST_NAMES, _SENTENCE = 4, 70


def _remarks(note: str) -> list[str]:
    """Split a note into footnotes. Each list of names is one of its own, so that two lists do not read as one."""
    return re.split(r"; (?![^(]*\))", note) if ": " in note else [note]


def marks(cell: Measured, notes: Mapping[str, str]) -> str:
    """The marks of a cell's footnotes, from its table's `notes`."""
    return ",".join(sorted(notes[remark] for remark in _remarks(cell.note)))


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
        distinct = dict.fromkeys(remark for cell in self.cells if cell.note for remark in _remarks(cell.note))
        return {note: ascii_lowercase[index % 26] * (1 + index // 26) for index, note in enumerate(distinct)}

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[column], Measured) for row in self.rows) for column in range(len(self.header))]

    @property
    def name_columns(self) -> int:
        """How many of the first columns it takes to tell the rows apart. They stay in view when the table scrolls."""
        least = 2 if len(self.rows) == 1 and not any(self.numeric[:2]) else 1  # a split alone names nothing
        counts = range(least, min(_MOST_NAMES + 1, len(self.header)))
        return next((n for n in counts if len({tuple(map(str, row[:n])) for row in self.rows}) == len(self.rows)), 1)

    @property
    def is_prose(self) -> bool:
        """Whether it holds sentences, which columns on a phone are too narrow for."""
        return any(isinstance(cell, str) and len(cell) > _SENTENCE for row in self.rows for cell in row[1:])


@dataclass(frozen=True)
class ClaimLine:
    name: str
    text: str
    verdicts: Mapping[str, int]
    """How many variants got each."""
    variants: Table


@dataclass(frozen=True)
class Claims(Table):
    """The verdicts. The page shows a line for each claim, which opens to its variants; LaTeX gets one table."""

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
    """Each table of thresholds, by the verdict that it stands below."""
    links: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By verdict, the text of each link and the item that it opens. One to an item that was skipped is left out."""


@dataclass(frozen=True)
class Plot:
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Pictures:
    pictures: Sequence[tuple[Image, str]]
    """Each with its caption."""
    caption: str
    narrow: Image | None = None
    """A lone, wide picture laid out for a phone."""


Block = Table | Plot | Pictures
