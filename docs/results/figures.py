"""Reading the committed results, and writing them as Markdown."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).parent
KEY = ["variant", "split", "metric", "group"]


@cache
def results_of(study: str) -> pd.DataFrame:
    return pd.read_csv(FOLDER / study / "results.csv").fillna({"group": ""}).set_index(KEY).sort_index()


@cache
def claims_of(study: str) -> pd.DataFrame:
    return pd.read_csv(FOLDER / study / "claims.csv", dtype={"claim": "str"}).fillna({"note": ""})


def decimal(value: float, digits: int = 3) -> str:
    return f"{value:z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def with_interval(row: pd.Series, digits: int = 3) -> str:
    value, low, high = (decimal(row[column], digits) for column in ("value", "low", "high"))
    return value if pd.isna(row["low"]) else f"{value} [{low}, {high}]"


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]]) + "\n"
