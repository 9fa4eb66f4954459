"""The papers' claims and their verdicts. Each one's statistic and margin were fixed before any run."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from uqdet.analysis.claims.claim import COLUMNS, Claim
from uqdet.pixels.analysis import papers
from uqdet.pixels.analysis.measures import KINDS, SCALED_GROUP
from uqdet.pixels.analysis.roles import Roles
from uqdet.pixels.analysis.run import MAIN_METRIC
from uqdet.pixels.studies import TASKS, Study
from uqdet.stats.estimate import MIN_SEEDS, Estimate
from uqdet.stats.findings import Findings
from uqdet.stats.seeds import Pooled, pool, pool_difference, pool_ratio
from uqdet.stats.verdict import ABOUT_LEVEL, Side

_NO_RISE = Side(below=0.002)
_ENOUGH_PASSES = 20


@dataclass(frozen=True)
class _Row:
    variant: str
    pooled: Pooled
    paper: float = math.nan


@dataclass(frozen=True)
class PixelClaim(Claim):
    """A claim, with its statistic for each variant that tests it."""

    rows: list[_Row]


@dataclass(frozen=True)
class _Evidence:
    """Looks up a variant's figure, as a list with one estimate for each of its seeds."""

    findings: Mapping[str, Findings]
    roles: Roles

    def of(self, role: str, metric: str, group: str = "", split: str = "test") -> list[Estimate]:
        name = self.roles.full(role)
        return self.named(name, metric, group, split) if name else [Estimate.missing(f"no variant is the model {role}")]

    def named(self, name: str, metric: str, group: str = "", split: str = "test") -> list[Estimate]:
        reason = "data.other names no other data set" if split == "other" else f"{name} has no such figure"
        key, missing = (split, metric, group), Estimate.missing(reason)
        return [self.findings[member].estimates.get(key, missing) for member in self.roles.members[name]]

    def row(self, role: str, pooled: Pooled, paper: float = math.nan, detail: str = "") -> _Row:
        return _Row(", ".join(filter(None, [self.roles.full(role) or role, detail])), pooled, paper)


def claims_of(study: Study, findings: Mapping[str, Findings], roles: Roles) -> list[PixelClaim]:
    evidence = _Evidence(findings, roles)
    return list(_gal_and_ghahramani(evidence) if roles.is_lenet else _kendall_and_gal(evidence, study))


def _kendall_and_gal(evidence: _Evidence, study: Study) -> Iterator[PixelClaim]:
    metric, is_depth = MAIN_METRIC[TASKS[study]], TASKS[study] == "depth"
    *theirs, best = papers.ACCURACY[study][metric]
    yield PixelClaim(
        "1",
        "Both kinds of uncertainty together are the most accurate",
        f"{'rel' if is_depth else 'mIoU'} with both, minus the variant's",
        Side(below=0) if is_depth else Side(above=0),
        [
            evidence.row(
                role, pool_difference(evidence.of("combined", metric), evidence.of(role, metric)), best - figure
            )
            for role, figure in zip(papers.ROLES, theirs, strict=False)
        ],
    )
    for name, kind in zip(("2a", "2b"), KINDS, strict=True):
        yield PixelClaim(
            name,
            f"Removing pixels by {kind} uncertainty " + ("lowers the error" if is_depth else "raises the precision"),
            f"{'pooled RMS' if is_depth else 'error'} of all pixels, minus that of the more certain half",
            Side(above=0),
            [evidence.row("combined", pool(evidence.of("combined", "drop_at_half", kind)))],
        )
    for name, kind, text, side in (
        ("3a", "epistemic", "Epistemic uncertainty is larger on less data", Side(above=1)),
        ("3b", "aleatoric", "Aleatoric uncertainty stays about level", ABOUT_LEVEL),
    ):
        figure = "aleatoric_learned" if is_depth and kind == "aleatoric" else kind
        ratio = pool([Estimate.missing("no variant differs from combined only in having a quarter of the data")])
        if quarter := evidence.roles.on_a_quarter("combined"):
            ratio = pool_ratio(evidence.named(quarter, figure), evidence.of("combined", figure))
        row = evidence.row("combined", ratio, papers.QUARTER_OVER_ALL[kind].get(study, math.nan))
        yield PixelClaim(
            name, text, f"mean {kind} uncertainty: a quarter of the data over all", side, [row], ratio=True
        )
    rise = pool(evidence.of("combined", "epistemic_over_test", split="other"))
    yield PixelClaim(
        "4",
        "Epistemic uncertainty rises on another data set",
        "mean epistemic variance: the other data set over test",
        Side(above=1),
        [evidence.row("combined", rise, papers.NYU_OVER_TEST.get(study, math.nan))],
        ratio=True,
    )


def _gal_and_ghahramani(evidence: _Evidence) -> Iterator[PixelClaim]:
    def error(role: str, group: str = "") -> list[Estimate]:
        return evidence.of(role, "error", group)

    yield PixelClaim(
        "5a",
        "Dropout after every layer is poor with scaled weights",
        "error of all with scaled weights, minus that of ip",
        Side(above=0),
        [evidence.row("all", pool_difference(error("all", SCALED_GROUP), error("ip", SCALED_GROUP)))],
    )
    rivals = [("none", "", ""), ("ip", SCALED_GROUP, "scaled"), ("ip", "", "MC"), ("all", SCALED_GROUP, "scaled")]
    yield PixelClaim(
        "5b",
        "Dropout after every layer is the best with MC passes",
        "error of all with MC passes, minus the variant's",
        Side(below=0),
        [
            evidence.row(role, pool_difference(error("all"), error(role, group)), detail=detail)
            for role, group, detail in rivals
        ],
    )
    for name, role, group, text, side in (
        ("6a", "ip", SCALED_GROUP, "On a quarter of the data, ip overfits", Side(above=0)),
        ("6b", "all", "", "On a quarter of the data, all does not overfit", _NO_RISE),
    ):
        rise = pool([Estimate.missing(f"no two variants train {role} on a quarter of the data, for different lengths")])
        if pair := evidence.roles.short_and_long(role):
            rise = pool_difference(evidence.named(pair[1], "error", group), evidence.named(pair[0], "error", group))
        row = evidence.row(role, rise, detail="scaled" if group else "MC")
        yield PixelClaim(name, text, "error after the long training, minus after the short one", side, [row])
    yield PixelClaim(
        "7",
        f"MC passes gain from about {_ENOUGH_PASSES} on",
        f"error after {_ENOUGH_PASSES} passes, minus that with scaled weights",
        Side(below=0),
        [
            evidence.row(role, pool_difference(error(role, f"passes:{_ENOUGH_PASSES}"), error(role, SCALED_GROUP)))
            for role in ("ip", "all")
        ],
    )


def verdicts(claims: Iterable[PixelClaim], level: float, test_images: int, data_kind: str) -> pd.DataFrame:
    rows = [
        claim.describe(row.variant, row.paper, data_kind) | _judge(claim, row, level, test_images)
        for claim in claims
        for row in claim.rows
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _judge(claim: PixelClaim, row: _Row, level: float, test_images: int) -> dict[str, object]:
    found, tested = row.pooled.measured(level), sum(each.pooled.mean.known for each in claim.rows)
    judged = claim.judge(found, level, tested, test_images)
    scope = f"{found.seeds} seeds" if found.seeds >= MIN_SEEDS else "these checkpoints"
    return judged | {"note": judged["note"] or found.note, "scope": scope if found.known else ""}
