"""The verdict on each claim, from the tidy tables of the analyses."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from uqdet.analysis.claims.claim import COLUMNS
from uqdet.analysis.claims.papers import ThesisRow, thesis_row
from uqdet.analysis.claims.statements import CLAIMS, DetectionClaim
from uqdet.analysis.flags import OFTEN_FULL, Flags
from uqdet.analysis.matching.run import backbone_twin, members_by_group, methods
from uqdet.analysis.referral import main_budget
from uqdet.stats.estimate import MIN_SEEDS, Measured
from uqdet.stats.tables import METRIC_COLUMNS, look_up, measured
from uqdet.tables.provenance import Provenance

SOURCES = tuple(dict.fromkeys(claim.source[0] for claim in CLAIMS))
_EMPTY = pd.DataFrame(columns=METRIC_COLUMNS)
_UNTRAINED = "its dropout was inserted, and the model was not trained for it"


@dataclass(frozen=True)
class StandIn:
    """The named shift that tests the claims about a shift, in a study without a main one."""

    split: str
    title: str
    is_known: bool = False
    """Whether the models learned from frames like its own. Then it is no shift in the papers' sense."""

    def adapted(self, claim: DetectionClaim) -> DetectionClaim:
        analysis, split, metric, group = claim.source
        if split != "shifted":
            return claim
        return replace(
            claim,
            source=(analysis, self.split, metric, group),
            statistic=claim.statistic.replace("shifted", self.title),
            low_scores=tuple(self.split if name == split else name for name in claim.low_scores),
            paper=lambda _: math.nan,
            caution=f"on the named shift {self.title}",
            absent=f"it was not run on the named shift {self.title}",
        )


@dataclass(frozen=True)
class ClaimRow:
    """A claim's statistic for one model, or for one group of replicates."""

    name: str
    """Of a model, or of a group of replicates."""
    members: Sequence[str]
    found: Measured
    """The claim's statistic."""
    group: str = ""
    """Of the table's row."""
    floors: Sequence[float] = ()
    """The statistic again, from each higher floor on the score that has an interval."""


def claim_rows(claim: DetectionClaim, table: pd.DataFrame, methods: Mapping[str, Sequence[str]]) -> list[ClaimRow]:
    """Look up the claim's statistic for each of `methods`. Without any, one row says why it was not tested."""
    _, split, metric, pattern = claim.source
    table = table[(table["split"] == split) & table["metric"].astype("str").str.startswith(metric)]
    own = table[(table["metric"] == metric) & table["group"].astype("str").str.fullmatch(pattern)]
    floors = [name for name in table["metric"].unique() if re.fullmatch(rf"{re.escape(metric)}_from[\d.]+", name)]
    rows = []
    for name, members in methods.items():
        theirs, is_group = own[own["variant"].isin(members)], len(members) > 1
        for group in theirs["group"].unique()[: 1 if claim.first_only else None]:
            found = measured(table, name, (split, metric, group), is_group)
            # What no replicate could measure is not pooled, and each one's row has the reason.
            found = found or Measured(note=theirs["note"].iloc[0])
            others = [measured(table, name, (split, floor, group), is_group) for floor in floors]
            values = [other.value for other in others if other and other.has_interval]
            rows.append(ClaimRow(name, members, -found if claim.negate else found, group, values))
        if theirs.empty and claim.applies:
            rows.append(ClaimRow(name, members, Measured(note=claim.absent)))
    return rows or [ClaimRow("", (), Measured(note="no variant is of this kind" if claim.applies else claim.absent))]


def obstacle(
    claim: DetectionClaim, row: ClaimRow, interval: tuple[float, float], flags: Flags, baseline: Sequence[str]
) -> str:
    """Why the row may have no verdict, or nothing. `baseline` is what the claim compares it with, if anything."""
    value, side = row.found.value, claim.side
    if flags.learned_nothing([*row.members, *baseline]) or flags.learned_nothing(row.members, row.group):
        return "a model that it rests on learned nothing"
    if flags.share_at_limit([*row.members, *baseline], claim.low_scores) > OFTEN_FULL:
        return f"over {OFTEN_FULL:.0%} of the frames reach the limit on detections, which cuts the scores that it reads"
    if any((other in side) != (value in side) for other in row.floors):
        return "it points the other way from a higher floor on the score"
    # More training may close a gap. That matters unless every smaller gap gets the same verdict.
    behind = baseline if claim.ahead * value > 0 else row.members
    if claim.ahead and flags.still_learning(behind) and side.verdict(*sorted((0, value))) == "inconclusive":
        return "the model that is behind was still learning"
    chance = claim.retraining
    if chance and chance.verdict(*interval) in ("holds", "inconclusive"):
        needed = f"two like trainings may give a ratio {chance}, so it takes {MIN_SEEDS} seeds"
        if row.found.seeds < MIN_SEEDS:
            return needed
        if flags.compare_two_bases(row.members, row.group):
            return f"{needed}, each with its own base"
    return ""


def under_training(row: ClaimRow, flags: Flags, baseline: Sequence[str]) -> str:
    """The note for a verdict that rests on an under-trained model, or nothing."""
    if flags.still_learning([*row.members, *baseline]) or flags.still_learning(row.members, row.group):
        return "under-trained: a validation loss was still falling"
    return ""


