"""What a person decided on findings: the stored file, and the changes to the labels that follow from it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import field_validator, model_validator

from uqdet.core.boxes import CORNERS, area, intersection
from uqdet.core.stored import Format, Stored
from uqdet.io.labels.write.changes import Change
from uqdet.io.labels.write.edit import Corners
from uqdet.tables.labels import Labels

FORMAT = Format("a file of decisions", 1, "Save it again from the page of `uqdet review`.")
_ONE_OBJECT = 0.7
"""The IoU from which two added boxes of one class are taken for the same object."""

Fix = Literal["add", "rename", "move", "remove"]


class Box(Stored):
    label: str
    corners: Corners

    @field_validator("corners")
    @classmethod
    def _in_order(cls, corners: Corners) -> Corners:
        if corners[0] > corners[2] or corners[1] > corners[3]:
            raise ValueError("the corners must be x1, y1, x2, y2")
        return corners


class Finding(Stored):
    image: str
    kind: str
    predicted: Box | None
    labelled: Box | None
    fix: Fix
    """What is done if the label is wrong."""

    @property
    def subject(self) -> tuple[str, bool, Box | None]:
        """What the finding asks about. A detection stays the same subject when its label is corrected."""
        return self.image, self.predicted is None, self.predicted or self.labelled

    @model_validator(mode="after")
    def _has_its_boxes(self) -> "Finding":
        if (self.fix != "remove" and not self.predicted) or (self.fix != "add" and not self.labelled):
            raise ValueError(f"it lacks a box that `{self.fix}` needs")
        return self


class Decision(Finding):
    wrong: Literal["label", "detector", "unsure"]


class Decisions(Stored):
    labels: str
    """The `checksum` of the labels that they were made on."""
    decisions: tuple[Decision, ...] = ()
    earlier: tuple[Decision, ...] = ()
    """Those on earlier versions of the labels. They are not asked again, and not applied again."""

    @classmethod
    def load(cls, path: Path) -> "Decisions":
        with FORMAT.opened(path) as content:
            return cls.model_validate(content)

    def with_those_of(self, other: "Decisions") -> "Decisions":
        """Join two files of decisions. Where both have decided, `other` counts."""
        is_current = other.labels == self.labels
        current = _latest([*self.decisions, *(other.decisions if is_current else ())])
        earlier = _latest([*self.earlier, *other.earlier, *(() if is_current else other.decisions)])
        return Decisions(labels=self.labels, decisions=current, earlier=earlier)

    def are_open(self, findings: Sequence[Finding]) -> np.ndarray:
        """Whether each is still to be asked. So is one that was to be fixed, and that newer labels still have."""
        current, earlier = ({each.subject: each for each in own} for own in (self.decisions, self.earlier))

        def is_open(finding: Finding) -> bool:
            if finding.subject in current:
                return False
            if (old := earlier.get(finding.subject)) is None:
                return True
            return old.wrong == "label" and (old.fix, old.labelled) == (finding.fix, finding.labelled)

        return np.array([is_open(finding) for finding in findings], bool)

    def changes(self) -> tuple[list[tuple[Fix, Change]], list[str]]:
        """What to do to the labels, and remarks. Of two decisions on one object, the first counts."""
        done: dict[str, list[Change]] = {}
        changes: list[tuple[Fix, Change]] = []
        remarks = []
        for decision in (each for each in self.decisions if each.wrong == "label"):
            if any(_are_of_one_object(_change(decision), other) for other in done.get(decision.image, [])):
                remarks.append(f"{decision.image}: two decisions change one object, and only the first is applied.")
            else:
                changes.append((decision.fix, _change(decision)))
                done.setdefault(decision.image, []).append(changes[-1][1])
        return changes, list(dict.fromkeys(remarks))


def checksum(labels: Labels) -> str:
    """A hash of the frames and their boxes, whatever their order, and however their files are laid out or packed."""
    boxes = labels.boxes
    corners = np.rint(100 * boxes[CORNERS].to_numpy(float)).astype(np.int64).tolist()
    rows = zip(boxes["image"].tolist(), boxes["label"].tolist(), boxes["ignore"].tolist(), corners, strict=True)
    lines = sorted([*map(ascii, rows), *map(ascii, labels.frames["image"].tolist())])
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def findings_of(queue: pd.DataFrame) -> list[Finding]:
    """A finding for each row of `review_queue`."""

    def boxes(names: str, prefix: str) -> list[Box | None]:
        corners = queue[[prefix + side for side in CORNERS]].to_numpy(float).round(2).tolist()
        rows = zip(queue[names], corners, strict=True)
        return [None if pd.isna(name) else Box(label=name, corners=box) for name, box in rows]

    rows = zip(queue["image"], queue["kind"], boxes("predicted", ""), boxes("labelled", "label_"), strict=True)
    return [
        Finding(image=image, kind=kind, predicted=predicted, labelled=labelled, fix=_fix(kind, predicted))
        for image, kind, predicted, labelled in rows
    ]


def _fix(kind: str, predicted: Box | None) -> Fix:
    """What to do if the label is wrong. If a second detection of one label is right, there is an object to add."""
    if predicted is None:
        return "remove"
    if kind == "wrong_class":
        return "rename"
    return "move" if kind == "loose_box" else "add"


def _change(decision: Decision) -> Change:
    found, label = decision.predicted, None if decision.fix == "add" else decision.labelled
    old = (label.label, label.corners) if label else None
    if found is None or decision.fix == "remove":
        return Change(decision.image, old, None)
    corners = label.corners if label and decision.fix == "rename" else found.corners
    return Change(decision.image, old, (found.label, corners))


def _are_of_one_object(one: Change, other: Change) -> bool:
    if one.old and one.old == other.old:
        return True
    if not (one.new and other.new) or (one.old and other.old) or one.new[0] != other.new[0]:
        return False
    boxes = np.array([one.new[1], other.new[1]])
    shared = float(intersection(boxes[:1], boxes[1:]).item())
    return bool(shared >= _ONE_OBJECT * (area(boxes).sum() - shared))


def _latest(decisions: Sequence[Decision]) -> tuple[Decision, ...]:
    return tuple({each.subject: each for each in decisions}.values())
