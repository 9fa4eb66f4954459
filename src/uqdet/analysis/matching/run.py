"""One detector's splits, which of them may be fitted on, and which detectors are replicates of one method."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.splitting import halves, share_of
from uqdet.tables.names import is_among
from uqdet.tables.provenance import Provenance

SCORED = ("test", "shifted")
_LEAST_LEFT = 0.25
_BUILD = {"dropout", "whole_channels", "rate", "noise", "head", "loss"}
_BUILD |= {"chance", "members", "networks", "views", "fusion"}


@dataclass(frozen=True)
class Run:
    """One detector's matched splits, divided into the frames that may be fitted on and those that are scored."""

    splits: dict[str, MatchedDetections]
    """`test`, `shifted` if there is one, and each named shift. `shifted` may lack labels."""
    val: MatchedDetections
    """The frames that may be fitted on. The calibrator takes them all. It may be empty."""
    fit: MatchedDetections
    cal: MatchedDetections
    """The halves of `val`. The other analyses fit their bins, scales and thresholds on `fit`."""
    held_out: dict[str, MatchedDetections]
    """`splits` without any frame or sequence of `val`. Whatever was fitted is scored here."""
    omits_empty_frames: bool = False
    """Whether `shifted` lacks its frames without detections, so that the alarm must leave out all such frames."""
    references: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For each named shift, the test frames that it is compared with."""
    uncovered: Mapping[str, str] = field(default_factory=dict)
    """For each split on which the detector has no predictions, the reason."""

    def with_shift(self, split: MatchedDetections, reference: Collection[str] | None = None) -> "Run":
        """Add a named shift, to be compared with the test frames `reference`. A corruption names its own frames."""
        return replace(
            self,
            splits=self.splits | {split.name: split},
            held_out=self.held_out | {split.name: self.hold_out(split)},
            references={**self.references, **({} if reference is None else {split.name: reference})},
        )

    def hold_out(self, split: MatchedDetections) -> MatchedDetections:
        """The frames of a split on which what was fitted may be scored."""
        return split if self.val.images.empty else _apart_from(split, self.val)

    @property
    def shifts(self) -> list[str]:
        """The names of the splits that are compared with `test`: `shifted`, even if it is absent, and the others."""
        return [name for name in dict.fromkeys([*SCORED, *self.splits, *self.uncovered]) if name != "test"]

    def reference(self, shift: str) -> MatchedDetections:
        """The test frames that a shift's figures are compared with. For a corruption, the same frames uncorrupted."""
        test = self.splits["test"]
        return test.select(self.references[shift]) if shift in self.references else test

    def two_samples(self, shift: str, held_out: bool = False) -> dict[str, MatchedDetections]:
        """`test` and the shift with no frame in both, for a test that takes them to be independent.

        A corruption of most test frames keeps half of them, and leaves the other half to be the clean sample.
        """
        splits = self.held_out if held_out else self.splits
        if shift not in self.references:
            return {name: splits[name] for name in ("test", shift) if name in splits}
        test, split = splits["test"], splits[shift]
        if not is_among(split.images, self.references[shift]).any():
            return {"test": test.select(test.images[is_among(test.images, self.references[shift])]), shift: split}
        if len(_apart_from(test, split).images) < len(split.images) / 2:
            split = split.select(halves(split.unit_names, split.statistics.seed)[0])
        return {"test": _apart_from(test, split), shift: split}

    @property
    def provenance(self) -> Provenance:
        return self.splits["test"].detections.provenance

    @property
    def labelled(self) -> list[MatchedDetections]:
        return [split for name, split in self.splits.items() if name not in self.unusable]

    @property
    def unusable(self) -> dict[str, str]:
        """Why a split cannot be scored against labels."""
        reasons = {}
        for name in ("test", *self.shifts):
            if name in self.uncovered:
                reasons[name] = self.uncovered[name]
            elif name not in self.splits or self.splits[name].images.empty:
                reasons[name] = f"there are no {name} frames"
            elif not self.splits[name].has_labels:
                reasons[name] = f"the {name} frames have no labels"
        return reasons


def build_run(
    test: MatchedDetections,
    shifted: MatchedDetections | None = None,
    val: MatchedDetections | None = None,
    borrow: float = 0.0,
) -> Run:
    """Halve `val` into `fit` and `cal`: by its frames' `half`, or else at random. Sequences stay whole.

    Without `val`, the share `borrow` of the test frames stands in for it. Plain metrics still use all test frames.
    """
    splits = {"test": test} if shifted is None else {"test": test, "shifted": shifted}
    if val is None:
        val = test.select(share_of(test.unit_names, borrow, test.statistics.seed), "val")
    if val.images.empty:
        return Run(splits, val, val, val, splits)
    fit = val.fit_half or halves(val.unit_names, val.statistics.seed)[0]
    held_out = {name: _apart_from(split, val) for name, split in splits.items()}
    return Run(splits, val, val.select(fit, "fit"), val.select(val.images.difference(fit), "cal"), held_out)


def _apart_from(split: MatchedDetections, val: MatchedDetections) -> MatchedDetections:
    """The split without the frames of `val`, and without their sequences unless that would leave too little."""
    is_seen = is_among(split.images, val.images)
    is_related = split.sequences.shared(split.images, val.sequences, val.images)
    if not (split.sequences.in_blocks(split.images) or (~is_related).sum() < _LEAST_LEFT * len(is_related)):
        is_seen |= is_related
    return split.select(split.images[~is_seen]) if is_seen.any() else split


def build_of(model: Provenance) -> dict[str, object]:
    """The settings in which replicates must agree."""
    return model.model_dump(include=_BUILD)


def backbone_twin(model: Provenance, others: Iterable[Provenance]) -> str | None:
    """The name of the first of `others` that is `model` with its dropout moved from the subnets to the backbone."""
    twin = build_of(model) | {"dropout": "backbone"}
    return next((other.name for other in others if model.dropout == "subnets" and build_of(other) == twin), None)


def members_by_group(groups: Mapping[str, str]) -> dict[str, list[str]]:
    """List each group's members, given each model's group. A model that is alone goes by its own name."""
    members = defaultdict(list)
    for name, group in groups.items():
        members[group].append(name)
    return {group if len(names) > 1 else names[0]: names for group, names in members.items()}


def methods(models: Iterable[Provenance], baseline: str | None = None) -> dict[str, list[str]]:
    """The members of each group of replicates, and each other model by itself.

    Models that share a group but are built differently are no replicates, and stand alone. If the baseline is one
    of those then all do, since a group's differences are taken from the baseline's whole group.
    """
    by_name = {model.name: model for model in models}
    found: dict[str, list[str]] = {}
    for group, names in members_by_group({name: model.group or name for name, model in by_name.items()}).items():
        if all(build_of(by_name[name]) == build_of(by_name[names[0]]) for name in names):
            found[group] = names
        elif baseline in names:
            return {name: [name] for name in by_name}
        else:
            found |= {name: [name] for name in names}
    return found
