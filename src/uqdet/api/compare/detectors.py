"""Comparing detectors: the changes of each variant, from the predictions that two sources hold."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from uqdet.analysis.breakdown import Breakdown, ClassVerdicts, breakdown, judge_classes
from uqdet.analysis.compare.alike import Alike, scored_alike
from uqdet.analysis.compare.differences import UNSCORED, ZERO, Change, Paired, changes_of
from uqdet.analysis.compare.scores import FITTED, Own, differences, own_scores, scores, unchanged
from uqdet.analysis.matching.run import Run, methods
from uqdet.analysis.params import Statistics
from uqdet.api.compare.sources import Source, paired_variants
from uqdet.api.evaluate.inputs import BORROWED
from uqdet.core.errors import UqdetError
from uqdet.core.progress import counted
from uqdet.stats.estimate import Estimate
from uqdet.stats.findings import Key

_MOST_PICTURED = 3
"""The page breaks down this many pairs, whose predictions stay in memory. differences.csv has all."""


@dataclass
class DetectorComparer:
    """Compares later sources with `first`, one group of replicates at a time."""

    first: Source
    revisions: int
    """How many later sources there are."""
    metrics: Sequence[str]
    variants: Sequence[str]
    scores_all: bool
    """Whether variants with identical predictions need their own figures."""
    by_class: Collection[str]
    """The splits on which each class is judged."""
    own: Own
    cautions: list[str] = field(default_factory=list)
    grounds: list[str] = field(default_factory=list)
    data_kind: str = "custom"
    classes: dict[tuple[str, str, str], ClassVerdicts] = field(default_factory=dict)
    _worst: list[tuple[tuple[bool, float], str, Breakdown]] = field(default_factory=list)
    _known: dict[object, dict[Key, Estimate]] = field(default_factory=dict)

    @property
    def breakdowns(self) -> dict[str, Breakdown]:
        """The breakdowns for the page: first the pairs with a worse class, then those whose mAP fell most."""
        return {title: pair for _, title, pair in self._worst}

    def changes(self, later: Source) -> list[Change]:
        rivals = paired_variants(self.first, later, self.variants, self.cautions)
        groups, changes = defaultdict(list), []
        for name in rivals:
            groups[later.groups[name]].append(name)
        for group, names in counted(list(groups.items()), f"comparing {later.name}", "variant"):
            pairs = {name: self._alike(later, rivals[name], name) for name in names}
            models = [each.later.provenance.model_copy(update={"group": group}) for each in pairs.values()]
            for method, members in methods(models).items():
                changes += self._of_method(later, method, {name: pairs[name] for name in members}, len(groups))
        return changes

    def _of_method(self, later: Source, method: str, members: dict[str, Alike], rivals: int) -> list[Change]:
        level, replicates = self._statistics.level, [self._pairs(alike, later) for alike in members.values()]
        if all(pair.difference is ZERO for each in replicates for pair in each.values()):
            return changes_of(later.name, method, replicates, level)
        worse: dict[str, str] = {}
        for split in self.by_class:
            sides = [(each.first.splits.get(split), each.later.splits.get(split)) for each in members.values()]
            found = [breakdown(own, theirs) for own, theirs in sides if own and theirs and not own.objects.empty]
            if len(found) < len(members):
                continue
            verdicts = self.classes[later.name, method, split] = judge_classes(found, level, rivals * self.revisions)
            if split == "test":
                worse = verdicts.worse
                for name, pairs, each in zip(members, replicates, found, strict=True):
                    pairs |= _parts(each)
                    self._worst.append(
                        ((not worse, each.differences["map", ""].value), f"{name} of {later.name}", each)
                    )
                self._worst = sorted(self._worst, key=lambda each: each[0])[:_MOST_PICTURED]
        return [
            replace(each, verdict="worse") if each.metric == "ap" and each.group in worse else each
            for each in changes_of(later.name, method, replicates, level)
        ]

    @property
    def _statistics(self) -> Statistics:
        return self.first.params.get("statistics", Statistics)

    def _alike(self, later: Source, rival: str, name: str) -> Alike:
        first, statistics = self.first, self._statistics
        if first.has_only_matches and later.has_only_matches and later.settings["statistics"]["iou"] != statistics.iou:
            raise UqdetError(
                f"{first.name} and {later.name} were matched at different IoUs, and hold too little to be matched "
                "anew. Run `uqdet evaluate` again for one of them."
            )
        fits = bool(FITTED & set(self.metrics))
        sides = first.stored(rival, with_val=fits), later.stored(name, with_val=fits)
        alike = scored_alike(*sides, (first.name, later.name), statistics, BORROWED if fits else 0)
        test = alike.first.splits["test"]
        independent = f"Each of the {len(test.images):,} test frames counts as independent."
        self.cautions += alike.cautions
        if fits and (kept := len(alike.first.held_out["test"].images)) < len(test.images):
            self.cautions.append(
                f"A metric with a fitted threshold (LaECE0, LaACE0, PDQ) is on {kept:,} of the {len(test.images):,} "
                "test frames. The others set the threshold."
            )
        self.grounds.append(test.sequences.describe(test.images) or independent)
        self.data_kind = alike.first.provenance.data_kind
        return alike

    def _pairs(self, alike: Alike, later: Source) -> dict[Key, Paired]:
        is_identical = alike.is_identical()
        if is_identical and not self.scores_all:
            return dict.fromkeys(unchanged(alike.first, self.metrics), Paired(UNSCORED, UNSCORED, ZERO))
        before, params = self._scores_of_first(alike.first, later), self.first.params
        if is_identical:
            return {key: Paired(each, each, ZERO) for key, each in before.items()}
        return differences(alike.first, alike.later, before, self._scores(alike.later), params)

    def _scores(self, run: Run) -> dict[Key, Estimate]:
        params = self.first.params
        return scores(run, self.metrics, params) | own_scores(run, self.metrics, params, self.own)

    def _scores_of_first(self, run: Run, later: Source) -> dict[Key, Estimate]:
        """Score the first source, once for all later sources that share the same frames, classes and labels with it."""
        splits = [(each.fingerprint, each.classes, each.unit.tobytes()) for each in (*run.splits.values(), run.val)]
        key = run.provenance.name, later.name if self.first.has_only_matches else "", *splits
        if key not in self._known:
            self._known[key] = self._scores(run)
        return self._known[key]


def _parts(found: Breakdown) -> dict[Key, Paired]:
    return {
        ("test", *key): Paired(found.before.get(key, UNSCORED), found.after.get(key, UNSCORED), difference)
        for key, difference in found.differences.items()
        if key != ("map", "")
    }
