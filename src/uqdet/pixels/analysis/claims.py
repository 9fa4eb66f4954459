"""The verdict on each claim, by the rule and in the table of the detection study."""

from collections.abc import Iterable

import pandas as pd

from uqdet.analysis.claims import COLUMNS, judge
from uqdet.pixels.analysis.claim_list import Claim, Row
from uqdet.stats.seeds import Measured


def verdicts(claims: Iterable[Claim], level: float, test_images: int, data_kind: str) -> pd.DataFrame:
    rows = [
        {
            "claim": claim.name,
            "variant": row.variant,
            "paper": round(row.paper, 3),
            "claimed": str(claim.side),
            "data": data_kind,
            "text": claim.text,
            "statistic": claim.statistic,
            **_judge(claim, row, level, test_images),
        }
        for claim in claims
        for row in claim.rows
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _judge(claim: Claim, row: Row, level: float, test_images: int) -> dict[str, object]:
    estimate, tested = row.estimate, sum(each.estimate.known for each in claim.rows)
    found = Measured(estimate.value, *estimate.interval(level)) if estimate.known else Measured(note=estimate.note)
    judged = judge(found, claim.side, level, tested, test_images, claim.ratio)
    return judged | {"note": judged["note"] or found.note, "scope": "these checkpoints" * found.known}
