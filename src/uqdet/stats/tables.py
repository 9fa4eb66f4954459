"""The tidy tables that the findings of all variants make."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle

import numpy as np
import pandas as pd

from uqdet.stats.estimate import MIN_SEEDS, Estimate, Measured, NoInterval
from uqdet.stats.findings import Contrast, Findings, Key
from uqdet.stats.params import Statistics
from uqdet.stats.seeds import Pooled, pool, pool_difference

# Paul Tol's muted scheme, then Okabe and Ito's: both are made for colour-blind readers.
_COLOURS = {
    "nodrop": "#332288",
    "bb10": "#88CCEE",
    "bb": "#44AA99",
    "bb2d10": "#117733",
    "sn": "#CC6677",
    "sn2d": "#882255",
    "laplace": "#DDCC77",
    "gauss": "#999933",
    "combined": "#AA4499",
}
_SPARE_COLOURS = ["#0072B2", "#E69F00", "#000000", "#D55E00", "#009E73", "#777777", "#56B4E9", "#CC79A7"]
METRIC_COLUMNS = ["variant", "split", "metric", "group", "value", "low", "high", "data", "note"]
UNITS = "resampled_units"
"""On video, the metric that says how many sequences or blocks a split's intervals are over."""
CURVE_COLUMNS = ["variant", "title", "colour", "data", "split"]
"""Every curve table starts with these."""


def legend(titles: Mapping[str, str]) -> pd.DataFrame:
    """Build the table of each `variant`, `title` and `colour`. A title that repeats gets its variant's name."""
    uses = Counter(titles.values())
    spare = cycle(_SPARE_COLOURS + [colour for name, colour in _COLOURS.items() if name not in titles])
    rows = [
        (name, title if uses[title] == 1 else f"{title} ({name})", _COLOURS.get(name) or next(spare))
        for name, title in titles.items()
    ]
    return pd.DataFrame(rows, columns=["variant", "title", "colour"], dtype="str")


@dataclass(frozen=True)
class Tables:
    metrics: pd.DataFrame
    """METRIC_COLUMNS. `group` is "" for a whole split. A null has its reason in `note`."""
    curves: dict[str, pd.DataFrame]
    numbers: dict[tuple[str, str, str, str], Measured] = field(default_factory=dict)
    """The rows of `metrics`, by variant, split, metric and group."""


def tabulate(findings: Iterable[Findings], statistics: Statistics, curves: Mapping[str, Sequence[str]]) -> Tables:
    """Turn all variants' findings into tables, with differences from the baseline and means over replicates.

    `curves` names each curve's own columns, so that a curve without points still has its header.
    """
    everything = list(findings)
    by_name = {found.subject.name: found for found in everything}
    sections = []
    for found in everything:
        estimates = found.estimates | _differences(found, by_name, statistics.baseline)
        own = [(key, _measure(each, statistics)) for key, each in estimates.items()]
        sections.append((found.subject.name, found, [*own, *_unit_rows(own)]))
    groups = _groups(everything)
    for name, members in groups.items():
        if len(members) > 1:
            pooled = _pooled(members, groups, by_name, statistics.baseline).items()
            sections.append((name, members[0], [row for each in pooled for row in _pooled_rows(*each, statistics)]))
    baseline = by_name.get(statistics.baseline)
    sections = [(name, found, [_cautioned(*row, found, baseline) for row in own]) for name, found, own in sections]
    rows = [
        (name, *key, each.value, each.low, each.high, found.subject.data_kind, each.note)
        for name, found, own in sections
        for key, each in own
    ]
    return Tables(
        pd.DataFrame(rows, columns=METRIC_COLUMNS).astype({"value": float, "low": float, "high": float}),
        {name: _curve_table(everything, name, columns) for name, columns in curves.items()},
        {(name, *key): each for name, _, own in sections for key, each in own},
    )


def look_up(metrics: pd.DataFrame, variant: str, split: str, metric: str, group: str = "") -> pd.Series | None:
    """One row of a tidy table."""
    rows = np.flatnonzero(metrics["metric"] == metric)
    for column, value in (("group", group), ("variant", variant), ("split", split)):
        rows = rows[np.asarray(metrics[column].array[rows] == value, bool)]
    return metrics.iloc[rows[0]] if len(rows) else None


def measured(metrics: pd.DataFrame, name: str, key: Key, is_group: bool = False) -> Measured | None:
    """Read a variant's number from a tidy table, or the pooled number of a group of replicates."""
    split, metric, group = key
    row = look_up(metrics, name, split, f"{metric}_checkpoint_mean" if is_group else metric, group)
    if row is None:
        return None
    error, seeds = (look_up(metrics, name, split, f"{metric}_{part}", group) for part in ("seed_error", "seeds"))
    own = float(row["value"]), float(row["low"]), float(row["high"]), str(row.get("note", ""))
    units = metrics.loc[(metrics["metric"] == UNITS) & (metrics["split"] == split), "value"]
    sequences = int(units.min()) if len(units) else None
    if not is_group or error is None or seeds is None:
        return Measured(*own, sequences=sequences)
    return Measured(*own, float(error["value"]), int(seeds["value"]), sequences=sequences)


def percent(share: float) -> str:
    """The suffix of a metric that is taken at a share: 0.9 gives `coverage90`."""
    return f"{100 * share:.4g}"


