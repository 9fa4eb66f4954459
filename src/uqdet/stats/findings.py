"""What an analysis finds about one variant."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import pandas as pd
from numpy.typing import ArrayLike

from uqdet.stats.estimate import Estimate

Key = tuple[str, str, str]
"""Split, metric and group."""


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


@dataclass(frozen=True)
class Contrast:
    """One variant's estimate minus another's. Its metric is `<metric>_minus_<role>`."""

    own: Key
    theirs: Key
    role: str = "baseline"
    rival: str | None = None
    """The other variant's name. None is the baseline."""

    @property
    def key(self) -> Key:
        split, metric, group = self.own
        return split, f"{metric}_minus_{self.role}", group


class Findings:
    """One variant's estimates and curves. It holds no predictions, so those of many variants fit in memory."""

    def __init__(self, subject: Subject, fingerprints: Mapping[str, int]) -> None:
        """Two variants are paired on a split only if its `fingerprints` say that they saw the same frames."""
        self.subject, self.fingerprints = subject, fingerprints
        self.cautions: dict[str, str] = {}
        """By split, what to say beside its estimates."""
        self.estimates: dict[Key, Estimate] = {}
        self.contrasts: list[Contrast] = []
        self.replicated: list[Key] = []
        self.curves: dict[str, list[pd.DataFrame]] = defaultdict(list)

    def add(self, split: str, metric: str, estimate: Estimate | float, group: str = "") -> None:
        self.estimates[split, metric, group] = estimate if isinstance(estimate, Estimate) else Estimate(estimate)

    def add_all(self, split: str, estimates: Mapping[str, Estimate], group: str = "") -> None:
        self.estimates |= {(split, metric, group): estimate for metric, estimate in estimates.items()}

    def pooled(self, split: str, metric: str, estimate: Estimate, group: str = "") -> None:
        """Add an estimate that is also pooled over replicates, as a claim or the advice needs it."""
        self.add(split, metric, estimate, group)
        self.replicated.append((split, metric, group))

    def headline(self, split: str, metric: str, estimate: Estimate, group: str = "", rival: str | None = None) -> None:
        """Add a pooled estimate that is also compared with the baseline's (of group `rival`)."""
        self.pooled(split, metric, estimate, group)
        self.contrasts.append(Contrast((split, metric, group), (split, metric, group if rival is None else rival)))

    def skip(self, reasons: Mapping[str, str], *metrics: str, group: str = "") -> None:
        """Record, for each split in `reasons`, why it lacks these metrics."""
        for split, reason in reasons.items():
            for metric in metrics:
                self.add(split, metric, Estimate.missing(reason), group)

    def curve(self, name: str, split: str, **columns: ArrayLike) -> None:
        """Add points to the curve `name`, one value for each point in each of the `columns`."""
        self.curves[name].append(pd.DataFrame({"split": split, **columns}))
