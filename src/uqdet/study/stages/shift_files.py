"""The files in data/shifts/. They say all that an analysis or `compare` needs to know of the named shifts."""

from pathlib import Path

import pandas as pd

from uqdet.core.files import write_json
from uqdet.core.stored import Format, Stored
from uqdet.study.stages.paths import SHIFTS
from uqdet.study.stages.sequences import SEQUENCES_FILE

FORMAT = Format("a study's list of shifts", 1, "Run `dvc repro`.")
INDEX = SHIFTS / "shifts.json"


class StoredShift(Stored):
    """A named shift as the stage `shifts` ran it."""

    name: str
    title: str
    corruption: str | None = None
    severities: list[int] = []
    severity: int = 0
    """The one that every analysis scores. 0 if the frames are not corrupted."""
    is_data_set: bool = False
    among_test: list[str] = []
    """The test frames that are themselves shifted in this way, and so are no reference for it."""
    is_known: bool = False
    """Whether `train` or `val` has frames that are shifted in this way."""
    variants: list[str] = []
    remarks: list[str] = []

    @property
    def labels_file(self) -> Path:
        return SHIFTS / self.name / "labels.parquet"

    @property
    def sequences_file(self) -> Path:
        """The file of its frames' sequences, which does not exist if the frames are independent."""
        return SHIFTS / self.name / SEQUENCES_FILE.name if self.is_data_set else SEQUENCES_FILE


def save_shifts(shifts: list[StoredShift]) -> None:
    write_json(INDEX, FORMAT.stamped({"shifts": [shift.model_dump() for shift in shifts]}))


def load_shifts(path: Path | None = INDEX) -> list[StoredShift]:
    """Read the list of named shifts. It is empty for a revision from before there were any."""
    if path is None or not path.exists():
        return []
    with FORMAT.opened(path) as content:
        return [StoredShift.model_validate(each) for each in content["shifts"]]


def stand_in(accuracy: pd.DataFrame) -> StoredShift | None:
    """The named shift that the claims and the advice read, if the table `accuracy` has no main shift.

    It is the first that a variant was scored on. One that is new to the models goes before one that is not.
    """
    scored = set(accuracy.loc[accuracy["metric"] == "frames", "split"])
    named = [] if "shifted" in scored else [shift for shift in load_shifts() if shift.name in scored]
    return min(named, key=lambda shift: shift.is_known, default=None)
