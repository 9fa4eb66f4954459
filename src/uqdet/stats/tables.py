"""What an analysis finds about one variant, and the tables that the findings of all variants make."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uqdet.stats.estimate import Estimate, mean_of
from uqdet.stats.legend import legend

METRIC_COLUMNS = ["variant", "split", "metric", "group", "value", "low", "high", "data", "note"]
CURVE_COLUMNS = ["variant", "title", "colour", "data", "split"]
"""Every curve table starts with these."""

Key = tuple[str, str, str]
"""MatchedDetections, metric and group."""


class Subject(Protocol):
    """The model that findings are about."""

    @property
    def name(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def group(self) -> str | None: ...
    @property
    def data_kind(self) -> str: ...


class Comparison(Protocol):
    """The level of the intervals, which 0 resamples leave out, and the variant that differences are taken from."""

    @property
    def level(self) -> float: ...
    @property
    def resamples(self) -> int: ...
    @property
    def baseline(self) -> str: ...


@dataclass(frozen=True)
class Tables:
    metrics: pd.DataFrame
    """METRIC_COLUMNS. `group` is "" for a whole split. A null has its reason in `note`."""
    curves: dict[str, pd.DataFrame]


class Findings:
    """One variant's estimates and curves. It holds no predictions, so those of many variants fit in memory."""

    def __init__(self, subject: Subject, fingerprints: Mapping[str, int]) -> None:
        """Two variants are paired on a split only if its `fingerprints` say that they saw the same frames."""
        self.subject, self.fingerprints = subject, fingerprints
        self.estimates: dict[Key, Estimate] = {}
        self.compared: dict[Key, Key] = {}
        self.replicated: list[Key] = []
        self.curves: dict[str, list[pd.DataFrame]] = defaultdict(list)

    def add(self, split: str, metric: str, estimate: Estimate | float, group: str = "") -> None:
        self.estimates[split, metric, group] = estimate if isinstance(estimate, Estimate) else Estimate(estimate)

    def headline(self, split: str, metric: str, estimate: Estimate, group: str = "", rival: str | None = None) -> None:
        """Add an estimate that is also compared with the baseline's (of group `rival`) and across replicates."""
        self.add(split, metric, estimate, group)
        self.compared[split, metric, group] = split, metric, group if rival is None else rival
        self.replicated.append((split, metric, group))

    def skip(self, reasons: Mapping[str, str], *metrics: str, group: str = "") -> None:
        """Record, for each split in `reasons`, why it lacks these metrics."""
        for split, reason in reasons.items():
            for metric in metrics:
                self.add(split, metric, Estimate.missing(reason), group)

    def curve(self, name: str, split: str, **columns: ArrayLike) -> None:
        self.curves[name].append(pd.DataFrame({"split": split, **columns}))


def tabulate(findings: Iterable[Findings], statistics: Comparison, curves: Mapping[str, Sequence[str]]) -> Tables:
    """`curves` names each curve's own columns, so that a curve without points still has its header."""
    everything = list(findings)
    baseline = next((found for found in everything if found.subject.name == statistics.baseline), None)
    sections = [
        (found.subject.name, found, found.estimates | _differences(found, baseline, statistics.baseline))
        for found in everything
    ]
    sections += [(name, members[0], _spread(members)) for name, members in _replicates(everything).items()]
    rows = []
    for variant, found, estimates in sections:
        for key, estimate in estimates.items():
            low, high, reason = estimate.interval(statistics.level) if statistics.resamples else (np.nan, np.nan, "")
            rows.append(
                (variant, *key, estimate.value, low, high, found.subject.data_kind, estimate.noting(reason).note)
            )
    metrics = pd.DataFrame(rows, columns=METRIC_COLUMNS).astype({"value": float, "low": float, "high": float})
    return Tables(metrics, {name: _curve_table(everything, name, columns) for name, columns in curves.items()})


def look_up(metrics: pd.DataFrame, variant: str, split: str, metric: str, group: str = "") -> pd.Series | None:
    """One row of a tidy table."""
    rows = np.flatnonzero(metrics["metric"] == metric)
    for column, value in (("group", group), ("variant", variant), ("split", split)):
        rows = rows[np.asarray(metrics[column].array[rows] == value, bool)]
    return metrics.iloc[rows[0]] if len(rows) else None


def percent(share: float) -> str:
    """The suffix of a metric that is taken at a share: 0.9 gives `coverage90`."""
    return f"{100 * share:.4g}"


def _differences(found: Findings, baseline: Findings | None, name: str) -> dict[Key, Estimate]:
    differences = {}
    for (split, metric, group), rival in found.compared.items():
        if found is baseline and rival == (split, metric, group):
            continue
        if baseline is None:
            difference = Estimate.missing(f"the baseline {name} is not among the variants")
        elif baseline.fingerprints.get(split) != found.fingerprints.get(split):
            difference = Estimate.missing(f"the baseline {name} saw other frames")
        else:
            theirs = baseline.estimates.get(rival, Estimate.missing(f"the baseline {name} has no {metric}"))
            difference = _minus_baseline(found.estimates[split, metric, group], theirs)
        differences[split, f"{metric}_minus_baseline", group] = difference
    return differences


def _minus_baseline(own: Estimate, theirs: Estimate) -> Estimate:
    """Notes that differ may name other classes, so both are kept."""
    difference = own - theirs
    if not difference.known or own.note == theirs.note:
        return difference
    notes = {"this variant": own.note, "the baseline": theirs.note}
    return difference.noting("; ".join(f"{side} ({note})" for side, note in notes.items() if note))


def _replicates(everything: list[Findings]) -> dict[str, list[Findings]]:
    groups = defaultdict(list)
    for found in everything:
        groups[found.subject.group or found.subject.name].append(found)
    return {name: members for name, members in groups.items() if len(members) > 1}


def _spread(members: list[Findings]) -> dict[Key, Estimate]:
    spread = {}
    for split, metric, group in members[0].replicated:
        absent = Estimate.missing("a replicate lacks it")
        estimates = [member.estimates.get((split, metric, group), absent) for member in members]
        mean = mean_of(estimates).noting(f"{len(members)} replicates")
        std = float(np.std([estimate.value for estimate in estimates], ddof=1))
        spread[split, f"{metric}_replicate_mean", group] = mean
        spread[split, f"{metric}_replicate_std", group] = Estimate(std, note=mean.note)
    return spread


def _curve_table(everything: list[Findings], name: str, columns: Sequence[str]) -> pd.DataFrame:
    looks = legend({found.subject.name: found.subject.title for found in everything}).set_index("variant", drop=False)
    parts = [
        part.assign(**looks.loc[found.subject.name], data=found.subject.data_kind)
        for found in everything
        for part in found.curves.get(name, [])
        if len(part)
    ]
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return table.reindex(columns=[*CURVE_COLUMNS, *columns])
