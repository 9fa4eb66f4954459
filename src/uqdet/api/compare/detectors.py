"""The changes of each detector, from the predictions that two sources hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from uqdet.analysis.compare.alike import Alike, scored_alike
from uqdet.analysis.compare.differences import UNSCORED, ZERO, Change, Paired, changes_of
from uqdet.analysis.compare.scores import FITTED, differences, scores, unchanged
from uqdet.analysis.matching.run import Run, methods
from uqdet.analysis.params import Statistics
from uqdet.api.compare.sources import Source, paired_variants
from uqdet.api.evaluate.inputs import BORROWED
from uqdet.core.errors import UqdetError
from uqdet.core.progress import counted
from uqdet.stats.estimate import Estimate
from uqdet.stats.findings import Key


@dataclass
class DetectorComparer:
    """Compares later sources with `first`, one variant at a time, so that memory does not grow with their number."""

    first: Source
    metrics: Sequence[str]
    variants: Sequence[str]
    scores_all: bool
    """Whether variants with identical predictions need their own figures."""
    cautions: list[str] = field(default_factory=list)
    grounds: list[str] = field(default_factory=list)
    data_kind: str = "custom"
    _known: dict[object, dict[Key, Estimate]] = field(default_factory=dict)

    def changes(self, later: Source) -> list[Change]:
        statistics, pairs, models = self.first.params.get("statistics", Statistics), {}, []
        rivals = paired_variants(self.first, later, self.variants, self.cautions)
        for name in counted(list(rivals), f"comparing {later.name}", "variant"):
            alike = self._alike(later, rivals[name], name, statistics)
            pairs[name] = self._pairs(alike, later)
            models.append(alike.later.provenance.model_copy(update={"group": later.groups[name]}))
        return [
            change
            for method, members in methods(models).items()
            for change in changes_of(later.name, method, [pairs[name] for name in members], statistics.level)
        ]

    def _alike(self, later: Source, rival: str, name: str, statistics: Statistics) -> Alike:
        sides = [self.first.stored(rival), later.stored(name)]
        if (
            self.first.has_only_matches
            and later.has_only_matches
            and later.settings["statistics"]["iou"] != statistics.iou
        ):
            raise UqdetError(
                f"{self.first.name} and {later.name} were matched at different IoUs, and hold too little to be matched "
                "anew. Run `uqdet evaluate` again for one of them."
            )
        fits = bool(FITTED & set(self.metrics))
        own, theirs = ({split: each for split, each in side.items() if fits or split != "val"} for side in sides)
        alike = scored_alike(own, theirs, (self.first.name, later.name), statistics, BORROWED if fits else 0)
        test = alike.first.splits["test"]
        self.cautions += alike.cautions
        self.grounds.append(
            test.sequences.describe(test.images)
            or f"Each of the {len(test.images):,} test frames counts as independent."
        )
        self.data_kind = alike.first.provenance.data_kind
        return alike

    def _pairs(self, alike: Alike, later: Source) -> dict[Key, Paired]:
        if alike.is_identical():
            if self.scores_all:
                return {
                    key: Paired(each, each, ZERO) for key, each in self._scores_of_first(alike.first, later).items()
                }
            return dict.fromkeys(unchanged(alike.first, self.metrics), Paired(UNSCORED, UNSCORED, ZERO))
        before, after = self._scores_of_first(alike.first, later), scores(alike.later, self.metrics, self.first.params)
        return differences(alike.first, alike.later, before, after, self.first.params)

    def _scores_of_first(self, run: Run, later: Source) -> dict[Key, Estimate]:
        """Computed once for all the later sources that leave it the same frames, classes and labels."""
        splits = [(each.fingerprint, each.classes, each.unit.tobytes()) for each in (*run.splits.values(), run.val)]
        key = run.provenance.name, later.name if self.first.has_only_matches else "", *splits
        if key not in self._known:
            self._known[key] = scores(run, self.metrics, self.first.params)
        return self._known[key]
