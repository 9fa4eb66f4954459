"""Names and ids of images and classes, and columns of them, on which pandas' own methods are slow."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd


def identifier(value: object, what: str) -> str:
    """A name or an id as text, so that 7, 7.0 and "7" are the same."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise ValueError(f"{what} is {'missing' if value is None else repr(value)[:40]}; it must be a name or an id")
    return str(value).strip()


def id_of(value: object, what: str = "an id") -> str:
    """The same for 7, "7" and "007"."""
    text = identifier(value, what)
    return text.lstrip("0") or "0" if text.isdigit() else text


def as_text(values: Iterable[str | None]) -> pd.api.extensions.ExtensionArray:
    """A column of text in which None is missing. Under pandas 2, the type "str" would make it the text "None"."""
    return pd.Series([*values, ""]).array[:-1]


def renamed(column: pd.Series, names: Mapping[str, str | None]) -> pd.Series:
    """`column.map(names)` as text."""
    codes, distinct = pd.factorize(column)
    new = as_text(names.get(name) for name in distinct.tolist())
    return pd.Series(new.take(codes, allow_fill=True), column.index)


def is_among(column: pd.Series | pd.Index, names: Iterable[str]) -> np.ndarray:
    """`column.isin(names)`"""
    wanted = pd.Index(names if isinstance(names, pd.Index | pd.Series) else list(names), dtype="str")
    return positions(column, wanted.unique()) >= 0


def positions(column: pd.Series | pd.Index, known: pd.Series | pd.Index) -> np.ndarray:
    """Each name's place among the distinct `known` ones, or -1."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return pd.Index(known).get_indexer(distinct)[codes]
