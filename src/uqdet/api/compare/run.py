"""`compare`: each later revision against the first, paired by frame or sequence, and over seeds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.analysis.compare.differences import Change, Comparison, Metric, judged
from uqdet.analysis.compare.scores import FITTED, FROM_MATCHES, METRICS, own_metrics
from uqdet.analysis.compare.sweeps import sweeps
from uqdet.analysis.params import Statistics
from uqdet.api.compare.detectors import DetectorComparer
from uqdet.api.compare.gate import OF_CLASSES
from uqdet.api.compare.own import own_methods
from uqdet.api.compare.pictures import image_reader
from uqdet.api.compare.pixels import PIXEL_METRICS, PixelComparer
from uqdet.api.compare.sources import Source, cautions_on, open_sources
from uqdet.api.outputs import OutputFolder
from uqdet.core.errors import UqdetError, some
from uqdet.core.params import Params
from uqdet.core.progress import step
from uqdet.pixels.studies import Task, task_of
from uqdet.stats.tables import percent
from uqdet.tables.csv import write_csv

DIFFERENCES = "differences.csv"
_COLUMNS = ["revision", "variant", "split", "metric", "group", "value", "low", "high", "verdict", "note"]


@dataclass(frozen=True)
class Outcome:
    comparison: Comparison
    gates: dict[str, tuple[str, str]]
    """The split and the metric of each name that `--fail-if-worse` gave."""


def compare(
    revisions: Sequence[str],
    out: Path,
    *,
    experiments: bool = False,
    variants: Sequence[str] = (),
    metrics: Sequence[str] = (),
    fail_if_worse: Sequence[str] = (),
    images: Path | None = None,
    paper: bool = False,
    force: bool = False,
) -> Outcome:
    """Write the page and the differences into `out`. A lone revision gives only the files for a paper."""
    if len(revisions) < 2 and not experiments and (fail_if_worse or not paper):
        raise UqdetError("give two revisions or more, as in `uqdet compare main workspace`.")
    folder = OutputFolder(out.expanduser(), DIFFERENCES, force, [images])
    folder.require_free([DIFFERENCES, "index.html"])
    with step("reading the revisions"):
        sources = open_sources(revisions, experiments)
    first, task, cautions = sources[0], _task(sources), cautions_on(sources)
    statistics = first.params.get("statistics", Statistics)
    if unknown := [name for name in variants if not any(name in (*s.groups, *s.groups.values()) for s in sources)]:
        raise UqdetError(f"--variant: there is no {unknown[0]}. Choose from {some(first.groups, 20)}.")
    own = own_methods(sources, cautions) if task is None else {}
    known = METRICS | own_metrics(own) if task is None else PIXEL_METRICS[task]
    gates = {name: _gated(name, known, statistics.iou, first.named_shifts) for name in fail_if_worse}
    asked = [_metric("--metric", name, known, statistics.iou) for name in metrics]
    chosen = _chosen(known, asked, [metric for _, metric in gates.values()], sources, cautions)
    sides, laters = [source.side for source in sources], sources[1:] or sources
    by_class = dict.fromkeys(["test", *(split for split, metric in gates.values() if metric in OF_CLASSES)])
    comparer = (
        DetectorComparer(first, len(laters), list(chosen), variants, paper or bool(sweeps(sides)), by_class, own)
        if task is None
        else PixelComparer(first, len(laters), list(chosen), variants, task)
    )
    changes = [change for later in laters for change in comparer.changes(later)]
    changes, count = judged(changes, chosen, statistics.level)
    if fitted := [chosen[name].title for name in chosen if name in FITTED and count]:
        cautions.append(f"The intervals of {some(fitted)} leave out the chance in the thresholds that they rest on.")
    cautions, grounds = (list(dict.fromkeys(lines)) for lines in (comparer.cautions + cautions, comparer.grounds))
    comparison = Comparison(
        sides, chosen, changes, count, statistics.level, cautions, grounds, comparer.data_kind, comparer.classes
    )
    if isinstance(comparer, DetectorComparer):
        comparison = replace(comparison, breakdowns=comparer.breakdowns)
    read = image_reader(images, first, comparison.breakdowns.values())
    with step("writing the page"), folder.replacing() as new:
        _write(comparison, new, paper, read)
    return Outcome(comparison, gates)


def _write(comparison: Comparison, folder: Path, paper: bool, read: Callable[[str], np.ndarray] | None) -> None:
    # matplotlib is slow to import, which a refusal need not wait for.
    from uqdet.report.compare.page import write_comparison
    from uqdet.report.compare.paper import write_paper

    changes = comparison.changes if len(comparison.sides) > 1 else []
    write_csv(folder / DIFFERENCES, pd.DataFrame(map(_row, changes), columns=_COLUMNS), float_format="%.7g")
    if changes and comparison.breakdowns:
        objects = [pair.objects.assign(comparison=title) for title, pair in comparison.breakdowns.items()]
        write_csv(folder / "objects.csv", pd.concat(objects), float_format="%.7g")
    if changes:
        write_comparison(comparison, folder, read)
    if paper:
        write_paper(comparison, folder / "paper")


def _row(change: Change) -> tuple[object, ...]:
    where, shown = (change.revision, change.variant, change.split, change.metric, change.group), change.shown
    return *where, shown.value, shown.low, shown.high, change.verdict, shown.note


def _task(sources: Sequence[Source]) -> Task | None:
    """The sources' pixel task, or None for detection. Refuse sources of different tasks."""
    tasks = [
        task_of(Params(each.revision.params)) if each.revision and "study" in each.revision.params else None
        for each in sources
    ]
    for source, task in zip(sources, tasks, strict=True):
        if task != tasks[0]:
            raise UqdetError(
                f"{sources[0].name} is of {tasks[0] or 'detection'}, and {source.name} of {task or 'detection'}. "
                "Give revisions of one study."
            )
    return tasks[0]


def _metric(option: str, name: str, known: Mapping[str, Metric], iou: float) -> str:
    """The key of a metric that the user named. mAP may also be named as in summary.json."""
    if (metric := "map" if name == f"map{percent(iou)}" else name) not in known:
        raise UqdetError(f"{option}: {name} is not compared. Choose from {', '.join(known)}.")
    return metric


def _gated(name: str, known: Mapping[str, Metric], iou: float, named_shifts: Sequence[str]) -> tuple[str, str]:
    """The split and the metric that a name means. One that ends with a shift's, as `map50_fog`, is on that shift."""
    endings = [] if name in known else [shift for shift in ("shifted", *named_shifts) if name.endswith(f"_{shift}")]
    split = max(endings, key=len, default="test")
    plain = name.removesuffix(f"_{split}") if endings else name
    ranked = {key: metric for key, metric in known.items() if metric.better}
    return split, _metric("--fail-if-worse", plain, ranked, iou)


def _chosen(
    known: Mapping[str, Metric], asked: list[str], gated: list[str], sources: Sequence[Source], cautions: list[str]
) -> dict[str, Metric]:
    names = [*(asked or (name for name, metric in known.items() if metric.is_main)), *gated]
    if old := [source.name for source in sources if source.has_only_matches]:
        advice = f"an earlier uqdet kept too little in {some(old)}. Run `uqdet evaluate` again"
        if needed := [name for name in (*asked, *gated) if name not in FROM_MATCHES]:
            raise UqdetError(f"{needed[0]} cannot be compared: {advice}.")
        if lost := [known[name].title for name in names if name not in FROM_MATCHES]:
            cautions.append(f"{some(lost)} are left out: {advice} to compare them.")
        names = [name for name in names if name in FROM_MATCHES]
    return {name: known[name] for name in names}
