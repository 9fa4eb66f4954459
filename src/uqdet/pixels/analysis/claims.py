"""The verdict on each claim, by the rule and in the table of the detection study."""

from collections.abc import Iterable

import pandas as pd

from uqdet.analysis.claims import COLUMNS, outlook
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
    if not row.estimate.known:
        return {"verdict": "inconclusive", "note": f"not tested: {row.estimate.note}", "scope": ""}
    tested = sum(each.estimate.known for each in claim.rows)
    found = Measured(row.estimate.value, *row.estimate.interval(level))
    low, high = found.interval(level, tested, claim.ratio)
    judged = {"verdict": claim.side.verdict(low, high), "value": found.value, "low": low, "high": high}
    note = found.note
    if judged["verdict"] == "inconclusive" and found.has_interval:
        growth = found.growth_to_settle(claim.side, level, tested, claim.ratio)
        judged["frames_to_settle"], note = outlook(growth, test_images, found)
    return judged | {"note": note, "scope": "these checkpoints"}
