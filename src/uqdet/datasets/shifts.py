"""`shifts`: the named shifts of a study. Each is a corruption, an attribute of the frames, or another data set."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from uqdet.core.params import Section, validate
from uqdet.core.variants import Name
from uqdet.datasets.corruptions import CORRUPTIONS
from uqdet.datasets.params import Text, Texts
from uqdet.datasets.splits import SPLITS

_TAKEN = (*SPLITS, "pretrain", "fit", "cal")
_KEYS_BY_KIND = {
    "corruption": {"severities", "severity"},
    "attribute": {"values"},
    "images": {"labels", "class_map"},
}
Severity = Annotated[int, Field(ge=1, le=5)]


class NamedShift(Section):
    corruption: str | None = None
    severities: Annotated[tuple[Severity, ...], Field(min_length=1)] = (1, 2, 3, 4, 5)
    severity: Severity | None = None
    """The one that stands for the corruption in every analysis. None is the middle one."""
    attribute: Text | None = None
    values: Texts = ()
    images: Text | None = None
    labels: Text | None = None
    class_map: dict[Text, Text | None] = Field(default_factory=dict)
    """It adds to `data.class_map`."""
    frames: PositiveInt | None = None
    variants: Annotated[Texts, Field(min_length=1)] | None = None
    """Variants, or groups of replicates. None is all."""
    title: Text | None = None

    @property
    def curve(self) -> list[int]:
        """The severities to run. Empty unless it is a corruption."""
        return sorted({*self.severities, self.severity or self.severities[0]}) if self.corruption else []

    @property
    def main_severity(self) -> int:
        """The severity that stands for the shift in the analyses. 0 unless it is a corruption."""
        return self.severity or (self.curve[len(self.curve) // 2] if self.corruption else 0)

    def title_as(self, name: str) -> str:
        return self.title or (f"{name} {self.main_severity}" if self.corruption else name)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys()
        if len(kinds := given & _KEYS_BY_KIND.keys()) != 1:
            raise ValueError("a shift has one of corruption, attribute (with values) and images (with labels).")
        for kind, keys in _KEYS_BY_KIND.items():
            if kind not in kinds and (stray := sorted(given & keys)):
                raise ValueError(f"{stray[0]} is for a shift with `{kind}`. Leave it out.")
        if self.corruption is not None and self.corruption not in CORRUPTIONS:
            raise ValueError(f"there is no corruption {self.corruption}. Choose from {', '.join(CORRUPTIONS)}.")
        if self.attribute and not self.values:
            raise ValueError(f"add the `values` of {self.attribute} that make a frame shifted.")
        if self.images and not self.labels:
            raise ValueError("another data set needs both `images` and `labels`. They may be the same folder.")
        return self


def _names_are_free(shifts: dict[str, NamedShift]) -> dict[str, NamedShift]:
    """Refuse a name that a split or another shift has. It names a folder too, and some file systems ignore case."""
    taken = set(_TAKEN)
    for name in shifts:
        if name.lower() in taken:
            raise ValueError(f"{name} is already the name of a split or of a shift. Choose another.")
        taken.add(name.lower())
    return shifts


Shifts = Annotated[dict[Name, NamedShift], BeforeValidator(lambda given: given or {}), AfterValidator(_names_are_free)]


def named_shifts(values: Mapping[str, Any]) -> dict[str, NamedShift]:
    """Validate and return the section `shifts`, which params.yaml need not have."""
    return validate(values.get("shifts"), Shifts, "shifts")
