"""What the writers of all formats are given."""

from dataclasses import dataclass

from uqdet.io.labels.raw import RawFrame

Corners = tuple[float, float, float, float]


@dataclass(frozen=True)
class Edit:
    """One change to one label file. With an `entry` and neither a category nor corners, it removes the box."""

    frame: RawFrame
    entry: int | None
    """As the reader gave it to `add_box`. None adds a box."""
    category: str | None = None
    """As the file spells it."""
    corners: Corners | None = None
    """In continuous pixels."""

    @property
    def removes(self) -> bool:
        return self.category is None and self.corners is None
