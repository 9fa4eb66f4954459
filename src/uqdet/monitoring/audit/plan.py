"""An audit's plan, as its folder stores it: the frames, the draw, the thresholds, and the looks at the result."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_json
from uqdet.core.params import OpenShare, Share
from uqdet.core.stored import Format, Stored
from uqdet.io.names import NameIndex
from uqdet.monitoring.audit.draw import Draw
from uqdet.tables.labels import Labels
from uqdet.tables.names import id_of

PLAN = "audit.json"
FORMAT = Format("an audit's plan", 1, "Give a folder that `uqdet audit plan` wrote.", "uqdet.audit")


class Promise(Stored):
    """The calibration's target, on which the audit gives a verdict."""

    goal: Literal["precision", "miss_rate"]
    target: OpenShare
    per_image: bool
    groups: list[list[str]] = Field(min_length=1)
    """The promise is for the classes of each group together."""


class Deployed(Stored):
    """A detector as it is audited. Its detections on all frames lie beside the plan."""

    name: str
    checksum: str
    """The SHA-256 of the file with those detections."""
    classes: list[str]
    thresholds: dict[str, Share] = Field(min_length=1)
    """On the raw score. Classes without one are not audited."""
    recalls: dict[str, Share]
    """Each class's recall on the calibration's frames, where known. They only guide the draw."""
    promise: Promise | None

    @model_validator(mode="after")
    def _knows_its_classes(self) -> Self:
        promised = {name for group in self.promise.groups for name in group} if self.promise else set()
        if not promised <= self.thresholds.keys() <= set(self.classes):
            raise ValueError("a promise or a threshold is for an unknown class.")
        return self


class Plan(Stored):
    """The content of audit.json."""

    seed: int
    iou: OpenShare
    detectors: list[Deployed] = Field(min_length=1, max_length=2)
    batches: list[Annotated[list[str], Field(min_length=1)]]
    """The frames that were drawn at first, and in each extension."""
    looks: list[PositiveInt] = []
    """How many frames had been drawn each time that a new result was seen."""
    even: list[str] = []
    """The latest even sample."""
    by_id: bool
    """Whether the frames' names are COCO's image ids."""
    shares: dict[str, Annotated[float, Field(ge=1e-12, le=1)]] = Field(min_length=1)
    """Every frame in natural order, and its share of the draw."""

    @model_validator(mode="after")
    def _drew_its_frames(self) -> Self:
        if len(set(self.drawn)) < len(self.drawn) or not self.shares.keys() >= {*self.drawn, *self.even}:
            raise ValueError("a drawn frame is unknown, or was drawn twice.")
        if max(self.looks, default=0) > len(self.drawn):
            raise ValueError("a look has more frames than were drawn.")
        return self

    @property
    def drawn(self) -> list[str]:
        return [name for batch in self.batches for name in batch]

    @property
    def draw(self) -> Draw:
        numbers = {name: number for number, name in enumerate(self.shares)}
        batches = tuple(np.array([numbers[name] for name in batch]) for batch in self.batches)
        return Draw(np.array(list(self.shares.values())), batches)

    def looked_at(self) -> Self:
        """The plan with a look at its current frames recorded. Scoring the same frames again is no new look."""
        return self.model_copy(update={"looks": sorted({*self.looks, len(self.drawn)})})

    def labelled_as(self, names: Iterable[str], labels: Labels) -> dict[str, set[str]]:
        """Map each frame to the labelled frames that may be it. A frame of that name in another video is not one."""
        labelled, own = NameIndex(labels.frames["image"]), NameIndex(self.shares)
        found = {name: {each for each in labelled.find(name) if name in own.find(each)} for name in names}
        if not self.by_id:
            return found
        present = set(labels.frames["image"].tolist())
        return {name: each | (labels.image_ids.get(id_of(name), set()) & present) for name, each in found.items()}

    def save(self, folder: Path) -> None:
        write_json(folder / PLAN, FORMAT.stamped(self.model_dump(mode="json")))

    @classmethod
    def load(cls, folder: Path) -> Self:
        with FORMAT.opened(folder / PLAN) as content:
            plan = cls.model_validate(content)
            if not plan.batches:
                raise ValueError
            return plan


def plans_in(folders: Iterable[Path]) -> dict[Path, Plan]:
    """The plans in these folders, by folder. A folder without a readable one is left out."""
    plans = {}
    for folder in dict.fromkeys(folders):
        with suppress(OSError, UqdetError):
            if FORMAT.is_marked(folder / PLAN):
                plans[folder] = Plan.load(folder)
    return plans


def require_even_frames(labels: Labels, inputs: Iterable[object]) -> None:
    """Refuse to calibrate on an audit's draw, in which unsure frames are far too common.

    Labels do not say how their frames were chosen. So this looks for audits around the inputs and the current folder.
    """
    paths = [Path(each).expanduser().absolute() for each in inputs if isinstance(each, str | Path)]
    here, count = Path.cwd(), len(labels.frames)
    near = dict.fromkeys([here, here.parent, *(folder for path in paths for folder in (path, *path.parents[:2]))])
    below = [*(file for folder in near for file in folder.glob(f"*/{PLAN}")), *here.glob(f"*/*/{PLAN}")]
    for folder, plan in plans_in([*near, *(file.parent for file in below)]).items():
        if count >= len(plan.shares) or count > 2 * len(asked := {*plan.drawn, *plan.even}):
            continue
        present = {name for name, found in plan.labelled_as(asked, labels).items() if found}
        # Any other choice of frames lacks about as large a share of the drawn ones as of all.
        lacking = 1 - len(present.intersection(plan.batches[0])) / len(plan.batches[0])
        has_draw = lacking <= (1 - count / len(plan.shares)) / 4
        if has_draw and 2 * len(present) >= count and present.difference(plan.even):
            raise UqdetError(
                f"these frames were drawn by the audit in {folder}, which favours unsure frames, so a calibration on "
                f"them would not hold for the rest. Run `uqdet audit even {folder}`, and calibrate as it says."
            )
