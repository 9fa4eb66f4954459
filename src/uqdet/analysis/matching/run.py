"""One detector's splits, which of them may be fitted on, and which detectors are replicates of one method."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.splitting import halves, share_of
from uqdet.tables.names import is_among
from uqdet.tables.provenance import Provenance

SCORED = ("test", "shifted")
_LEAST_LEFT = 0.25
_BUILD = {"dropout", "whole_channels", "rate", "head", "loss", "chance", "members", "networks", "views", "fusion"}


@dataclass(frozen=True)
class Run:
    splits: dict[str, MatchedDetections]
    """`test`, and `shifted` if there is one. `shifted` may lack labels."""
    val: MatchedDetections
    """The frames that may be fitted on. The calibrator takes them all. It may be empty."""
    fit: MatchedDetections
    cal: MatchedDetections
    """The halves of `val`. The other analyses fit their bins, scales and thresholds on `fit`."""
    held_out: dict[str, MatchedDetections]
    """`splits` without any frame or sequence of `val`. Whatever was fitted is scored here."""
    omits_empty_frames: bool = False
    """Whether `shifted` lacks its frames without detections, so that the alarm must leave out all such frames."""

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
        for name in SCORED:
            if name not in self.splits or self.splits[name].images.empty:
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
    """Without the frames of `val`, and without their sequences unless that would leave too little to score."""
    is_seen = is_among(split.images, val.images)
    is_related = split.sequences.shared(split.images, val.sequences, val.images)
    if not (split.sequences.in_blocks(split.images) or (~is_related).sum() < _LEAST_LEFT * len(is_related)):
        is_seen |= is_related
    return split.select(split.images[~is_seen]) if is_seen.any() else split


def build_of(model: Provenance) -> dict[str, object]:
    return model.model_dump(include=_BUILD)


def backbone_twin(model: Provenance, others: Iterable[Provenance]) -> str | None:
    """The first that is `model` with its dropout moved from the subnets to the backbone."""
    twin = build_of(model) | {"dropout": "backbone"}
    return next((other.name for other in others if model.dropout == "subnets" and build_of(other) == twin), None)


def members_by_group(groups: Mapping[str, str]) -> dict[str, list[str]]:
    """From each model's group. A model that is alone in its group goes by its own name, as its rows do."""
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
