"""CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from uqdet.core.files import atomic_path

# Text that already starts with quotes gets one more, so that unescaping is exact.
_FORMULA_START = r"'*[=+\-@\t\r]"


def write_csv(path: Path, table: pd.DataFrame, float_format: str | None = "%.6g") -> None:
    """Write `table` with a quote before any text that a spreadsheet would run as a formula."""
    escaped = _replace_in_text(table, f"^({_FORMULA_START})", r"'\1")
    with atomic_path(path) as partial:
        escaped.to_csv(partial, index=False, float_format=float_format, lineterminator="\n")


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
