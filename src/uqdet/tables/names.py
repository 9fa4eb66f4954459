"""Columns of names, such as each detection's image. pandas' own methods take them through Python one by one."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd


def renamed(column: pd.Series, names: Mapping[str, str | None]) -> pd.Series:
    """`column.map(names)` as text."""
    codes, distinct = pd.factorize(column)
    new = pd.array([names.get(name) for name in distinct.tolist()], "str")
    return pd.Series(new.take(codes, allow_fill=True), column.index)


def is_among(column: pd.Series | pd.Index, names: Iterable[str]) -> np.ndarray:
    """`column.isin(names)`"""
    wanted = pd.Index(names if isinstance(names, pd.Index | pd.Series) else list(names), dtype="str")
    return positions(column, wanted.unique()) >= 0


def positions(column: pd.Series | pd.Index, known: pd.Series | pd.Index) -> np.ndarray:
    """Each name's place among the distinct `known` ones, or -1."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return pd.Index(known).get_indexer(distinct)[codes]
