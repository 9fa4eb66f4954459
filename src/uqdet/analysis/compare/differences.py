"""From paired estimates to verdicts that hold together, however many there are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from uqdet.analysis.breakdown import Breakdown, ClassVerdicts
from uqdet.stats.estimate import MIN_SEEDS, Estimate, Measured, NoInterval
from uqdet.stats.findings import Key
from uqdet.stats.seeds import pool

Verdict = Literal["better", "worse", "cannot be told", "identical", ""]
"""It is empty for a row that is not judged."""


@dataclass(frozen=True)
class Metric:
    title: str
    better: Literal[1, -1, 0]
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    is_main: bool = True
    """It is compared unless the user chooses others."""


@dataclass(frozen=True)
class Paired:
    before: Estimate
    after: Estimate
    difference: Estimate


ZERO = Estimate(0.0)
"""The difference between identical predictions."""
UNSCORED = Estimate.missing("")


def paired(before: Mapping[Key, Estimate], after: Mapping[Key, Estimate]) -> dict[Key, Paired]:
    lacking = Estimate.missing("only one of the two has it")
    both = {key: (before.get(key, lacking), after.get(key, lacking)) for key in {**before, **after}}
    return {key: Paired(first, later, later - first) for key, (first, later) in both.items()}


@dataclass(frozen=True)
class Change:
    """One metric of one variant, or of a group of replicates, at a later revision against the first."""

    revision: str
    variant: str
    split: str
    metric: str
    group: str
    before: Measured
    after: Measured
    difference: Measured
    """With its interval over frames, and its error over seeds."""
    is_identical: bool = False
    shown: Measured = field(default_factory=Measured)
    """The difference with the interval that `verdict` rests on."""
    verdict: Verdict = ""

    def among(self, rows: int, level: float, better: int) -> "Change":
        """The change with its verdict, as one of `rows` comparisons that hold together at `level`."""
        if self.is_identical:
            return replace(self, shown=Measured(0.0, 0.0, 0.0), verdict="identical")
        low, high = self.difference.interval(level, rows)
        shown = Measured(self.difference.value, low, high, self.difference.note)
        sign = better * (int(low > 0) - int(high < 0))
        verdict: Verdict = "better" if sign > 0 else "worse" if sign < 0 else "cannot be told"
        return replace(self, shown=shown, verdict=verdict if better else self.verdict)


def changes_of(revision: str, variant: str, replicates: Sequence[Mapping[Key, Paired]], level: float) -> list[Change]:
    """One change for each metric, pooled over replicates. Each is paired with its namesake at the first revision."""
    changes = []
    for key in dict.fromkeys(key for each in replicates for key in each):
        pairs = [each[key] for each in replicates if key in each]
        before, after = (_value([getattr(pair, side) for pair in pairs], level) for side in ("before", "after"))
        is_identical = all(pair.difference is ZERO for pair in pairs)
        difference = _pooled([pair.difference for pair in pairs], level)
        if difference.no_interval is NoInterval.CONSTANT:
            difference = replace(difference, low=difference.value, high=difference.value, note="", no_interval=None)
        changes.append(Change(revision, variant, *key, before, after, difference, is_identical))
    return changes


def _pooled(estimates: Sequence[Estimate], level: float) -> Measured:
    if len(estimates) == 1:
        return estimates[0].measured(level)
    pooled = pool(estimates)
    over = f"over {pooled.seeds} seeds" if pooled.seeds >= MIN_SEEDS else "too few seeds: the interval is over frames"
    mean = pooled.mean.noting(over if pooled.mean.known else "").measured(level)
    return replace(mean, seed_error=pooled.error, seeds=pooled.seeds)


def _value(estimates: Sequence[Estimate], level: float) -> Measured:
    value = _pooled(estimates, level)
    low, high = np.clip(value.interval(level), *estimates[0].bounds)
    return Measured(value.value, float(low), float(high), value.note)


def judged(changes: Sequence[Change], metrics: Mapping[str, Metric], level: float) -> tuple[list[Change], int]:
    """The changes with their verdicts, and the number of comparisons that the intervals are widened for.

    The parts of a metric, such as a class's AP, say where it changed. They get plain intervals, and keep their verdict.
    """
    better = [metrics[each.metric].better if each.metric in metrics and not each.group else 0 for each in changes]
    count = sum(bool(way) and each.difference.has_interval for each, way in zip(changes, better, strict=True))
    return [
        each.among(max(count, 1) if way else 1, level, way) for each, way in zip(changes, better, strict=True)
    ], count


@dataclass(frozen=True)
class Side:
    """A revision, or a folder of `evaluate`, as the outputs name it."""

    name: str
    stamp: str
    """Its commit. Empty for a folder."""
    params: dict[str, Any]
    """By dotted key."""

    def __str__(self) -> str:
        return f"{self.name} ({self.stamp})" if self.stamp and not self.stamp.startswith(self.name) else self.name


@dataclass(frozen=True)
class Comparison:
    sides: list[Side]
    metrics: dict[str, Metric]
    changes: list[Change]
    comparisons: int
    level: float
    cautions: list[str]
    """What differed between the sides besides their detectors, such as their frames."""
    grounds: list[str]
    data_kind: str
    classes: dict[tuple[str, str, str], ClassVerdicts] = field(default_factory=dict)
    """By revision, variant and split."""
    breakdowns: dict[str, Breakdown] = field(default_factory=dict)
    """The breakdowns of the few pairs that lost most, by title."""

    @property
    def headlines(self) -> list[Change]:
        return [each for each in self.changes if each.metric in self.metrics and not each.group]

    def changed_params(self, side: Side) -> list[str]:
        first = self.sides[0].params
        return [key for key in first | side.params if first.get(key, ...) != side.params.get(key, ...)]

    def value(self, side: Side, variant: str, metric: str, split: str = "test") -> Measured:
        """A revision's own figure. The first's is that on the frames that it shares with the second."""
        for each in self.headlines:
            if (each.variant, each.metric, each.split) == (variant, metric, split):
                if side is self.sides[0] and each.before.known:
                    return each.before
                if each.revision == side.name:
                    return each.after
        return Measured()
