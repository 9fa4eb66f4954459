"""What was left out or changed while a data set was read, and why."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from uqdet.core.errors import UqdetError

Unit = Literal["files", "frames", "boxes"]


@dataclass
class Entry:
    unit: Unit
    reason: str
    fault: bool
    """A defect of the data, unlike a class that the study does not use."""
    count: int
    example: str

    def __str__(self) -> str:
        return f"{self.unit} {self.reason}: {self.count:,}" + (f" (first: {self.example})" if self.example else "")


class Tally:
    def __init__(self) -> None:
        self._entries: dict[tuple[Unit, str], Entry] = {}
        self.totals: dict[Unit, int] = {}
        """The frames, and the boxes of the study's classes, that faults are a share of."""

    @property
    def entries(self) -> list[Entry]:
        return [self._entries[key] for key in sorted(self._entries)]

    def add(self, unit: Unit, reason: str, count: int = 1, example: str = "", *, fault: bool = False) -> None:
        if count:
            self._entries.setdefault((unit, reason), Entry(unit, reason, fault, 0, example)).count += int(count)

    def refuse_above(self, share: float, where: object, remedy: str) -> None:
        for unit, total in self.totals.items():
            faults = [entry for entry in self.entries if entry.fault and entry.unit == unit]
            count = sum(entry.count for entry in faults)
            if count > share * total:
                raise UqdetError(
                    f"{where}: {min(count, total):,} of {total:,} {unit} are faulty, over the limit of "
                    f"{share * 100:g}%; mostly {max(faults, key=lambda entry: entry.count)}. {remedy}"
                )

    def table(self) -> pd.DataFrame:
        return pd.DataFrame([vars(entry) for entry in self.entries], columns=list(Entry.__annotations__))