def _measure(estimate: Estimate, statistics: Statistics) -> Measured:
    if statistics.resamples:
        return estimate.measured(statistics.level)
    return Measured(estimate.value, note=estimate.note, no_interval=NoInterval.NOT_RESAMPLED)


def _cautioned(key: Key, cell: Measured, found: Findings, baseline: Findings | None) -> tuple[Key, Measured]:
    """Add the split's caution to a number's note, and the baseline's to a difference from it. A count gets none."""
    sides = [found, baseline] if baseline and "_minus_baseline" in key[1] else [found]
    cautions = [side.cautions[key[0]] for side in sides if key[0] in side.cautions]
    if not (cautions and cell.known and (cell.has_interval or cell.note or key in found.replicated)):
        return key, cell
    return key, replace(cell, note="; ".join(filter(None, [cell.note, *cautions])))


def _unit_rows(rows: Iterable[tuple[Key, Measured]]) -> list[tuple[Key, Measured]]:
    most: dict[str, int] = {}
    for (split, _, _), each in rows:
        if each.has_interval and each.sequences:
            most[split] = max(each.sequences, most.get(split, 0))
    return [((split, UNITS, ""), Measured(count)) for split, count in most.items()]


def _differences(found: Findings, by_name: Mapping[str, Findings], baseline: str) -> dict[Key, Estimate]:
    differences = {}
    for contrast in found.contrasts:
        name = contrast.rival or baseline
        if by_name.get(name) is not found or contrast.theirs != contrast.own:
            theirs = _rivals_estimate(found, contrast, name, by_name.get(name))
            differences[contrast.key] = _minus(found.estimates[contrast.own], theirs, contrast.role)
    return differences


def _rivals_estimate(found: Findings, contrast: Contrast, name: str, rival: Findings | None) -> Estimate:
    split, metric, _ = contrast.theirs
    if rival is None:
        return Estimate.missing(f"the {contrast.role} {name} is not among the variants")
    if split in found.fingerprints and split not in rival.fingerprints:
        return Estimate.missing(f"the {contrast.role} {name} was not run on the {split} frames")
    if rival.fingerprints.get(split) != found.fingerprints.get(split):
        return Estimate.missing(f"the {contrast.role} {name} saw other frames")
    return rival.estimates.get(contrast.theirs, Estimate.missing(f"the {contrast.role} {name} has no {metric}"))


def _minus(own: Estimate, theirs: Estimate, role: str) -> Estimate:
    """Subtract two estimates, and keep both notes if they differ, since they may name other classes."""
    difference = own - theirs
    if not difference.known or own.note == theirs.note:
        return difference
    notes = {"this variant": own.note, f"the {role}": theirs.note}
    return difference.noting("; ".join(f"{side} ({note})" for side, note in notes.items() if note))


def _groups(everything: list[Findings]) -> dict[str, list[Findings]]:
    groups = defaultdict(list)
    for found in everything:
        groups[found.subject.group or found.subject.name].append(found)
    return groups


def _pooled(
    members: list[Findings], groups: Mapping[str, list[Findings]], by_name: Mapping[str, Findings], baseline: str
) -> dict[Key, Pooled]:
    """Pool each estimate and contrast over a group's replicates. A difference is from the rival's whole group."""
    keys = dict.fromkeys(key for member in members for key in member.replicated)
    pooled = {key: pool(_of_each(members, key)) for key in keys}
    for contrast in dict.fromkeys(contrast for member in members for contrast in member.contrasts):
        name = contrast.rival or baseline
        rivals = groups[by_name[name].subject.group or name] if name in by_name else []
        if rivals is not members or contrast.theirs != contrast.own:
            theirs = [_rivals_estimate(members[0], contrast, rival.subject.name, rival) for rival in rivals]
            absent = [_rivals_estimate(members[0], contrast, name, None)]
            pooled[contrast.key] = pool_difference(_of_each(members, contrast.own), theirs or absent)
    return pooled


def _of_each(members: list[Findings], key: Key) -> list[Estimate]:
    """The estimate at `key` of each replicate that has one. A study of less data may have fewer replicates."""
    having = [member for member in members if key in member.estimates]
    if len({member.fingerprints.get(key[0]) for member in having}) > 1:
        return [Estimate.missing("the replicates saw other frames")]
    return [member.estimates[key] for member in having]


def _pooled_rows(key: Key, pooled: Pooled, statistics: Statistics) -> Iterator[tuple[Key, Measured]]:
    (split, metric, group), mean = key, _measure(pooled.mean, statistics)
    both = replace(mean, seed_error=pooled.error, seeds=pooled.seeds).interval(statistics.level)
    over = f"{pooled.seeds} replicates" if pooled.seeds >= MIN_SEEDS else "too few seeds: the interval is over frames"
    note = "; ".join(filter(None, [mean.note, over if mean.known else ""]))
    low, high = np.clip(both, *pooled.mean.bounds)
    yield (split, f"{metric}_replicate_mean", group), Measured(mean.value, low, high, note)
    yield (split, f"{metric}_checkpoint_mean", group), mean
    for part, value in {"replicate_std": pooled.std, "seed_error": pooled.error, "seeds": pooled.seeds}.items():
        yield (split, f"{metric}_{part}", group), Measured(value, note="" if mean.known else mean.note)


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
