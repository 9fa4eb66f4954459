"""CSV files that are safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from uqdet.core.files import atomic_path

# Text that already starts with quotes gets one more, so that unescaping is exact.
_FORMULA_START = r"'*[=+\-@\t\r]"


def write_csv(path: Path, table: pd.DataFrame, float_format: str | None = "%.6g") -> None:
    """Write `table` with a quote before any text that a spreadsheet would run as a formula."""
    write_csv_parts(path, [table], float_format)


def write_csv_parts(path: Path, parts: Iterable[pd.DataFrame], float_format: str | None) -> None:
    """`write_csv` of one or more tables with the same columns, holding one at a time."""
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        for number, part in enumerate(parts):
            cells = _replace_in_text(part, f"^({_FORMULA_START})", r"'\1")
            cells = cells if float_format or cells.empty else cells.apply(_in_full)
            cells.to_csv(file, header=not number, index=False, float_format=float_format, lineterminator="\n")


def _in_full(column: pd.Series) -> pd.Series:
    """Floats as their shortest exact text, which a JSON encoder writes several times faster than pandas."""
    if column.dtype != float or np.isinf(column).any():
        return column
    text = msgspec.json.encode(column.tolist()).decode()[1:-1].replace("null", "")
    return pd.Series(text.split(","), column.index, object)


def unescape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Undo the quoting of `write_csv` in a table that was read back."""
    return _replace_in_text(table, f"^'({_FORMULA_START})", r"\1")


def _replace_in_text(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    result = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        values = table[column].astype(object)
        texts = [text for text in values.unique() if isinstance(text, str) and re.match(pattern, text)]
        changed = {text: re.sub(pattern, replacement, text) for text in texts}
        result[column] = values.where(~values.isin(texts), values.map(changed)) if texts else values
    return result
