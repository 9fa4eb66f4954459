"""What the tables hold on a claim: one row for each method that it names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from uqdet.analysis.claim_list import Claim
from uqdet.stats.seeds import Measured
from uqdet.stats.tables import measured


@dataclass(frozen=True)
class ClaimRow:
    name: str
    """Of a model, or of a group of replicates."""
    members: Sequence[str]
    found: Measured
    """The claim's statistic."""
    group: str = ""
    """Of the table's row."""
    floors: Sequence[float] = ()
    """The statistic again, from each higher floor on the score that has an interval."""


def claim_rows(claim: Claim, table: pd.DataFrame, methods: Mapping[str, Sequence[str]]) -> list[ClaimRow]:
    """At least one. `methods` holds those that the claim names, or all that it may."""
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
