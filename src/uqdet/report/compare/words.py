"""A comparison in sentences, for the terminal and the page, and as Markdown for a pull request."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from uqdet.analysis.compare.differences import Change, Comparison, Metric, Side
from uqdet.core.errors import some
from uqdet.stats.estimate import MIN_SEEDS, Measured

_MOST_NAMED = 6


def signed(cell: Measured) -> str:
    return f"{'+' if cell.value > 0 else ''}{cell}"


def params_of(comparison: Comparison, side: Side) -> str:
    first = comparison.sides[0]
    if not (first.params and side.params):
        return ""
    changes = [
        f"{key} from {first.params.get(key, 'unset')} to {side.params.get(key, 'unset')}"
        # A key that only one has is most often of another release, and says least.
        for key in sorted(
            comparison.changed_params(side), key=lambda key: key not in first.params or key not in side.params
        )
    ]
    return f"It changes {some(changes, _MOST_NAMED)}." if changes else "No param differs."


def findings(comparison: Comparison, side: Side) -> Iterator[tuple[str, str]]:
    """The lines that sum up a revision: each verdict, with the differences that got it."""
    own = [each for each in comparison.headlines if each.revision == side.name and each.verdict]
    changed = [each for each in own if not each.is_identical]
    for verdict in ("better", "worse") if changed else ():
        rows = [f"{_name(comparison, each)} {signed(each.shown)}" for each in changed if each.verdict == verdict]
        more = f"; and {len(rows) - _MOST_NAMED} more" if len(rows) > _MOST_NAMED else ""
        yield f"{verdict.capitalize()}:", f"{'; '.join(rows[:_MOST_NAMED]) or 'no metric is shown to be'}{more}."
    by_class: dict[str, list[str]] = defaultdict(list)
    for (revision, variant, split), classes in comparison.classes.items():
        for name in classes.worse if revision == side.name and split == "test" else ():
            by_class[name].append(variant)
    if by_class:
        yield "Classes that got worse:", f"{some((f'{name} ({some(own, 3)})' for name, own in by_class.items()), 12)}."
    if unclear := [each for each in changed if each.verdict == "cannot be told"]:
        variants = some(dict.fromkeys(each.variant for each in unclear), 12)
        lacking = sum(not each.shown.has_interval for each in unclear)
        why = f" {lacking} of those have no interval; the page says why." if lacking else ""
        counted = f"{len(unclear)} of {len(changed)} differences, of {variants}"
        named = "; ".join(_name(comparison, each) for each in unclear)
        yield "Cannot be told:", f"{named if len(unclear) <= _MOST_NAMED else counted}.{why}"
    rows_here = [each for each in comparison.headlines if each.revision == side.name]
    if same := dict.fromkeys(each.variant for each in rows_here if each.is_identical):
        yield "Identical predictions:", f"{some(same, 12)}."


def _name(comparison: Comparison, change: Change) -> str:
    what = comparison.metrics[change.metric].title
    return f"{change.variant}'s {what}" + ("" if change.split == "test" else f" on {change.split} frames")


def on_intervals(comparison: Comparison) -> str:
    count, seeds = (
        comparison.comparisons,
        {each.difference.seeds for each in comparison.headlines if not each.is_identical},
    )
    if not count:
        return ""
    held = f"The {comparison.level:.0%} intervals are paired" + (
        f", and widened for {count} comparisons." if count > 1 else "."
    )
    if min(seeds) >= MIN_SEEDS:
        return f"{held} They cover the seeds too."
    but = ", except for replicates" if max(seeds) >= MIN_SEEDS else ""
    return f"{held} They leave out the chance of training{but}."


def lines(comparison: Comparison) -> Iterator[str]:
    yield from comparison.cautions
    for side in comparison.sides[1:]:
        yield f"{side} against {comparison.sides[0]}. {params_of(comparison, side)}".rstrip()
        yield from (f"  {verdict} {words}" for verdict, words in findings(comparison, side))
    if words := on_intervals(comparison):
        yield words


def by_row(changes: Sequence[Change]) -> dict[tuple[str, str, str], dict[str, Change]]:
    """The changed variants, by revision, variant and split, and then by metric."""
    rows: dict[tuple[str, str, str], dict[str, Change]] = defaultdict(dict)
    for each in changes:
        if not each.is_identical:
            rows[each.revision, each.variant, each.split][each.metric] = each
    return rows


def heading(metric: Metric) -> str:
    return metric.title + {1: " ↑", -1: " ↓", 0: ""}[metric.better]


def markdown(comparison: Comparison) -> Iterator[str]:
    for caution in comparison.cautions:
        yield f"> {escaped(caution)}\n"
    for side in comparison.sides[1:]:
        yield f"**{escaped(f'{side} against {comparison.sides[0]}')}.** {escaped(params_of(comparison, side))}\n"
        if rows := by_row([each for each in comparison.headlines if each.revision == side.name]):
            yield f"| variant | split | {' | '.join(escaped(metric.title) for metric in comparison.metrics.values())} |"
            yield "|---|---|" + "--:|" * len(comparison.metrics)
            for (_, variant, split), own in rows.items():
                cells = [_cell(own[metric]) if metric in own else "" for metric in comparison.metrics]
                yield f"| {escaped(variant)} | {split} | {' | '.join(cells)} |"
            yield ""
        yield from (f"- {verdict} {escaped(words)}" for verdict, words in findings(comparison, side))
        yield ""
    yield on_intervals(comparison)


def _cell(change: Change) -> str:
    if change.verdict in ("better", "worse"):
        return f"**{change.verdict}: {signed(change.shown)}**"
    return signed(change.shown)


def escaped(text: str) -> str:
    return re.sub(r"([\\|*<>@#`]|(?<=\])\(|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))
