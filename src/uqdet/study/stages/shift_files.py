"""The files in data/shifts/. They say all that an analysis or `compare` needs to know of the named shifts."""

from pathlib import Path

from uqdet.core.files import write_json
from uqdet.core.stored import Format, Stored
from uqdet.study.stages.paths import SHIFTS
from uqdet.study.stages.sequences import SEQUENCES_FILE

FORMAT = Format("a study's list of shifts", 1, "Run `dvc repro`.")
INDEX = SHIFTS / "shifts.json"


class StoredShift(Stored):
    name: str
    title: str
    corruption: str | None = None
    severities: list[int] = []
    severity: int = 0
    """The one that every analysis scores. 0 if the frames are not corrupted."""
    is_data_set: bool = False
    among_test: list[str] = []
    """The test frames that are themselves shifted in this way, and so are no reference for it."""
    variants: list[str] = []
    remarks: list[str] = []

    @property
    def labels_file(self) -> Path:
        return SHIFTS / self.name / "labels.parquet"

    @property
    def sequences_file(self) -> Path:
        """It does not exist if the frames are independent."""
        return SHIFTS / self.name / SEQUENCES_FILE.name if self.is_data_set else SEQUENCES_FILE

    def predictions_file(self, variant: str, severity: int | None = None) -> Path:
        return SHIFTS / self.name / variant / f"{self.severity if severity is None else severity}.parquet"


def save_shifts(shifts: list[StoredShift]) -> None:
    write_json(INDEX, FORMAT.stamped({"shifts": [shift.model_dump() for shift in shifts]}))


def load_shifts(path: Path | None = INDEX) -> list[StoredShift]:
    """A study from before there were named shifts has no such file."""
    if path is None or not path.exists():
        return []
    with FORMAT.opened(path) as content:
        return [StoredShift.model_validate(each) for each in content["shifts"]]