def claims(
    tables: Mapping[str, pd.DataFrame],
    models: Sequence[Provenance],
    level: float,
    baseline: str | None = None,
    studies: Mapping[str, str] | None = None,
    stand_in: StandIn | None = None,
) -> pd.DataFrame:
    """One row per claim and method that it names. A group of replicates is one method.

    `tables` holds those of SOURCES that were run, and `training` if there is one. `studies` gives each study's group.
    A claim that could not be tested is inconclusive, with no value and a note that starts "not tested".
    So is one that needs a baseline without dropout, if `baseline` names a model that has it.
    """
    by_name, variants, flags = {model.name: model for model in models}, methods(models, baseline), Flags(tables)
    replicates = {name: members for members in variants.values() for name in members}
    baselines = replicates.get(baseline or "", [])
    result = []
    stated = _at_budget(main_budget(tables.get("referral", _EMPTY)))
    for claim in map(stand_in.adapted, stated) if stand_in else stated:
        table = tables.get(claim.source[0], _EMPTY)
        if claim.applies:
            named = {name: members for name, members in variants.items() if claim.applies(by_name[members[0]])}
        else:
            groups = {name: (studies or {}).get(name, name) for name in table["variant"].unique()}
            having = set(table.loc[table["metric"] == claim.source[2], "variant"]) - set(by_name)
            named = variants | members_by_group({name: group for name, group in groups.items() if name in having})
        rows, rivals = claim_rows(claim, table, named), baselines if claim.ahead else []
        rival = by_name[rivals[0]] if rivals else None
        for index, row in enumerate(rows):
            reason = _why_untestable(claim, [by_name[name] for name in row.members if name in by_name], rival)
            if stand_in and stand_in.is_known and claim.source[1] == stand_in.split:
                reason = f"there is no main shift, and the models have seen frames like those of {stand_in.title}"
            if reason:
                rows[index] = replace(row, found=Measured(note=reason))
        tested = max(sum(row.found.known for row in rows), 1)
        for row in rows:
            model = by_name.get(row.members[0]) if row.members else None
            if claim.against_twin and model:
                rivals = replicates.get(backbone_twin(model, models) or "", [])
            paper = claim.paper(thesis_row(model) if model else ThesisRow())
            about = claim.describe(row.name, paper, models[0].data_kind if models else "")
            untrained = _UNTRAINED if model and model.dropout == "inserted" else ""
            own = replace(claim, caution="; ".join(filter(None, [claim.caution, untrained])))
            result.append(about | _judge(own, row, level, tested, flags, rivals, _frames(tables, claim, row)))
    return pd.DataFrame(result, columns=COLUMNS)


def _why_untestable(claim: DetectionClaim, models: Sequence[Provenance], baseline: Provenance | None) -> str:
    """Why these models cannot test the claim, or nothing. `baseline` is given if the claim compares them with it."""
    if claim.trains_detector and any(model.frozen for model in models):
        return "the detector is frozen, so the box head's loss cannot change it"
    if claim.nms_only and any(model.fusion != "nms" for model in models):
        return "the fusion is not NMS, and changes the box variance"
    if baseline and any(_are_other_detectors(model, baseline) for model in models):
        return "the baseline is another detector"
    return "the baseline has dropout itself" if baseline and baseline.has_dropout else ""


def _are_other_detectors(one: Provenance, other: Provenance) -> bool:
    """Whether two models are different detectors. A study's own share a base, and others must share their weights."""
    if not (one.outside or other.outside):
        return False
    return one.initial_weights is None or (one.initial_weights, one.networks) != (other.initial_weights, other.networks)


def _at_budget(budget: str) -> Iterator[DetectionClaim]:
    for claim in CLAIMS:
        analysis, split, metric, group = claim.source
        source = analysis, split, metric.format(budget=budget), group
        yield replace(claim, source=source, statistic=claim.statistic.format(budget=budget))


def _judge(
    claim: DetectionClaim,
    row: ClaimRow,
    level: float,
    tested: int,
    flags: Flags,
    baseline: Sequence[str],
    frames: float,
) -> dict[str, object]:
    judged = claim.judge(row.found, level, tested, frames)
    if not row.found.known:
        return judged
    reason = obstacle(claim, row, (judged["low"], judged["high"]), flags, baseline)
    if judged["verdict"] != "inconclusive" and reason:
        judged |= {"verdict": "inconclusive", "withheld": reason}
        reason = f"withheld: {reason}"
    notes = reason, judged["note"], under_training(row, flags, baseline), row.found.note, claim.caution
    return judged | {"note": "; ".join(filter(None, notes)), "scope": _scope(row, flags)}


def _scope(row: ClaimRow, flags: Flags) -> str:
    if row.found.seeds < MIN_SEEDS:
        return "this checkpoint" if len(row.members) == 1 else "these checkpoints"
    return f"{row.found.seeds} seeds" + (" of one base" if flags.share_a_base(row.members) else "")


def _frames(tables: Mapping[str, pd.DataFrame], claim: DetectionClaim, row: ClaimRow) -> float:
    """The test frames, or those with a novel object. Shifted frames are taken to grow with the test frames."""
    analysis, split = ("novelty", "novel") if claim.source[0] == "novelty" else ("accuracy", "test")
    count = look_up(tables.get(analysis, _EMPTY), row.members[0], split, "frames") if row.members else None
    return math.nan if count is None else float(count["value"])
